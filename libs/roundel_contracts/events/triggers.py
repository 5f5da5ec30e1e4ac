"""The events of an event trigger's stream. A run that it starts needs none: its `run.started` has a `cause`."""

from roundel_contracts.base import Contract, Failure, omit_empty
from roundel_contracts.events.payload import Payload


def starts_runs(type: str) -> bool:
    """Were a trigger's own events to count, two triggers that fail would keep each other failing.

    Likewise the graph reads each run, so its events could start runs without end.
    """
    return not type.startswith(("trigger.", "graph."))


class Cause(Contract):
    """Where a chain of triggered runs began, and how it came here."""

    origin: str
    """The id of the event that began it, which belongs to no triggered run."""
    person: str | None = None
    """Who was behind that event."""
    barred: tuple[str, ...] = omit_empty(())
    """Who started the runs that a run on the way was forked from. `exclude_requester` bars them too."""
    workflows: tuple[str, ...] = ()
    """Those that were triggered on the way, this run's being the last."""
    plugins: tuple[str, ...] = omit_empty(())
    """Those that started a run on the way."""
    restored: bool = omit_empty(False)
    """A run on the way was open when Postgres was restored. All this may have happened before, so each write asks."""


class TriggerEvent(Payload):
    workflow: str
    position: str
    """Of the event that matched."""
    error: Failure


class TriggerDelayed(TriggerEvent, type="trigger.delayed"):
    """An event's run was refused for now. It is tried again, and later events wait. This is said once for an event."""


class TriggerFailed(TriggerEvent, type="trigger.failed"):
    """An event starts no run of this workflow, and the trigger goes on to the next."""
