"""Tool calls: when each is requested, and what the write gate, verdicts and interruptions do to it.

ready ──tool.requested──→ requested ──tool.completed, tool.failed──→ done
  ↑ ↑                        │ │
  │ └───────tool.held────────┘ └─review.requested─→ asking
  └──────────────review.decided, review.withdrawn─────┘

A call that the run carries out itself goes from `requested` to `admitted`, and from there to `done` or `asking`.
"""

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.conversation import LOST_RESULT, Stage
from roundel_contracts.earlier_calls import CallOutcome, EarlierCall
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.reviews import CALL_APPROVALS, Approval, Review
from roundel_contracts.tool_calls import APPROVAL_REQUIRED
from roundel_core.agent import prompts
from roundel_core.effects import tool
from roundel_core.effects.review import refusal
from roundel_core.error_messages import unknown
from roundel_core.expressions.declared_types import decode_fields
from roundel_core.kernel import write_gate
from roundel_core.kernel.ledger import CallState, Write
from roundel_core.kernel.run import CANCELLED, Next, RunState, Step, on
from roundel_core.kernel.write_gate import positions
from roundel_core.steps import attempts, budgets
from roundel_core.tool_calls import call_digest, call_identity, defaults_of
from roundel_values.json_values import as_text

READS_AT_ONCE = 10

_NOT_REPEATED = "This call did not run, since the same call was made before. This is the outcome of that one."


def proceed(run: RunState, step: Step, now: Instant) -> Next:
    """Request a step's ready calls. Adjacent reads run concurrently, and a write runs alone, in order."""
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


def proceed_as_step(run: RunState, step: Step, now: Instant) -> Next:
    """Advance a `tool:` member, which is a step with one call."""
    call = step.calls[0]
    match call.outcome:
        case None:
            return proceed(run, step, now)
        case e.ToolCompleted(result=result):
            return [e.StepSucceeded(output=result, adopted=call.adopted)]
        case e.ToolFailed(error=error) if step.interrupt and error.code == CANCELLED:
            return attempts.stop(step, step.interrupt, now)
        case e.ToolFailed(error=error, adopted=adopted):
            if not (step.interrupt or adopted) and (retry := attempts.retry(step, error, now)):
                return [retry]
            # A write that raised may have half happened, so its team does not try it again of its own accord.
            retryable = error.retryable and not adopted and not (call.spec and call.spec.effect == "write")
            error = error.model_copy(update={"step": step.path, "retryable": retryable})
            return [e.StepFailed(error=error, adopted=call.adopted)]


def _through_the_gate(run: RunState, step: Step, call: CallState, its_turn: bool) -> Payload | None:
    """Build a call's request, as the write gate allows. Nothing else makes one. An early one is only checked."""
    objection = write_gate.judge(run, step, call)
    if tool.is_bound(run, call) and not (isinstance(objection, write_gate.Refuse) and not step.directives.reads_only):
        return _request(run, call, check_only=True)
    match objection:
        case None:
            return _request(run, call, check_only=not its_turn)
        case write_gate.Refuse(error):
            return tool.failed(call, error)
        case write_gate.Reuse(earlier):
            return tool.taken_over(call, earlier, _NOT_REPEATED)
        case write_gate.Ask(earlier):
            return _request(run, call, check_only=True, earlier=earlier)
        case write_gate.Defer():
            return None


def _request(run: RunState, call: CallState, *, check_only: bool, earlier: EarlierCall | None = None) -> Payload:
    return e.ToolRequested(
        effect=call.effect,
        tool=call.tool,
        arguments=call.arguments,
        approval=call.approval,
        check_only=check_only,
        earlier=earlier,
        rejected=write_gate.rejections_to_validate(run, call),
    )


def _ending(run: RunState, step: Step, call: CallState) -> Payload | None:
    """The event that ends a ready call without a worker, if one does."""
    if call.spec is None:
        message = unknown("tool", call.tool, step.agent.tools if step.agent else ())
        stage: Stage = {"stage": "discover", "status": "failed", "duration_ms": 0, "error": message}
        return tool.failed(call, Failure(code="unknown_tool", message=message), (stage,))
    return _by_verdict(call, run.reviews[call.review]) if call.review else None


