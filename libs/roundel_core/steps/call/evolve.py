"""What events do to tool calls, and to the ledger of writes."""

from roundel_contracts.base import Instant, Json
from roundel_contracts.earlier_calls import CallOutcome, EarlierCall
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.reviews import CALL_APPROVALS, Approval, Review
from roundel_contracts.tool_calls import APPROVAL_REQUIRED
from roundel_core.agent import wording
from roundel_core.effects.review import refusal
from roundel_core.expressions.declared_types import decode_fields
from roundel_core.kernel.call import Call
from roundel_core.kernel.handlers import on
from roundel_core.kernel.ledger import Write
from roundel_core.kernel.run import CANCELLED, Run, Step
from roundel_core.kernel.write_gate import positions
from roundel_core.steps import budgets
from roundel_core.tool_calls import call_digest, call_identity, defaults_of

_NEVER_BEGAN = (CANCELLED, "worker_busy", "resource_busy", "plugin_unavailable", APPROVAL_REQUIRED)
"""The failures at the execute stage which say that the tool was not called."""


def new_call(run: Run, step: Step, tool: str, id: str, arguments: Json) -> Call:
    step.calls_made += 1
    effect = derived_id("eff", run.id, step.path, step.calls_made)
    spec = step.agent.tools.get(tool) if step.agent else run.tool_of(step, tool)
    call = Call(effect, effect, tool, id, arguments, spec, doubtful=run.restored)
    if not step.agent and (before := step.calls or run.steps.get(step.directives.retry_of, step).calls):
        call.key = before[0].key
    make_ready(run, step, call)
    return call


def begin_attempt(run: Run, step: Step, *, by_own_retries: bool) -> None:
    """A `tool:` member's own `retries` declare that a call which the gate let through may be made again."""
    call, before = new_call(run, step, step.name, "", step.input), step.calls
    if by_own_retries and before:
        sent = run.ledger.writes.get(before[0].effect)
        call.retry_of = sent.call.time if sent else before[0].retry_of
        call.may_repeat = before[0].may_repeat and not sent
    step.calls = [call]


def make_ready(run: Run, step: Step, call: Call) -> None:
    call.status = "ready"
    if call.writes:
        run.ledger.waiting.setdefault(call.tool, {})[call.effect] = step.path
    # A call that a person has edited into one of the parent's is not that call, but a repeat of it.
    if run.ledger.precedents and call.precedent is None and call.spec and call.approval is None:
        same = (it for identity in call.identities for it in run.ledger.precedents.get(identity, ()))
        if own := next((it for it in same if it.step == step.path), None):
            claim(run, step, call, own)


def claim(run: Run, step: Step, call: Call, precedent: EarlierCall) -> None:
    """Take a write of a fork's parent as this call's own. It then counts as one that the fork has sent."""
    call.precedent = precedent
    for identity in precedent.identities:
        run.ledger.precedents[identity].remove(precedent)
    if precedent.outcome != "given":
        run.ledger.add(Write(precedent, positions(run, step, call), claimed_by=step.path))


def _give_back(run: Run, call: Call) -> None:
    """Leave the write that a call has claimed for the fork's next such call."""
    if (precedent := call.precedent) and precedent.outcome != "given":
        run.ledger.remove(precedent.effect)
        for identity in precedent.identities:
            run.ledger.precedents[identity].append(precedent)
        call.precedent = None


def change_arguments(run: Run, step: Step, call: Call, arguments: Json) -> None:
    """At a breakpoint, before the call was judged: it is another call now."""
    _give_back(run, call)
    call.arguments, call.spellings = arguments, ()
    make_ready(run, step, call)


def review_opened(run: Run, call: Call, data: e.ReviewOpened) -> None:
    call.status, call.review = "asking", data.id
    if data.kind != "unknown_outcome":
        _turned_away(run, call)
        return
    call.key = data.context["idempotency_key"]
    if write := run.ledger.writes.get(call.effect):
        run.ledger.update(write, outcome="unknown", key=call.key)


def review_closed(run: Run, step: Step, call: Call, review: Review, now: Instant) -> None:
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


