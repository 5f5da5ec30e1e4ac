"""Applies `run.forked`: a fork folds its parent's events, and then drops all that was open or approved there."""

from collections.abc import Iterable, Iterator

from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import Event
from roundel_contracts.events.forks import RunForked
from roundel_contracts.ids import derived_id
from roundel_core.agent import prompts
from roundel_core.agent.conversation import History
from roundel_core.kernel.ledger import CallState
from roundel_core.kernel.run import RunState, Step, on
from roundel_core.run.fold import evolve
from roundel_core.steps import budgets, calls, creation
from roundel_core.tool_calls import call_identity

_BAD_INPUT = ("bad_reference", "invalid_input", "task_ignored", "too_many_members")


def with_inherited(id: str, events: Iterable[Event]) -> Iterator[tuple[str, Event]]:
    """Yield a run's inherited events and then its own, each with its run's id. Folding them gives the same state."""
    rest = iter(events)
    first = [event for _, event in zip(range(2), rest, strict=False)]
    if first[1:] and isinstance(forked := first[1].data, RunForked):
        yield from _inherited(forked)
        bare = forked.model_copy(update={"inherited": ()})
        first[1] = Event(bare, "", first[1].actor, first[1].seq, first[1].time)
    for part in (first, rest):
        yield from ((id, event) for event in part)


def _inherited(forked: RunForked) -> Iterator[tuple[str, Event]]:
    id = ""
    for each in forked.inherited:
        id = each.run or id
        yield id, each.event()


@on(RunForked)
def _forked(run: RunState, event: Event, data: RunForked) -> None:
    own = run.id, run.start, run.started_by, run.created_at
    if data.history:
        run.history = History.of(data.history)
    for run.id, inherited in _inherited(data):
        evolve(run, inherited)
    run.id, run.start, run.started_by, run.created_at = own
    run.paused_for, run.model = None, data.model
    run.idle.append((run.progress.queued_at or data.time, event.time))
    for pins in run.pins:
        run.pin(pins)
    run.requesters.update(dict.fromkeys(data.barred))
    run.repeats_others = data.repeat_writes
    precedents = {each.effect: _with_identities(run, each) for each in data.precedents}
    run.ledger.precedents = {}
    run.ledger.offered.update(precedents)
    for precedent in precedents.values():
        for identity in precedent.identities:
            run.ledger.precedents.setdefault(identity, []).append(precedent)
    run.rosters.clear()
    for step in run.steps.values():
        creation.redefine(run, step)
        _drop_open_work(run, step, data, precedents)
    for step in run.open_steps():  # Only now, when each call that has its own precedent has taken it.
        for call in step.calls:
            if call.status == "ready":
                calls.make_ready(run, step, call)
    for id in run.progress.reviews:
        del run.reviews[id]
    for open in (run.effects, run.queued_reviews, run.awaited, run.ticking):
        open.clear()
    if run.start.retry_of and run.steps and run.root.ended:
        reopen(run)
        run.progress.retries[run.root.path] = data.time
    run.progress.reset_for_fork(event, data)


def reopen(run: RunState) -> None:
    """Prepare a failed run for its retry: make each failure retryable, and schedule another attempt of the target."""
    run.ledger.undone.clear()
    for step in run.steps.values():
        if step.error and not had_a_bad_input(step):
            step.error, step.attempt.inherited = step.error.model_copy(update={"retryable": True}), True
            if step.agent and step.error.code == "gate_failed":
                step.agent.conversation.inject(prompts.sent_back(step.error.message), "feedback")
    root = run.root
    root.status, root.interrupt, root.ended_at, root.attempt.retries_used = "retrying", None, None, 0


def had_a_bad_input(step: Step) -> bool:
    """Whether a step failed before it began. Another attempt would begin it without the check that it failed."""
    return step.error is not None and step.error.step == step.path and step.error.code in _BAD_INPUT


def _with_identities(run: RunState, precedent: EarlierCall) -> EarlierCall:
    """Add a precedent's identities under the fork's own tools, whose defaults may differ from the parent's."""
    spec = run.start.tools.get(precedent.tool)
    identities = (*precedent.identities, *(call_identity(spec, each) for each in precedent.arguments if spec))
    return precedent.model_copy(update={"identities": tuple(dict.fromkeys(identities))})


def _drop_open_work(run: RunState, step: Step, data: RunForked, precedents: dict[str, EarlierCall]) -> None:
    step.review = None if step.review in run.progress.reviews else step.review
    if step.team:
        step.team.scheduler = step.team.decision = None
    budgets.release(step)
    sent = step.awaits("model") + sum(call.request_seq is not None and call.status != "done" for call in step.calls)
    step.effects.clear()
    for account in step.accounts:
        account.spent["steps"] -= sent
        account.reservations.clear()
        account.review = None
        account.clock(step.path, False, data.time)
    for nth, call in enumerate(step.calls, step.calls_made - len(step.calls) + 1):
        call.may_repeat, call.inherited = False, call.status == "done"
        if call.status != "done":
            _reset_call(run, step, call, derived_id("eff", run.id, step.path, nth), precedents)


def _reset_call(run: RunState, step: Step, call: CallState, effect: str, precedents: dict[str, EarlierCall]) -> None:
    review = run.reviews[call.review] if call.review else None
    before = [call.effect, *([call.precedent.effect] if call.precedent else [])]
    for each in before:
        run.ledger.remove(each)
    run.ledger.waiting.get(call.tool, {}).pop(call.effect, None)
    call.key = effect if call.key == call.effect else call.key
    call.effect, call.request_seq, call.approval, call.precedent = effect, None, None, None
    call.modified = call.despite_doubt = call.despite_erasure = False
    if own := next((precedents[each] for each in before if each in precedents), None):
        calls.claim(run, step, call, own)
    if review and review.status != "pending" and (review.kind == "question" or review.decision == "reject"):
        return
    call.review = call.earlier = None
    call.status = "admitted" if call.status == "admitted" or (review and review.kind == "question") else "ready"