def _by_verdict(call: CallState, review: Review) -> Payload | None:
    """Return the outcome that a verdict gives a call. None if the call is to run, or to be checked again."""
    feedback = f" A reviewer adds: {review.feedback}" if review.feedback else ""
    match review.kind, review.decision:
        case ("tool_approval" | "repeat", "approve" | "modify" | None) | ("unknown_outcome", "retry"):
            return None
        case "repeat", "reject" if review.status == "decided" and (earlier := call.earlier or call.precedent):
            return tool.taken_over(call, earlier, _NOT_REPEATED + feedback)
        case "question", "modify":
            return tool.supplied(call, "\n\n".join([as_text(review.value), *filter(None, [review.feedback])]))
        case "question", "approve":
            return tool.supplied(call, review.feedback or "Yes.")
        case "question", _:
            return tool.failed(call, refusal(review, "the question"))
        case "unknown_outcome", "approve":
            return tool.completed(call, LOST_RESULT)
        case "unknown_outcome", "modify":
            return tool.supplied(call, review.value)
        case "unknown_outcome", _:
            return tool.failed(call, tool.unknown_outcome(refusal(review, "running it again").message))
        case _:
            return tool.failed(call, refusal(review, "this call"))


def _stop(run: RunState, call: CallState, cause: Failure) -> Payload:
    if call.review and (review := run.reviews[call.review]).kind == "unknown_outcome":
        return _by_verdict(call, review) or tool.failed(call, tool.unknown_outcome(cause.message))
    return tool.failed(call, tool.stopped(cause))


_NEVER_BEGAN = (CANCELLED, "worker_busy", "resource_busy", "plugin_unavailable", APPROVAL_REQUIRED)
"""The failures at the execute stage which say that the tool was not called."""


def new_call(run: RunState, step: Step, tool: str, id: str, arguments: Json) -> CallState:
    step.calls_made += 1
    effect = derived_id("eff", run.id, step.path, step.calls_made)
    spec = step.agent.tools.get(tool) if step.agent else run.tool_of(step, tool)
    call = CallState(effect, effect, tool, id, arguments, spec, doubtful=run.restored)
    if not step.agent and (before := step.calls or run.steps.get(step.directives.retry_of, step).calls):
        call.key = before[0].key
    make_ready(run, step, call)
    return call


def begin_attempt(run: RunState, step: Step, *, by_own_retries: bool) -> None:
    """Create the call of a `tool:` member's attempt. Its own `retries` may repeat a call that passed the gate."""
    call, before = new_call(run, step, step.name, "", step.input), step.calls
    if by_own_retries and before:
        sent = run.ledger.writes.get(before[0].effect)
        call.retry_of = sent.call.time if sent else before[0].retry_of
        call.may_repeat = before[0].may_repeat and not sent
    step.calls = [call]


def make_ready(run: RunState, step: Step, call: CallState) -> None:
    call.status = "ready"
    if call.writes:
        run.ledger.waiting.setdefault(call.tool, {})[call.effect] = step.path
    # A call that a person has edited into one of the parent's is not that call, but a repeat of it.
    if run.ledger.precedents and call.precedent is None and call.spec and call.approval is None:
        same = (it for identity in call.identities for it in run.ledger.precedents.get(identity, ()))
        if own := next((it for it in same if it.step == step.path), None):
            claim(run, step, call, own)


def claim(run: RunState, step: Step, call: CallState, precedent: EarlierCall) -> None:
    """Take a write of a fork's parent as this call's own. It then counts as one that the fork has sent."""
    call.precedent = precedent
    for identity in precedent.identities:
        run.ledger.precedents[identity].remove(precedent)
    if precedent.outcome != "given":
        run.ledger.add(Write(precedent, positions(run, step, call), claimed_by=step.path))


def _release_precedent(run: RunState, call: CallState) -> None:
    """Release the parent's write that a call has claimed, for the fork's next such call."""
    if (precedent := call.precedent) and precedent.outcome != "given":
        run.ledger.remove(precedent.effect)
        for identity in precedent.identities:
            run.ledger.precedents[identity].append(precedent)
        call.precedent = None


def change_arguments(run: RunState, step: Step, call: CallState, arguments: Json) -> None:
    """Apply an edit from a breakpoint. The gate has not judged the call yet, so it is simply a different call."""
    _release_precedent(run, call)
    call.arguments, call.spellings = arguments, ()
    make_ready(run, step, call)


