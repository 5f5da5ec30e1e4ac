"""The events of an event trigger's stream. A run that it starts needs none: its `run.started` has a `cause`."""

from roundel_contracts.base import Contract, Failure, omit_empty
from roundel_contracts.events.payload import Payload


def starts_runs(type: str) -> bool:
    """Whether an event of this type can fire a trigger.

    Triggers' own events cannot, or two failing triggers would fire each other. Nor can the graph's, since it reads
    every run.

    Likewise the graph reads each run, so its events could start runs without end.
    """
    return not type.startswith(("trigger.", "graph."))


class Cause(Contract):
    """The origin and the path of a chain of triggered runs."""

    origin: str
    """The id of the event that began the chain, which belongs to no triggered run."""
    person: str | None = None
    """The person who caused that event."""
    barred: tuple[str, ...] = omit_empty(())
    """The starters of the runs that any run in the chain was forked from. `exclude_requester` bars them too."""
    workflows: tuple[str, ...] = ()
    """The workflows in the chain, ending with this run's."""
    plugins: tuple[str, ...] = omit_empty(())
    """The plugins that started a run in the chain."""
    restored: bool = omit_empty(False)
    """True if a run in the chain was open when Postgres was restored. Each write then asks, as it may be a repeat."""


class TriggerEvent(Payload):
    workflow: str
    position: str
    """The position of the event that matched."""
    error: Failure


class TriggerDelayed(TriggerEvent, type="trigger.delayed"):
    """An event's run was refused for now, and is retried while later events wait. This is recorded once."""


class TriggerFailed(TriggerEvent, type="trigger.failed"):
    """An event starts no run of this workflow, and the trigger goes on to the next."""
