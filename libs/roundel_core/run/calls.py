"""Tool calls: when each is requested, and what answers, verdicts and interruptions do to it.

ready ──tool.requested──→ requested ──tool.completed, tool.failed──→ done
  ↑ ↑                        │ │
  │ └───────tool.held────────┘ └─review.requested─→ asking
  └──────────────review.decided, review.withdrawn─────┘

A call that the run carries out itself goes from `requested` to `admitted`, and from there to `done` or `asking`.
"""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import Stage
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.problems import unknown
from roundel_contracts.reviews import Approval, Review
from roundel_contracts.tool_calls import (
    Allowed,
    Answer,
    CallTool,
    Errored,
    NeedsApproval,
    OutcomeUnknown,
    Returned,
    call_digest,
)
from roundel_core.agent import own_tools
from roundel_core.run import budgets, endings, precedents, reviews
from roundel_core.run.circumstances import Circumstances
from roundel_core.run.outcomes import cancelled, completed, failed, supplied, unknown_outcome
from roundel_core.run.state import CANCELLED, Call, Next, Run, Step

READS_AT_ONCE = 10

_TO_REPEAT = "If it is meant to run, set `repeat_writes: true` on the teaching or refinement team."


def proceed(run: Run, step: Step, now: Instant, around: Circumstances) -> Next:
    """Neighbouring reads run together. A write waits for the calls before it, and later calls for it."""
    for call in step.calls:
        if call.status == "admitted" and (carried_out := own_tools.proceed(run, step, call, now, around)):
            return carried_out
    if step.interrupt:
        return [event for call in step.calls for event in _stop(run, call, step.interrupt)]
    events: Next = []
    ahead, at_once = 0, (step.mind and step.mind.agent.calls_at_once) or READS_AT_ONCE
    write_ahead = person_ahead = False
    for call in step.calls:
        if call.status == "done":
            continue
        if call.status == "ready":
            bound = call.precedent is not None and precedents.binds(run, call)
            if bound and call.precedent and call.precedent.sent:
                return events or [precedents.follow(run, step, call, now)]
            if ending := _ending(run, step, call):
                return [*events, ending]
            its_turn = not (write_ahead or (call.writes and ahead) or ahead >= at_once)
            # Behind a question, learn whether this call needs a person too, so that they get all at once.
            if its_turn or (person_ahead and call.request_seq is None):
                request = _request(run, call, check_only=bound or not its_turn)
                if step.accounts and call.request_seq is None:  # Each is counted before the next is weighed.
                    refusal = None if events else budgets.refusal(run, step, {"steps": 1}, now)
                    return events or ([request] if refusal is None else refusal)
                events.append(request)
        ahead += 1
        write_ahead |= call.writes
        person_ahead |= call.status == "asking"
    return events


def proceed_as_step(run: Run, step: Step, now: Instant, around: Circumstances) -> Next:
    """A `tool:` member is a step of one call."""
    match step.calls[0].outcome:
        case None if step.brief.reads_only and step.calls[0].writes and not step.interrupt:
            message = f"An earlier member has written, and {step.name} could repeat that. {_TO_REPEAT}"
            return [e.StepFailed(error=Failure(code="write_not_repeated", message=message, step=step.path))]
        case None:
            return proceed(run, step, now, around)
        case e.ToolCompleted(result=result):
            return [e.StepSucceeded(output=result)]
        case e.ToolFailed(error=error) if step.interrupt and error.code == CANCELLED:
            return endings.stop(step, step.interrupt, now)
        case e.ToolFailed(error=error):
            if not step.interrupt and (retry := endings.retry(step, error, now)):
                return [retry]
            # A write that raised may have half happened. Only its own `retries` repeat it, never its team's.
            retryable = error.retryable and step.calls[0].kind != "write"
            return [e.StepFailed(error=error.model_copy(update={"step": step.path, "retryable": retryable}))]


