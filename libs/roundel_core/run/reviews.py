"""The questions that a run puts to people, and the `review:` member."""

from typing import Any

from roundel_contracts.access import person
from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Review, Verdict, policy_for
from roundel_contracts.tool_calls import NeedsApproval, OutcomeUnknown
from roundel_contracts.values import as_text, digest
from roundel_core.run import edits, endings
from roundel_core.run.state import Call, Next, Run, Step

MAX_PENDING = 5


def proceed_as_step(run: Run, step: Step, now: Instant) -> Next:
    """Approve passes the previous output on, modify replaces it, retry has it made again, and reject fails the step."""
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
    if review.decision == "retry":
        previous = run.steps[step.given[-1]]
        return [Event(send_back(previous, review, now), previous.path), e.StepSkipped(reason="It will ask again.")]
    return endings.fail(step, refusal(review, "this"), now)


def send_back(step: Step, review: Review, now: Instant) -> Payload:
    message = f"A reviewer sent it back{f': {review.feedback}' if review.feedback else '.'}"
    error = Failure(code="sent_back", message=message, step=step.path)
    return e.RetryScheduled(attempt=step.attempt + 1, due=now, error=error, review=review.id)


def in_turn(run: Run, asked: e.ReviewRequested) -> Payload:
    """People are not swamped by one run. Beyond a few, its questions queue."""
    return e.ReviewQueued(**dict(asked)) if asked.id not in run.unasked and (_is_full(run) or run.unasked) else asked


def next_in_turn(run: Run, now: Instant) -> list[Event]:
    if _is_full(run):
        return []
    queued = next(iter(run.unasked.values()))
    times = {"created_at": now, "expires_at": later(now, queued.policy.timeout_seconds)}
    return [Event(e.ReviewRequested(**dict(queued) | times), queued.step)]


def _is_full(run: Run) -> bool:
    most = run.start.definitions[run.start.target].reviews_at_once or MAX_PENDING
    return len(run.progress.reviews) - len(run.unasked) >= most


def is_sound(review: Review, verdict: Verdict) -> bool:
    """The review service counts the votes. This counts them again, so that no stray message can approve."""
    if verdict.digest != review.digest or verdict.decision not in review.options:
        return False
    if verdict.decision in ("reject", "abort"):
        return True
    policy = policy_for(review, verdict.decision)
    if verdict.expired:
        return verdict.decision == policy.on_timeout
    voters = {person(vote.principal) for vote in verdict.votes} - (
        {person(review.requested_by)} if policy.exclude_requester else set()
    )
    return len(voters if policy.people is None else voters & policy.people) >= policy.quorum


def approval(run: Run, step: Step, call: Call, answer: NeedsApproval, now: Instant) -> Payload:
    more = {key: value for key in ("defaults", "preview") if (value := getattr(answer, key))}
    again = f" {call.precedent.run} has made this call already. Approve to repeat it." if call.precedent else ""
    return ask(
        run, step, now, answer.policy, {"tool": call.tool, "arguments": answer.arguments, **more},
        kind="tool_approval",
        message=f"May {step.path} call {call.tool}?{again}",
        options=("approve", "reject", "modify", "abort"),
        value_schema=run.start.tools[call.tool].parameters,
        rules=answer.rules, effect=call.effect, request_seq=call.request_seq, stages=answer.stages,
    )  # fmt: skip


def doubt(run: Run, step: Step, call: Call, answer: OutcomeUnknown, now: Instant) -> Payload:
    approved = answer.policy or (call.approval.policy if call.approval else Policy())
    policy = approved.model_copy(update={"timeout_seconds": None, "on_timeout": "reject"})
    key = call.precedent.key if call.precedent and call.precedent.step == step.path else call.key
    return ask(
        run, step, now, policy, {"tool": call.tool, "arguments": call.arguments, "idempotency_key": key},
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
    team, previous = run.steps[step.above], run.steps[step.given[-1]] if step.given else None
    assert step.member
    policy = step.member.policy or Policy()
    policy = policy.model_copy(update={"timeout_seconds": policy.timeout_seconds or step.options.timeout_seconds})
    redoable = step.brief.may_retry and previous and previous.above == step.above and previous.kind != "review"
    editable = edits.is_editable(run, step)
    handed = step.brief.shown or (team.input[int(step.key)] if team.fan else team.input)
    output = previous.passed_on if previous else handed
    return ask(
        run, step, now, policy, {"output": output},
        kind="manual",
        message=as_text(step.input),
        options=("approve", "reject", *(["retry"] if redoable else []), *(["modify"] if editable else []), "abort"),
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
        requested_by=run.started_by,
        requested_via=run.start.via,
        digest=digest([fields["kind"], fields["message"], context]),
        created_at=now,
        expires_at=later(now, policy.timeout_seconds),
        **fields,
    )
