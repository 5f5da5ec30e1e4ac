"""The events of a step that undoes an earlier write. Its call has the usual `tool.*` events."""

from roundel_contracts.base import Failure
from roundel_contracts.events.payload import Payload


class CompensationEvent(Payload):
    effect: str
    """Of the write."""
    tool: str
    of_step: str
    """The step that made the write."""


class CompensationStarted(CompensationEvent, type="compensation.started"):
    """A write is to be undone."""


class CompensationCompleted(CompensationEvent, type="compensation.completed"):
    """A write has been undone, and may be made again unasked."""


class CompensationFailed(CompensationEvent, type="compensation.failed"):
    """A write was not undone, and a person has let that stand."""

    error: Failure