def review_opened(run: RunState, call: CallState, data: e.ReviewOpened) -> None:
    call.status, call.review = "asking", data.id
    if data.kind != "unknown_outcome":
        _note_not_sent(run, call)
        return
    call.key = data.context["idempotency_key"]
    if write := run.ledger.writes.get(call.effect):
        run.ledger.update(write, outcome="unknown", key=call.key)


def review_closed(run: RunState, step: Step, call: CallState, review: Review, now: Instant) -> None:
    if review.kind == "unknown_outcome" and review.decision == "retry":
        # In a fork, the call in doubt is the parent's, whose arguments a person may have changed there.
        shown = review.context["arguments"]
        if call.spec and shown != call.arguments and call_identity(call.spec, shown) not in call.identities:
            _edit(step, call, shown)
        call.doubtful, call.may_repeat, call.despite_doubt = False, True, True
    elif review.kind in CALL_APPROVALS and review.decision in ("approve", "modify"):
        _approved(step, call, review)
        answered = run.ledger.with_spellings(call.identities) if review.status == "decided" else ()
        for identity in answered:  # A yes answers only an earlier no.
            run.ledger.rejected.get(call.tool, {}).pop(identity, None)
    elif review.kind in CALL_APPROVALS and review.decision:
        note_rejection(run, step, call, review, now)
    elif review.decision in ("reject", "abort") and call.precedent and call.precedent.outcome == "failed":
        note_rejection(run, step, call, review, now)  # The parent's call raised, so no doubt in the ledger holds it.
    make_ready(run, step, call)


def note_rejection(run: RunState, step: Step, call: CallState, review: Review, now: Instant) -> None:
    known = {"error": refusal(review, "this call"), "unvalidated": call.writes and review.kind not in CALL_APPROVALS}
    rejected = _record(run, step, call, "rejected", now).model_copy(update=known)
    for index in (run.ledger.rejected, *([run.ledger.unvalidated] if rejected.unvalidated else [])):
        index.setdefault(call.tool, {}).update(dict.fromkeys(call.identities, rejected))


def _approved(step: Step, call: CallState, review: Review) -> None:
    """Fix the arguments and defaults that the reviewer saw, whatever the tool's code says later."""
    assert call.spec
    chosen, defaults = review.context["arguments"], review.context.get("defaults", {})
    if review.decision == "modify":
        left_out = {key: it for key, it in defaults_of(call.spec).items() if key in chosen}
        chosen, defaults = review.value, left_out | defaults
        _edit(step, call, chosen)
    call.arguments = chosen | {key: value for key, value in defaults.items() if key not in chosen}
    call.approval = Approval(review=review.id, digest=call_digest(call.tool, call.arguments), policy=review.policy)
    if earlier := call.earlier or call.precedent:
        call.may_repeat |= review.decision == "approve" and earlier.outcome != "rejected" and call.is_same_as(earlier)
        call.despite_doubt |= earlier.outcome == "unknown" and not earlier.erased
        call.despite_erasure |= earlier.erased


def _edit(step: Step, call: CallState, arguments: Json) -> None:
    assert call.spec
    call.edited_from, call.spellings = (*call.edited_from, *call.identities), (call_identity(call.spec, arguments),)
    call.arguments, call.modified, call.validated, call.may_repeat = arguments, True, False, False
    if step.is_call:  # Any further attempt asks about these.
        step.input, step.checks.input_edited = arguments, True


def _record(run: RunState, step: Step, call: CallState, outcome: CallOutcome, now: Instant) -> EarlierCall:
    return EarlierCall(
        run=run.id,
        effect=call.effect,
        key=call.key,
        step=step.path,
        tool=call.tool,
        arguments=(call.arguments,),
        identities=call.identities
        if outcome == "rejected"
        else tuple(dict.fromkeys(call.edited_from + call.identities)),
        time=now,
        sent=False,
        outcome=outcome,
    )


def _note_not_sent(run: RunState, call: CallState) -> None:
    """Record that the latest request did not reach the tool. An earlier one may have, if a person had it run again."""
    if (write := run.ledger.writes.get(call.effect)) and write.call.outcome == "pending":
        if write.sent_seq == call.request_seq:
            run.ledger.remove(call.effect)
        else:
            run.ledger.update(write, outcome="unknown")


