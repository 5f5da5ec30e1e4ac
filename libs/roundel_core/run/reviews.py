"""The questions that a run puts to people, and the `review:` member."""

from typing import Any

from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.reviews import Policy, Review
from roundel_contracts.tool_calls import NeedsApproval, OutcomeUnknown
from roundel_contracts.values import as_text, digest
from roundel_core.run import endings
from roundel_core.run.state import Call, Next, Run, Step


def proceed_as_step(run: Run, step: Step, now: Instant) -> Next:
    """Approve passes the previous output on, modify replaces it, and reject fails the step."""
    review = run.reviews[step.review] if step.review else None
    if step.interrupt and review and review.status == "pending":
        return [e.ReviewWithdrawn(id=review.id, reason=step.interrupt.message)]
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    if review is None:
        return [_manual(run, step, now)]
    if review.status == "pending":
        return []
    if review.decision in ("approve", "modify"):
        return [e.StepSucceeded(output=review.context["output"] if review.decision == "approve" else review.value)]
    return endings.fail(step, refusal(review, "this"), now)


def approval(run: Run, step: Step, call: Call, answer: NeedsApproval, now: Instant) -> Payload:
    defaults = {"defaults": answer.defaults} if answer.defaults else {}
    return ask(
        run, step, now, answer.policy, {"tool": call.tool, "arguments": answer.arguments, **defaults},
        kind="tool_approval",
        message=f"May {step.path} call {call.tool}?",
        options=("approve", "reject", "modify", "abort"),
        value_schema=run.start.tools[call.tool].parameters,
        effect=call.effect, request_seq=call.request_seq, stages=answer.stages,
    )  # fmt: skip


def doubt(run: Run, step: Step, call: Call, answer: OutcomeUnknown, now: Instant) -> Payload:
    return ask(
        run, step, now, Policy(), {"tool": call.tool, "arguments": call.arguments, "idempotency_key": call.key},
        kind="unknown_outcome",
        message=f"Did this call of {call.tool} take effect? {answer.reason} Approve if it did; retry to run it.",
        options=("approve", "reject", "retry", "modify", "abort"),
        effect=call.effect, request_seq=call.request_seq, stages=answer.stages,
    )  # fmt: skip


def refusal(review: Review, what: str) -> Failure:
    if review.status == "expired":
        return Failure(code="review_expired", message=f"Nobody approved {what} in time.")
    feedback = f": {review.feedback}" if review.feedback else "."
    return Failure(code="rejected", message=f"A reviewer rejected {what}{feedback}")


def _manual(run: Run, step: Step, now: Instant) -> Payload:
    previous = run.steps[step.given[-1]].output if step.given else run.steps[step.above].input
    return ask(
        run, step, now, Policy(timeout_seconds=step.options.timeout_seconds), {"output": previous},
        kind="manual",
        message=as_text(step.input),
        options=("approve", "reject", "modify", "abort"),
    )  # fmt: skip


def ask(
    run: Run, step: Step, now: Instant, policy: Policy, context: dict[str, Json], **fields: Any
) -> e.ReviewRequested:
    return e.ReviewRequested(
        id=derived_id("rev", run.id, step.path, step.reviews + 1),
        run=run.id,
        step=step.path,
        context=context,
        policy=policy,
        digest=digest([fields["kind"], fields["message"], context]),
        created_at=now,
        expires_at=later(now, policy.timeout_seconds),
        **fields,
    )
