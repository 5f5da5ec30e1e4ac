"""A timer. Nothing is sent: whoever holds the run wakes it at `Run.wake_at`, and the step sees that it is due."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_contracts.events.waits import TimerCancelled, TimerFired, TimerStarted
from roundel_core.kernel.handlers import on
from roundel_core.kernel.run import Next, OpenEffect, Run

ANSWERS = ()


def answered(run: Run, seq: int, effect: OpenEffect, answer: object, now: Instant) -> Next:
    return []


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload:
    return TimerCancelled(request_seq=seq, reason=cause.message)


@on(TimerStarted)
def _started(run: Run, event: Event, data: TimerStarted) -> None:
    run.open_effect(event.seq, "timer", run.steps[event.step])


@on(TimerFired, TimerCancelled)
def _ended(run: Run, event: Event, data: TimerFired | TimerCancelled) -> None:
    run.close_effect(data.request_seq)
    run.steps[event.step].woken_by = data if isinstance(data, TimerFired) else None
