"""The events of a step that undoes an earlier write. Its call has the usual `tool.*` events."""

from roundel_contracts.base import Failure
from roundel_contracts.events.payload import Payload


class CompensationEvent(Payload):
    effect: str
    """The effect id of the write that is undone."""
    tool: str
    of_step: str
    """The step that made the write."""


class CompensationStarted(CompensationEvent, type="compensation.started"):
    """The undoing of a write began."""


class CompensationCompleted(CompensationEvent, type="compensation.completed"):
    """A write was undone, so repeating it needs no review."""


class CompensationFailed(CompensationEvent, type="compensation.failed"):
    """A write could not be undone, and a person accepted that."""

    error: Failure
