"""Questions for people, and their answers."""

from typing import Literal, TypeAlias

from pydantic import field_validator

from roundel_contracts.base import Contract, Instant, Json, StrictContract, omit_empty
from roundel_contracts.grants import Remember, Scope
from roundel_contracts.policies import Policy

Decision: TypeAlias = Literal["approve", "reject", "retry", "modify", "abort"]
ReviewKind: TypeAlias = Literal[
    "tool_approval",
    "repeat",
    "unknown_outcome",
    "budget",
    "question",
    "before_task",
    "after_result",
    "on_failure",
    "on_low_confidence",
    "manual",
]
CALL_APPROVALS = ("tool_approval", "repeat")
"""The kinds of review that ask whether a tool call may run."""
ReviewStatus: TypeAlias = Literal["pending", "decided", "expired", "withdrawn"]


class Vote(Contract):
    principal: str
    decision: Decision
    at: Instant
    feedback: str | None = None
    via: str | None = None
    """The key's own principal, if it voted for `principal`."""
    issuer: str | None = omit_empty(None)
    """The identity provider that vouched for the voter. A key's vote has none."""
    subject: str | None = omit_empty(None)
    """The voter's id at that provider."""
    groups: tuple[str, ...] = omit_empty(())
    """Those of the policy's groups in which the provider placed the voter."""


class Review(Contract):
    id: str
    run: str
    step: str
    kind: ReviewKind
    message: str
    context: dict[str, Json]
    """For a tool call: `tool`, `arguments`, `defaults`, `preview`, and any `earlier` call that it may repeat.

    For a step: `input`, `output` or `error`, and the `writes` so far if it can be retried.
    For both: the `edit`, if a reviewer has changed this value earlier in the run.
    """
    options: tuple[Decision, ...]
    policy: Policy
    digest: str
    """Of what is being asked. A decision that names another digest is refused."""
    asked_digest: str | None = omit_empty(None)
    """What `digest` was at first, once an edit has changed it."""
    requested_by: str
    """Who started the run."""
    requested_via: str | None = omit_empty(None)
    """The principal of the key that did so for them."""
    barred: tuple[str, ...] = omit_empty(())
    """Who started the other runs of its lineage. `exclude_requester` bars them too."""
    rules: tuple[str, ...] = omit_empty(())
    """The digests of the permission rules that ask."""
    grant: str | None = None
    """The one that its approval made."""
    value_schema: dict[str, Json] | None = None
    """What the `value` of a `modify` must fit."""
    status: ReviewStatus = "pending"
    decision: Decision | None = None
    value: Json = None
    feedback: str | None = None
    votes: tuple[Vote, ...] = ()
    created_at: Instant
    expires_at: Instant | None = None


class Ballot(StrictContract):
    """A person's answer to a review. Who they are comes from their key."""

    decision: Decision
    feedback: str | None = None
    value: Json = None
    """For `modify`: all the changed arguments, or the changed result."""
    digest: str | None = None
    """The review's digest as the person saw it."""
    remember: Remember | None = None
    """With `approve` of a tool call: `run` or `workspace`, or both keys. It makes a grant."""

    @field_validator("remember", mode="before", json_schema_input_type=bool | Scope | Remember | None)
    @classmethod
    def _in_short(cls, remember: Json) -> Json:
        if isinstance(remember, bool):
            return {} if remember else None
        return {"scope": remember} if isinstance(remember, str) else remember


class Verdict(Contract):
    """How a review ended."""

    id: str
    """The review's."""
    digest: str
    """As it was asked, before any edit."""
    decision: Decision
    value: Json = None
    feedback: str | None = None
    votes: tuple[Vote, ...] = ()
    expired: bool = False
    """Time ran out, and `decision` is the policy's `on_timeout`."""
    grant: str | None = omit_empty(None)


class Approval(Contract):
    """Lets one call run with exactly the arguments that a review settled on."""

    review: str
    digest: str
    policy: Policy
    """That it was given under. If the rules ask for more of these arguments, it is not enough."""
