"""A fork's call that its parent has made already. It takes that outcome, or asks; it runs only if a person says so."""

from roundel_contracts.base import Instant
from roundel_contracts.events import Payload
from roundel_contracts.tool_calls import OutcomeUnknown
from roundel_core.run import outcomes, reviews
from roundel_core.run.state import Call, Run, Step


def binds(run: Run, call: Call) -> bool:
    """Until a person has decided on the call, in the fork."""
    decided = call.approval is not None or (call.review is not None and run.reviews[call.review].run == run.id)
    return not decided


def follow(run: Run, step: Step, call: Call, now: Instant) -> Payload:
    before = call.precedent
    assert before
    if before.step != step.path:
        return _ask(run, step, call, f"{before.run} made the same call in {before.step}.", now)
    if before.outcome in ("completed", "given"):
        return outcomes.completed(call, before.result, before.excerpt).model_copy(update={"adopted": before.effect})
    if before.outcome == "failed" and before.sent and before.error:
        return outcomes.failed(call, before.error).model_copy(update={"adopted": before.effect})
    what = f"it failed, perhaps midway: {before.error.message}" if before.error else "its outcome is not known."
    return _ask(run, step, call, f"{before.run} made it before this fork, and {what}", now)


def _ask(run: Run, step: Step, call: Call, reason: str, now: Instant) -> Payload:
    return reviews.doubt(run, step, call, OutcomeUnknown(reason=reason), now)
