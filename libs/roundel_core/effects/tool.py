"""The tool effect: what a worker is sent, and the events that record its answer.

A request is sent again until a worker answers. The worker's claim keeps a write from running twice.
"""

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.conversation import Stage
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_contracts.tool_calls import Allowed, Answer, CallTool, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_core.effects import review
from roundel_core.kernel.ledger import CallState
from roundel_core.kernel.run import CANCELLED, EffectId, Next, OpenEffect, RunState, Step
from roundel_core.kernel.write_gate import Ask, judge
from roundel_core.tool_calls import excerpt_of
from roundel_values.json_values import as_text

ANSWERS = Returned | Errored | NeedsApproval | Allowed | OutcomeUnknown


def work_for(
    run: RunState,
    step: Step,
    call: CallState,
    *,
    workspace: str,
    traceparent: str,
    epoch: int,
    answer_to: str | None = None,
) -> CallTool:
    """Build the message that asks a worker to carry out an open request."""
    assert call.request_seq and call.spec
    return CallTool(
        run=run.id,
        request_seq=call.request_seq,
        effect=call.effect,
        key=call.key,
        step=step.path,
        tool=call.tool,
        plugin=call.spec.plugin,
        arguments=call.arguments,
        pinned_effect=call.spec.effect,
        approval=call.approval,
        check_only=call.check_only or call.in_run,
        must_ask=call.earlier is not None,
        identity=call.identities[-1] if call.writes and not call.validated else None,
        rejected=call.rejected or {},
        doubtful=call.doubtful and call.writes,
        started_by=run.started_by,
        started_via=run.start.via,
        barred=run.barred,
        metadata=run.start.metadata,
        workspace=workspace,
        traceparent=traceparent,
        epoch=epoch,
        answer_to=answer_to,
    )


def answered(run: RunState, seq: int, effect: OpenEffect, answer: Answer, now: Instant) -> Next:
    assert effect.call
    return [_event_for(run, effect.step, effect.call, answer, now)]


def answered_late(run: RunState, seq: EffectId, answer: object, now: Instant) -> list[Event]:
    """Record a result that arrives during an `unknown_outcome` review of its call, and withdraw that review."""
    if isinstance(answer, Returned | Errored):
        for id in run.progress.reviews:
            _, step, call = run.effects[id]
            if call and call.request_seq == seq and not call.check_only and run.reviews[id].kind == "unknown_outcome":
                withdrawn = e.ReviewWithdrawn(id=id, reason="The call's result came after all.")
                return [Event(data, step.path) for data in (withdrawn, _event_for(run, step, call, answer, now))]
    return []


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload | None:
    """Fail a cancelled call, unless it is a write that was sent: only the tools service knows whether that began."""
    assert effect.call
    sent = effect.call.writes and not effect.call.check_only
    return None if sent else failed(effect.call, stopped(cause))


def follow_precedent(run: RunState, step: Step, call: CallState, now: Instant) -> Payload:
    """Give a fork's call the outcome of its parent's same call, or ask a person if that outcome is unknown."""
    before = call.precedent
    assert before
    if before.outcome in ("completed", "given") or (before.outcome == "failed" and before.sent):
        return taken_over(call, before)
    what = f"it failed, perhaps midway: {before.error.message}" if before.error else "its outcome is not known."
    unknown = OutcomeUnknown(reason=f"{before.run} made it before this fork, and {what}")
    return _ask_about_outcome(run, step, call, unknown, now)


def is_bound(run: RunState, call: CallState) -> bool:
    """Whether a fork's call must follow its parent's same call, because no person has decided on it in the fork."""
    asked = run.reviews[call.review] if call.review else None
    decided = call.approval is not None or (asked is not None and asked.run == run.id and asked.decision is not None)
    return call.precedent is not None and not (decided or call.despite_doubt)


def about_own_tool(step: Step) -> dict[str, Json]:
    """Return the review context that names the workflow of a `durable` agent's tool, which no pool lists."""
    return {"defined_in": step.parent} if step.directives.own_tool else {}


def _event_for(run: RunState, step: Step, call: CallState, answer: Answer, now: Instant) -> Payload:
    assert call.request_seq
    about: dict[str, Json] = {"effect": call.effect, "tool": call.tool, "request_seq": call.request_seq}
    match answer:
        case Returned():
            return completed(call, answer.result, answer.excerpt, answer.stages)
        case Errored():
            return failed(call, answer.error, answer.stages)
        case OutcomeUnknown() if step.interrupt:
            return failed(call, unknown_outcome(answer.reason), answer.stages)
        case OutcomeUnknown():
            return _ask_about_outcome(run, step, call, answer, now)
        case _ if step.interrupt:
            return failed(call, stopped(step.interrupt), answer.stages)
        case Allowed() if answer.spellings:
            return e.ToolHeld(**about, identity=answer.identity, spellings=answer.spellings)
        case _ if answer.identity and not call.validated and answer.identity != call.identities[-1]:
            return e.ToolHeld(**about, identity=answer.identity)
        case _ if call.earlier and call.earlier.outcome == "pending" and judge(run, step, call) != Ask(call.earlier):
            return e.ToolHeld(**about)  # The other run's call has its answer by now, so the gate looks again.
        case NeedsApproval():
            return _approval(run, step, call, answer, now)
        case _ if call.earlier:
            return _approval(run, step, call, NeedsApproval(arguments=call.arguments, policy=Policy()), now)
        case _ if is_bound(run, call):
            return follow_precedent(run, step, call, now)
        case _ if call.in_run and not call.check_only:
            return e.ToolAdmitted(**about, stages=answer.stages)
        case _:
            return e.ToolHeld(**about)


