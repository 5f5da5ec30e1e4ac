"""A `sleep:` member, which waits for a timer, and a `wait:` member, which waits for a signal."""

from pydantic import ValidationError

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.waits import SignalAwaited, SignalReceived, TimerFired, TimerStarted
from roundel_contracts.signals import NewSignal
from roundel_core.kernel.run import Next, RunState, Step
from roundel_core.steps import attempts
from roundel_values.durations import due_of
from roundel_values.json_values import as_text, shorten


def proceed(run: RunState, step: Step, now: Instant) -> Next:
    """Advance a wait. A signal that it has received counts, even if an interruption comes before the step ends."""
    if step.woken_by:
        return [e.StepSucceeded(output=step.woken_by.data if isinstance(step.woken_by, SignalReceived) else None)]
    if step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    for seq, kind in step.effects.items():
        return [TimerFired(request_seq=int(seq))] if kind == "timer" and run.progress.timers[step.path] <= now else []
    try:
        return [_timer(run, step, now) if step.kind == "sleep" else _wait(step)]
    except ValueError as error:
        return attempts.fail(step, Failure(code="bad_reference", message=str(error)), now)


def _timer(run: RunState, step: Step, now: Instant) -> Payload:
    """Start a timer. In a fork, a sleep in seconds keeps the time that it had left in the parent."""
    inherited = None if isinstance(step.input, str) else run.progress.timers.get(step.path)
    due = inherited or due_of(step.input, now)
    return TimerStarted(due=due, seconds=max((due - now).total_seconds(), 0))


def _wait(step: Step) -> Payload:
    """Wait for a signal with a valid name and key. A key that evaluates to null must not match every key's signals."""
    wanted = step.input if isinstance(step.input, dict) else {}
    try:
        signal = NewSignal.model_validate({"name": wanted.get("name"), "key": wanted.get("key", "any")})
    except ValidationError:
        shown = shorten(as_text(step.input), 200)
        raise ValueError(f"A signal's key is a whole number, or one line of 1 to 500 characters: {shown}") from None
    return SignalAwaited(name=signal.name, key=signal.key if "key" in wanted else None)
