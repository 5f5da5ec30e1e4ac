"""The events of a composed plan's stream."""

from roundel_contracts.base import omit_empty
from roundel_contracts.events.payload import Payload
from roundel_contracts.plans import NewPlan, Proposal


class PlanProposed(Payload, type="plan.proposed"):
    """The composer made a team for a task."""

    asked: NewPlan
    proposal: Proposal


class PlanEdited(Payload, type="plan.edited"):
    """A person changed the team."""

    proposal: Proposal


class PlanAccepted(Payload, type="plan.accepted"):
    """The plan was accepted. Its run's id is fixed here, so that it cannot run twice."""

    run: str
    started_by: str
    via: str | None = omit_empty(None)
    """The key's own principal, if the key acted on behalf of `started_by`."""
    automatic: bool = omit_empty(False)
    """True if the plan started without a person's approval."""


class PlanRejected(Payload, type="plan.rejected"):
    """The plan will never run."""