def note_rejection(run: Run, step: Step, call: Call, review: Review, now: Instant) -> None:
    known = {"error": refusal(review, "this call"), "unvalidated": call.writes and review.kind not in CALL_APPROVALS}
    rejected = _record(run, step, call, "rejected", now).model_copy(update=known)
    for index in (run.ledger.rejected, *([run.ledger.unvalidated] if rejected.unvalidated else [])):
        index.setdefault(call.tool, {}).update(dict.fromkeys(call.identities, rejected))


def _approved(step: Step, call: Call, review: Review) -> None:
    """The call now has the arguments and the defaults that the person saw, whatever the tool's code says by then."""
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
        call.despite_doubt |= earlier.outcome == "unknown"


def _edit(step: Step, call: Call, arguments: Json) -> None:
    assert call.spec
    call.edited_from, call.spellings = (*call.edited_from, *call.identities), (call_identity(call.spec, arguments),)
    call.arguments, call.modified, call.validated, call.may_repeat = arguments, True, False, False
    if step.is_call:  # Any further attempt asks about these.
        step.input, step.checks.input_edited = arguments, True


def _record(run: Run, step: Step, call: Call, outcome: CallOutcome, now: Instant) -> EarlierCall:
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


def _turned_away(run: Run, call: Call) -> None:
    """The latest request did not reach the tool. An earlier one may have, if a person had the call run again."""
    if (write := run.ledger.writes.get(call.effect)) and write.call.outcome == "pending":
        if write.sent_seq == call.request_seq:
            run.ledger.remove(call.effect)
        else:
            run.ledger.update(write, outcome="unknown")


def _settle(run: Run, call: Call, outcome: e.ToolCompleted | e.ToolFailed, seq: int) -> None:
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
        _turned_away(run, call)
        if call.precedent and call.precedent.outcome == "completed" and not call.precedent.sent:
            _give_back(run, call)
    elif own and outcome.error.code not in ("rejected", "review_expired") and not outcome.adopted:
        run.ledger.update(own, outcome="failed", error=outcome.error)
    if own:
        own.ended_seq = seq


def call_of(step: Step, effect: str) -> Call:
    for call in step.calls:
        if call.effect == effect:
            return call
    raise KeyError(effect)


@on(e.ToolRequested)
def _requested(run: Run, event: Event, data: e.ToolRequested) -> None:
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
def _held(run: Run, event: Event, data: e.ToolHeld) -> None:
    step = run.steps[event.step]
    call = call_of(step, data.effect)
    run.close_effect(data.request_seq)
    _turned_away(run, call)
    if data.identity:
        call.also_known_as(data.identity)
        call.validated = True
    for as_written, validated in data.spellings.items():
        run.ledger.note_spelling(call.tool, as_written, validated)
    make_ready(run, step, call)


@on(e.ToolAdmitted)
def _admitted(run: Run, event: Event, data: e.ToolAdmitted) -> None:
    call = call_of(run.steps[event.step], data.effect)
    run.close_effect(data.request_seq)
    call.status, call.stages = "admitted", data.stages
    if call.spec:  # As the worker read them.
        call.arguments = decode_fields(call.arguments, call.spec.parameters)


@on(e.ToolCompleted, e.ToolFailed)
def _ended(run: Run, event: Event, data: e.ToolCompleted | e.ToolFailed) -> None:
    step = run.steps[event.step]
    call = call_of(step, data.effect)
    if call.status == "requested":
        run.close_effect(data.request_seq)
    call.status, call.outcome = "done", data
    if call.writes:
        run.ledger.waiting.get(call.tool, {}).pop(call.effect, None)
        _settle(run, call, data, event.seq)
    if data.adopted and (earlier := write.call if (write := run.ledger.writes.get(data.adopted)) else call.earlier):
        run.ledger.note_taken_over(step.path, earlier)
    if step.agent:
        call.reply = wording.reply(call.id, data, run.start)
        if all(each.reply for each in step.calls):
            for each in step.calls:
                assert each.reply
                step.agent.take_result(each.tool, each.arguments, each.reply, event.time, in_run=each.in_run)
            step.calls = []
