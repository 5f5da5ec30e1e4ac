"""How an attempt ends when it does not succeed, and how the run ends with its root step."""

from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_core.run.state import CANCELLED, Next, Run, Step

FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 60


def fail(step: Step, error: Failure, now: Instant, output: Json = None) -> Next:
    return [retry(step, error, now) or e.StepFailed(error=_placed(error, step), output=output)]


def retry(step: Step, error: Failure, now: Instant) -> Payload | None:
    if not error.retryable or step.retries_used >= (step.options.retries or 0):
        return None
    due = later(now, min(FIRST_RETRY_SECONDS * 2**step.retries_used, LONGEST_RETRY_SECONDS))
    assert due
    return e.RetryScheduled(attempt=step.attempt + 1, due=due, error=_placed(error, step))


def stop(step: Step, cause: Failure, now: Instant) -> Next:
    """End an interrupted step that has nothing open any more."""
    return [e.StepCancelled()] if cause.code == CANCELLED else fail(step, cause, now)


def end_run(run: Run) -> Payload:
    root, totals = run.root, run.progress.totals
    if root.error:
        return e.RunFailed(error=root.error, output=root.output, **totals)
    if root.status == "cancelled":
        assert root.interrupt
        return e.RunCancelled(reason=root.interrupt.message, **totals)
    return e.RunSucceeded(output=root.output, **totals)


def _placed(error: Failure, step: Step) -> Failure:
    return error if error.step else error.model_copy(update={"step": step.path})
