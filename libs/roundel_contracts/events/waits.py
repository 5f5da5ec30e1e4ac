"""The events of a run's timers, and of its waits for signals."""

from roundel_contracts.base import Instant, Json, omit_empty
from roundel_contracts.events.payload import Payload


class TimerStarted(Payload, type="timer.started"):
    """A step sleeps until `due`."""

    due: Instant
    seconds: float


class TimerFired(Payload, type="timer.fired"):
    """A step's timer was due."""

    request_seq: int


class TimerCancelled(Payload, type="timer.cancelled"):
    """A step was stopped while it slept."""

    request_seq: int
    reason: str


class SignalAwaited(Payload, type="signal.awaited"):
    """A step waits for a signal with this name and key."""

    name: str
    key: str | None = omit_empty(None)


class SignalReceived(Payload, type="signal.received"):
    """A step took a signal, which no other step takes unless a Python workflow had given up on this one."""

    request_seq: int
    id: str
    name: str
    key: str | None = omit_empty(None)
    run: str | None = omit_empty(None)
    """The run that the signal was addressed to. Like `key`, it is as the sender gave it."""
    data: Json = None
    sent_by: str
    sent_at: Instant


class SignalCancelled(Payload, type="signal.cancelled"):
    """A step timed out, or was stopped, before its signal came."""

    request_seq: int
    reason: str