def _record_outcome(run: RunState, call: CallState, outcome: e.ToolCompleted | e.ToolFailed, seq: int) -> None:
    own, taken = run.ledger.writes.get(call.effect), call.precedent and run.ledger.writes.get(call.precedent.effect)
    if isinstance(outcome, e.ToolCompleted):
        known = {"outcome": "completed", "result": outcome.result, "excerpt": outcome.excerpt, "error": None}
        # The parent's call, whose outcome was in doubt, has happened by now: under its key, or as a person says.
        if taken and not outcome.adopted and taken.call.key == call.key:
            run.ledger.update(taken, **known)
            if own:
                own.resends_claimed = True
        if own:
            run.ledger.update(own, **known)
    elif own and outcome.error.code == "unknown_outcome":
        run.ledger.update(own, outcome="unknown")
    elif outcome.error.code in _NEVER_BEGAN or (
        outcome.stages and all(it["stage"] != "execute" for it in outcome.stages)
    ):
        _note_not_sent(run, call)
        if call.precedent and call.precedent.outcome == "completed" and not call.precedent.sent:
            _release_precedent(run, call)
    elif own and outcome.error.code not in ("rejected", "review_expired") and not outcome.adopted:
        run.ledger.update(own, outcome="failed", error=outcome.error)
    if own:
        own.ended_seq = seq


def call_of(step: Step, effect: str) -> CallState:
    for call in step.calls:
        if call.effect == effect:
            return call
    raise KeyError(effect)


@on(e.ToolRequested)
def _requested(run: RunState, event: Event, data: e.ToolRequested) -> None:
    step = run.steps[event.step]
    call = call_of(step, data.effect)
    budgets.release(step)
    if step.accounts and call.request_seq is None:
        budgets.begin_call(step, event.seq, None)
    call.status, call.request_seq, call.check_only = "requested", event.seq, data.check_only
    call.arguments, call.approval, call.earlier, call.review = data.arguments, data.approval, data.earlier, None
    call.rejected = data.rejected
    run.open_effect(event.seq, "tool", step, call)
    if call.writes:
        run.ledger.waiting[call.tool].pop(call.effect, None)
        if not data.check_only:
            first = run.ledger.writes.get(call.effect)
            sent = _record(run, step, call, "pending", event.time)
            run.ledger.add(Write(sent, positions(run, step, call), first.sent_seq if first else event.seq))


@on(e.ToolHeld)
def _held(run: RunState, event: Event, data: e.ToolHeld) -> None:
    step = run.steps[event.step]
    call = call_of(step, data.effect)
    run.close_effect(data.request_seq)
    _note_not_sent(run, call)
    if data.identity:
        call.also_known_as(data.identity)
        call.validated = True
    for as_written, validated in data.spellings.items():
        run.ledger.note_spelling(call.tool, as_written, validated)
    make_ready(run, step, call)


@on(e.ToolAdmitted)
def _admitted(run: RunState, event: Event, data: e.ToolAdmitted) -> None:
    call = call_of(run.steps[event.step], data.effect)
    run.close_effect(data.request_seq)
    call.status, call.stages = "admitted", data.stages
    if call.spec:  # As the worker read them.
        call.arguments = decode_fields(call.arguments, call.spec.parameters)


@on(e.ToolCompleted, e.ToolFailed)
def _call_ended(run: RunState, event: Event, data: e.ToolCompleted | e.ToolFailed) -> None:
    step = run.steps[event.step]
    call = call_of(step, data.effect)
    if call.status == "requested":
        run.close_effect(data.request_seq)
    call.status, call.outcome = "done", data
    if call.writes:
        run.ledger.waiting.get(call.tool, {}).pop(call.effect, None)
        _record_outcome(run, call, data, event.seq)
    if data.adopted and (earlier := write.call if (write := run.ledger.writes.get(data.adopted)) else call.earlier):
        run.ledger.note_taken_over(step.path, earlier)
    if step.agent:
        call.reply = prompts.reply(call.id, data, run.start)
        if all(each.reply for each in step.calls):
            for each in step.calls:
                assert each.reply
                step.agent.take_result(each.tool, each.arguments, each.reply, event.time, in_run=each.in_run)
            step.calls = []
