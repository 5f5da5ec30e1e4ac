"""Reviews, and what waits for each: a call, a budget, a breakpoint or a `review:` member."""

from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review, with_verdict
from roundel_core.run.evolve import agents, calls, spending
from roundel_core.run.evolve.handlers import on
from roundel_core.run.progress import AFTER_THE_WORK
from roundel_core.run.state import Run, Step


@on(e.ReviewOpened)
def _opened(run: Run, event: Event, data: e.ReviewOpened) -> None:
    step, run.reviews[data.id] = run.steps[event.step], data.review()
    if run.unasked.pop(data.id, None):
        run.never_asked.remove(data.id)
        return
    if isinstance(data, e.ReviewQueued):
        run.unasked[data.id] = data
        run.never_asked.add(data.id)
    step.reviews += 1
    if data.kind == "budget":
        spending.account_called(step, data.context["budget"]).review = data.id
    elif step.kind == "review":
        step.review = data.id
    elif data.effect is None:
        step.stop, step.interrupt = data.id, None  # Its own timeout, if that is what is asked about.
    run.requests.pop(data.request_seq or 0, None)
    for call in step.calls:
        if call.effect == data.effect:
            call.status, call.review = "asking", data.id
            if data.kind == "unknown_outcome" and call.precedent:
                call.key = data.context["idempotency_key"]
            if data.kind == "unknown_outcome" and data.request_seq:
                run.doubts[data.request_seq] = step, call


@on(e.ReviewDecided, e.ReviewWithdrawn)
def _closed(run: Run, event: Event, data: e.ReviewDecided | e.ReviewWithdrawn) -> None:
    step, review = run.steps[event.step], run.reviews.get(data.id)
    if review is None:  # The verdict of a pipeline's reviewer, which no person was asked for.
        step.recorded.add(data.id)
        return
    run.unasked.pop(data.id, None)
    if isinstance(data, e.ReviewDecided):
        review = run.reviews[data.id] = with_verdict(review, data)
    else:
        review = run.reviews[data.id] = review.model_copy(update={"status": "withdrawn"})
    if review.kind == "budget":
        spending.top_up(step, review)
    if step.stop == review.id and review.kind not in AFTER_THE_WORK and review.decision in ("approve", "modify"):
        _clear(run, step, review)
    shown = step
    while shown.kind == "review" and review.decision == "modify" and shown.given:  # Reviews only pass things on.
        shown = run.steps[shown.given[-1]]
        shown.corrected = review
    if step.is_a_call and review.kind == "tool_approval" and review.decision == "modify":
        step.input, step.edited = review.value, True  # Any further attempt asks about these.
    for call in step.calls:
        if call.review == data.id:
            run.doubts.pop(call.request_seq or 0, None)
            call.status = "ready"
            call.modified |= review.kind == "tool_approval" and review.decision == "modify"
            call.doubtful &= review.decision != "retry"


def _clear(run: Run, step: Step, review: Review) -> None:
    step.stop, step.cleared = None, True
    if review.decision == "modify":
        step.input, step.edited = review.value, True
        if step.mind:
            step.mind = agents.new_mind(run, step, step.mind.agent, run.steps[step.above].mind if step.depth else None)
        for call in step.calls:
            call.arguments = review.value
            calls.find_precedent(run, step, call)