def answered(run: Run, step: Step, call: Call, answer: Answer, now: Instant) -> Payload:
    """The event for a worker's answer to an open request."""
    assert call.request_seq
    match answer:
        case Returned():
            return completed(call, answer.result, answer.excerpt, answer.stages)
        case Errored():
            return failed(call, answer.error, answer.stages)
        case Allowed() if call.precedent and not call.approval and not step.interrupt:
            return precedents.follow(run, step, call, now)
        case Allowed() if call.in_run and not call.check_only:
            return e.ToolAdmitted(
                effect=call.effect, tool=call.tool, request_seq=call.request_seq, stages=answer.stages
            )
        case Allowed():
            return e.ToolHeld(effect=call.effect, tool=call.tool, request_seq=call.request_seq)
        case NeedsApproval() if step.interrupt:
            return failed(call, cancelled(step.interrupt), answer.stages)
        case NeedsApproval() if call.precedent and answer.policy.on_timeout == "approve":  # A repeat needs a person.
            policy = answer.policy.model_copy(update={"on_timeout": "reject"})
            return reviews.approval(run, step, call, answer.model_copy(update={"policy": policy}), now)
        case NeedsApproval():
            return reviews.approval(run, step, call, answer, now)
        case OutcomeUnknown() if step.interrupt:
            return failed(call, unknown_outcome(answer.reason), answer.stages)
        case OutcomeUnknown():
            return reviews.doubt(run, step, call, answer, now)


def work_for(run: Run, step: Step, call: Call, *, workspace: str, traceparent: str, epoch: int) -> CallTool:
    """An open request, as a worker gets it."""
    assert call.request_seq and call.kind
    return CallTool(
        run=run.id,
        request_seq=call.request_seq,
        effect=call.effect,
        key=call.key,
        step=step.path,
        tool=call.tool,
        plugin=spec.plugin if (spec := run.start.tools.get(call.tool)) else None,
        arguments=call.arguments,
        pinned_effect=call.kind,
        approval=call.approval,
        check_only=call.check_only or call.in_run,
        doubtful=call.doubtful and call.kind != "read",
        started_by=run.started_by,
        started_via=run.start.via,
        metadata=run.start.metadata,
        workspace=workspace,
        traceparent=traceparent,
        epoch=epoch,
    )


def _request(run: Run, call: Call, *, check_only: bool = False) -> Payload:
    arguments, approval = call.arguments, call.approval
    if call.review and (review := run.reviews[call.review]).kind == "tool_approval":
        assert review.decision in ("approve", "modify")
        chosen = review.value if review.decision == "modify" else review.context["arguments"]
        # The defaults that the person saw, whatever the tool's code says by now.
        arguments = chosen | {
            key: value for key, value in review.context.get("defaults", {}).items() if key not in chosen
        }
        approval = Approval(review=review.id, digest=call_digest(call.tool, arguments), policy=review.policy)
    return e.ToolRequested(
        effect=call.effect, tool=call.tool, arguments=arguments, approval=approval, check_only=check_only
    )


def _ending(run: Run, step: Step, call: Call) -> Payload | None:
    """The event that ends a ready call without a worker, if one does."""
    if call.kind is None:
        message = unknown("tool", call.tool, step.mind.tools if step.mind else ())
        stage: Stage = {"stage": "discover", "status": "failed", "duration_ms": 0, "error": message}
        return failed(call, Failure(code="unknown_tool", message=message), (stage,))
    return _by_verdict(call, run.reviews[call.review]) if call.review else None


def _by_verdict(call: Call, review: Review) -> Payload | None:
    match review.kind, review.decision:
        case ("tool_approval", "approve" | "modify") | ("unknown_outcome", "retry"):
            return None
        case "question", _:
            return own_tools.answer(call, review)
        case "unknown_outcome", "approve":
            return completed(call, "A person confirmed that this call took effect. Its result was lost.")
        case "unknown_outcome", "modify":
            return supplied(call, review.value)
        case "unknown_outcome", _:
            return failed(call, unknown_outcome(reviews.refusal(review, "running it again").message))
        case _:
            return failed(call, reviews.refusal(review, "this call"))


def _stop(run: Run, call: Call, cause: Failure) -> list[Payload]:
    """A write that was sent stays open: only the tools service can say whether it began."""
    sent = call.status == "requested" and call.kind != "read" and not call.check_only
    if sent or call.status in ("done", "admitted"):
        return []
    if call.status == "asking":
        assert call.review
        return [e.ReviewWithdrawn(id=call.review, reason=cause.message)]
    if call.review and (review := run.reviews[call.review]).kind == "unknown_outcome":
        return [_by_verdict(call, review) or failed(call, unknown_outcome(cause.message))]
    return [failed(call, cancelled(cause))]
