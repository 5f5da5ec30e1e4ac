"""A timer. Nothing is sent: whoever holds the run wakes it at `RunState.wake_at`, and the step sees that it is due."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_contracts.events.waits import TimerCancelled, TimerFired, TimerStarted
from roundel_core.kernel.run import Next, OpenEffect, RunState, on

ANSWERS = ()


def answered(run: RunState, seq: int, effect: OpenEffect, answer: object, now: Instant) -> Next:
    return []


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload:
    return TimerCancelled(request_seq=seq, reason=cause.message)


@on(TimerStarted)
def _started(run: RunState, event: Event, data: TimerStarted) -> None:
    run.open_effect(event.seq, "timer", run.steps[event.step])


@on(TimerFired, TimerCancelled)
def _ended(run: RunState, event: Event, data: TimerFired | TimerCancelled) -> None:
    run.close_effect(data.request_seq)
    run.steps[event.step].woken_by = data if isinstance(data, TimerFired) else None
