"""How an attempt of a step ends when it does not succeed, and how the next one begins."""

from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.definitions import StepKind, StepOptions
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_core.kernel.run import CANCELLED, Next, Step
from roundel_values.backoff import Backoff

_RETRIES = Backoff(1, 60)


def fail(step: Step, error: Failure, now: Instant, output: Json = None) -> Next:
    return [retry(step, error, now) or e.StepFailed(error=_placed(error, step), output=output)]


def retry(step: Step, error: Failure, now: Instant) -> Payload | None:
    used = step.attempt.retries_used
    if not error.retryable or used >= (step.options.retries or 0):
        return None
    due = later(now, _RETRIES.delay(used))
    assert due
    return e.RetryScheduled(attempt=step.attempt.number + 1, due=due, error=_placed(error, step))


def stop(step: Step, cause: Failure, now: Instant) -> Next:
    """End an interrupted step that has nothing open any more."""
    return [e.StepCancelled()] if cause.code == CANCELLED else fail(step, cause, now)


def send_back(step: Step, review: Review, now: Instant) -> Payload:
    message = f"A reviewer sent it back{f': {review.feedback}' if review.feedback else '.'}"
    error = Failure(code="sent_back", message=message, step=step.path)
    return e.RetryScheduled(attempt=step.attempt.number + 1, due=now, error=error, review=review.id)


def next_attempt(step: Step, now: Instant) -> e.StepStarted:
    return e.StepStarted(
        kind=step.kind,
        name=step.name,
        member=step.member.index if step.member else None,
        input=step.input,
        given=step.given,
        attempt=step.attempt.number + 1,
        deadline=None if step.depth else deadline(step.kind, step.options, now),
    )


def deadline(kind: StepKind, options: StepOptions, now: Instant) -> Instant | None:
    """Return an attempt's deadline. A review has none: the review service orders its expiry with votes."""
    return None if kind == "review" else later(now, options.timeout_seconds)


def _placed(error: Failure, step: Step) -> Failure:
    return error if error.step else error.model_copy(update={"step": step.path})
