"""Tool calls: when each is requested, and what the write gate, verdicts and interruptions do to it.

ready ──tool.requested──→ requested ──tool.completed, tool.failed──→ done
  ↑ ↑                        │ │
  │ └───────tool.held────────┘ └─review.requested─→ asking
  └──────────────review.decided, review.withdrawn─────┘

A call that the run carries out itself goes from `requested` to `admitted`, and from there to `done` or `asking`.
"""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import LOST_RESULT, Stage
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_core.effects import outcomes, tool
from roundel_core.effects.review import refusal
from roundel_core.error_messages import unknown
from roundel_core.kernel import write_gate
from roundel_core.kernel.call import Call
from roundel_core.kernel.run import CANCELLED, Next, Run, Step
from roundel_core.steps import budgets, endings
from roundel_values.json_values import as_text

READS_AT_ONCE = 10

_NOT_REPEATED = "This call did not run, since the same call was made before. This is the outcome of that one."


def proceed(run: Run, step: Step, now: Instant) -> Next:
    """Neighbouring reads run together. A write waits for the calls before it, and later calls for it."""
    if step.interrupt:
        return [_stop(run, call, step.interrupt) for call in step.calls if call.status == "ready"]
    events: Next = []
    ahead, at_once = 0, (step.agent and step.agent.definition.calls_at_once) or READS_AT_ONCE
    writes_ahead, person_ahead = set[str](), False
    for call in step.calls:
        if call.status == "ready":
            if call.precedent and call.precedent.sent and tool.is_bound(run, call):
                return events or [tool.follow_precedent(run, step, call, now)]
            if ending := _ending(run, step, call):
                return [*events, ending]
            its_turn = not (writes_ahead or (call.writes and ahead) or ahead >= at_once)
            # Behind a question, learn whether this call needs a person too, so that they get all at once.
            early = person_ahead and call.request_seq is None and writes_ahead.isdisjoint(call.identities)
            match _through_the_gate(run, step, call, its_turn) if its_turn or early else None:
                case e.ToolRequested() as request if step.accounts and call.request_seq is None:
                    # Each is counted before the next is weighed.
                    held = None if events else budgets.refusal(run, step, {"steps": 1}, now)
                    return events or ([request] if held is None else held)
                case e.ToolRequested() as request:
                    events.append(request)
                case e.ToolOutcome() as outcome:
                    return [*events, outcome]
        if call.status != "done":
            ahead += 1
            writes_ahead.update(call.identities if call.writes else ())
            person_ahead |= call.status == "asking"
    return events


def proceed_as_step(run: Run, step: Step, now: Instant) -> Next:
    """A `tool:` member is a step of one call."""
    call = step.calls[0]
    match call.outcome:
        case None:
            return proceed(run, step, now)
        case e.ToolCompleted(result=result):
            return [e.StepSucceeded(output=result, adopted=call.adopted)]
        case e.ToolFailed(error=error) if step.interrupt and error.code == CANCELLED:
            return endings.stop(step, step.interrupt, now)
        case e.ToolFailed(error=error, adopted=adopted):
            if not (step.interrupt or adopted) and (retry := endings.retry(step, error, now)):
                return [retry]
            # A write that raised may have half happened, so its team does not try it again of its own accord.
            retryable = error.retryable and not adopted and not (call.spec and call.spec.effect == "write")
            error = error.model_copy(update={"step": step.path, "retryable": retryable})
            return [e.StepFailed(error=error, adopted=call.adopted)]


def _through_the_gate(run: Run, step: Step, call: Call, its_turn: bool) -> Payload | None:
    """The only place where a request is made. One that is not to run yet is only checked by the worker."""
    objection = write_gate.judge(run, step, call)
    if tool.is_bound(run, call) and not (isinstance(objection, write_gate.Refuse) and not step.directives.reads_only):
        return _request(run, call, check_only=True)
    match objection:
        case None:
            return _request(run, call, check_only=not its_turn)
        case write_gate.Refuse(error):
            return outcomes.failed(call, error)
        case write_gate.Reuse(earlier):
            return outcomes.taken_over(call, earlier, _NOT_REPEATED)
        case write_gate.Ask(earlier):
            return _request(run, call, check_only=True, earlier=earlier)
        case write_gate.Wait():
            return None


def _request(run: Run, call: Call, *, check_only: bool, earlier: EarlierCall | None = None) -> Payload:
    return e.ToolRequested(
        effect=call.effect,
        tool=call.tool,
        arguments=call.arguments,
        approval=call.approval,
        check_only=check_only,
        earlier=earlier,
        rejected=write_gate.rejections_to_validate(run, call),
    )


def _ending(run: Run, step: Step, call: Call) -> Payload | None:
    """The event that ends a ready call without a worker, if one does."""
    if call.spec is None:
        message = unknown("tool", call.tool, step.agent.tools if step.agent else ())
        stage: Stage = {"stage": "discover", "status": "failed", "duration_ms": 0, "error": message}
        return outcomes.failed(call, Failure(code="unknown_tool", message=message), (stage,))
    return _by_verdict(call, run.reviews[call.review]) if call.review else None


def _by_verdict(call: Call, review: Review) -> Payload | None:
    """None if the call goes on: it is approved, is to run again, or is to be checked again."""
    feedback = f" A reviewer adds: {review.feedback}" if review.feedback else ""
    match review.kind, review.decision:
        case ("tool_approval" | "repeat", "approve" | "modify" | None) | ("unknown_outcome", "retry"):
            return None
        case "repeat", "reject" if review.status == "decided" and (earlier := call.earlier or call.precedent):
            return outcomes.taken_over(call, earlier, _NOT_REPEATED + feedback)
        case "question", "modify":
            return outcomes.supplied(call, "\n\n".join([as_text(review.value), *filter(None, [review.feedback])]))
        case "question", "approve":
            return outcomes.supplied(call, review.feedback or "Yes.")
        case "question", _:
            return outcomes.failed(call, refusal(review, "the question"))
        case "unknown_outcome", "approve":
            return outcomes.completed(call, LOST_RESULT)
        case "unknown_outcome", "modify":
            return outcomes.supplied(call, review.value)
        case "unknown_outcome", _:
            return outcomes.failed(call, outcomes.unknown_outcome(refusal(review, "running it again").message))
        case _:
            return outcomes.failed(call, refusal(review, "this call"))


def _stop(run: Run, call: Call, cause: Failure) -> Payload:
    if call.review and (review := run.reviews[call.review]).kind == "unknown_outcome":
        return _by_verdict(call, review) or outcomes.failed(call, outcomes.unknown_outcome(cause.message))
    return outcomes.failed(call, outcomes.stopped(cause))
