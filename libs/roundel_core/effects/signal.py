"""A wait for a signal. Nothing is sent: whoever holds the run looks in the mailbox, and gives it what is there."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_contracts.events.waits import SignalAwaited, SignalCancelled, SignalReceived
from roundel_core.kernel.run import Next, OpenEffect, RunState, on

ANSWERS = SignalReceived


def answered(run: RunState, seq: int, effect: OpenEffect, signal: SignalReceived, now: Instant) -> Next:
    return [Event(signal, effect.step.path, signal.sent_by)]


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload:
    return SignalCancelled(request_seq=seq, reason=cause.message)


@on(SignalAwaited)
def _awaited(run: RunState, event: Event, data: SignalAwaited) -> None:
    run.open_effect(event.seq, "signal", run.steps[event.step])
    run.awaited[event.seq] = data


@on(SignalReceived, SignalCancelled)
def _ended(run: RunState, event: Event, data: SignalReceived | SignalCancelled) -> None:
    run.close_effect(data.request_seq)
    del run.awaited[data.request_seq]
    run.steps[event.step].woken_by = data if isinstance(data, SignalReceived) else None