def _approval(run: RunState, step: Step, call: CallState, answer: NeedsApproval, now: Instant) -> Payload:
    """Build the review that approves a call. If an earlier call is the reason for it, expiry never approves."""
    assert call.spec
    earlier, policy = call.earlier or (call.precedent if is_bound(run, call) else None), answer.policy
    more = {key: value for key in ("defaults", "preview") if (value := getattr(answer, key))}
    more |= about_own_tool(step)
    if earlier and policy.on_timeout == "approve":
        policy = policy.model_copy(update={"on_timeout": "reject"})
    # A precedent with no time is from a release that had no `repeat` review, and its fork asks as that did.
    more |= {"earlier": _shown(earlier)} if earlier and earlier.time else {}
    repeats = "earlier" in more and earlier and earlier.outcome != "rejected" and call.is_same_as(earlier)
    return review.ask(
        run, step, now, policy, {"tool": call.tool, "arguments": answer.arguments, **more},
        kind="repeat" if repeats else "tool_approval",
        message=f"May {step.path} call {call.tool}?{_reason_for_asking(run, call, earlier) if earlier else ''}",
        options=("approve", "reject", "abort") if repeats else ("approve", "reject", "modify", "abort"),
        value_schema=None if repeats else call.spec.parameters,
        rules=answer.rules, effect=call.effect, request_seq=call.request_seq, stages=answer.stages,
    )  # fmt: skip


def _reason_for_asking(run: RunState, call: CallState, earlier: EarlierCall) -> str:
    who = earlier.step if earlier.run == run.id else earlier.run
    if earlier.erased:
        return f" {who} called it too and has been erased, so it is not known whether this is the same call."
    if earlier.outcome == "rejected":
        return f" The same call, by {who}, was not approved."
    if earlier.outcome == "edited":
        return f" A reviewer edited {earlier.step}, and this call may still rest on what they replaced."
    if not call.is_same_as(earlier):
        return f" It is not known whether another call of it, by {who}, took effect."
    if earlier.outcome in ("unknown", "pending") and earlier.time:
        return f" {who} has made this call already, and it is not known whether that took effect. Approve to repeat it."
    return f" {who} has made this call already. Approve to repeat it."


def _shown(earlier: EarlierCall) -> dict[str, Json]:
    shown = earlier.model_dump(mode="json", include={"run", "step", "time", "outcome", "error"})
    return shown | {"arguments": earlier.arguments[-1], "result": earlier.excerpt or earlier.result}


def _ask_about_outcome(run: RunState, step: Step, call: CallState, answer: OutcomeUnknown, now: Instant) -> Payload:
    approved = answer.policy or (call.approval.policy if call.approval else Policy())
    policy = approved.model_copy(update={"timeout_seconds": None, "on_timeout": "reject"})
    before = call.precedent if is_bound(run, call) else None
    key, arguments = (before.key, before.arguments[-1]) if before else (call.key, call.arguments)
    return review.ask(
        run, step, now, policy, {"tool": call.tool, "arguments": arguments, "idempotency_key": key},
        kind="unknown_outcome",
        message=f"Did this call of {call.tool} take effect? {answer.reason} Approve if it did; retry to run it.",
        options=("approve", "reject", "retry", "modify", "abort"),
        effect=call.effect, request_seq=call.request_seq, stages=answer.stages,
    )  # fmt: skip


def completed(
    call: CallState, result: Json, excerpt: str | None = None, stages: tuple[Stage, ...] = ()
) -> e.ToolOutcome:
    return e.ToolCompleted(**_outcome_fields(call, stages), result=result, excerpt=excerpt)


def supplied(call: CallState, result: Json) -> e.ToolOutcome:
    """Complete a call with a result that no worker formatted: a person's, a sub-agent's or the run's own."""
    return completed(call, result, excerpt_of(result))


def failed(call: CallState, error: Failure, stages: tuple[Stage, ...] = ()) -> e.ToolOutcome:
    return e.ToolFailed(**_outcome_fields(call, stages), error=error)


def taken_over(call: CallState, earlier: EarlierCall, note: str | None = None) -> e.ToolOutcome:
    """End a call with an earlier call's outcome, without running it."""
    if earlier.outcome in ("completed", "given"):
        outcome = completed(call, earlier.result, earlier.excerpt)
    else:
        error = earlier.error if earlier.outcome == "failed" else None
        outcome = failed(call, error or unknown_outcome("It was not made again."))
    return outcome.model_copy(update={"adopted": earlier.effect, "note": note})


def stopped(cause: Failure) -> Failure:
    return Failure(code=CANCELLED, message=f"The call was stopped. {cause.message}")


def unknown_outcome(reason: str) -> Failure:
    return Failure(code="unknown_outcome", message=f"It is not known whether this call took effect. {reason}")


def _outcome_fields(call: CallState, stages: tuple[Stage, ...]) -> dict[str, Json]:
    is_edited = call.modified and call.approval is not None
    note = f"A reviewer changed the arguments of this call to {as_text(call.arguments)}." if is_edited else None
    about = {"effect": call.effect, "tool": call.tool, "request_seq": call.request_seq}
    return about | {"stages": stages or call.stages, "note": note}
