"""A fork takes on its parent's state, and then lets go of all that was open or approved there."""

from collections.abc import Iterable, Iterator

from roundel_contracts.events import Event
from roundel_contracts.events.forks import RunForked
from roundel_contracts.ids import derived_id
from roundel_core.agent.conversation import History
from roundel_core.run.evolve import calls, seating, spending
from roundel_core.run.evolve.handlers import evolve, on
from roundel_core.run.state import Call, Run, Step


def lineage(id: str, events: Iterable[Event]) -> Iterator[tuple[str, Event]]:
    """A run's events, after all that it inherits, each with its run. Folded in this order they give the same run."""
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
def _forked(run: Run, event: Event, data: RunForked) -> None:
    own = run.id, run.start, run.started_by, run.created_at
    if data.history:
        run.history = History.of(data.history)
    for run.id, inherited in _inherited(data):
        evolve(run, inherited)
    run.id, run.start, run.started_by, run.created_at = own
    run.precedents = list(data.precedents)
    for step in run.steps.values():
        seating.reseat(run, step)
        _let_go(run, step, data)
    for step in run.open_steps():  # Only now, when each call that has its own precedent has taken it.
        for call in step.calls:
            if call.status == "ready":
                calls.find_precedent(run, step, call)
    for id in run.progress.reviews:
        del run.reviews[id]
    for open in (run.requests, run.evaluations, run.recalls, run.doubts, run.unasked, run.ticking):
        open.clear()
    run.progress.part(event, data)


def _let_go(run: Run, step: Step, data: RunForked) -> None:
    pending = run.progress.reviews
    step.stop = None if step.stop in pending else step.stop
    step.review = None if step.review in pending else step.review
    step.asking = step.move = None
    spending.release(step)
    if step.recalling:
        step.recalling.request_seq = None
    sent = sum(call.request_seq is not None and call.status != "done" for call in step.calls)
    if step.mind and step.mind.request_seq:
        step.mind.request_seq, sent = None, sent + 1
    for account in step.accounts:
        account.spent["steps"] -= sent
        account.reservations.clear()
        account.review = None
        account.clock(step.path, False, data.time)
    for nth, call in enumerate(step.calls, step.effects - len(step.calls) + 1):
        if call.status != "done":
            _make_anew(run, step, call, derived_id("eff", run.id, step.path, nth))


def _make_anew(run: Run, step: Step, call: Call, effect: str) -> None:
    review = run.reviews[call.review] if call.review else None
    before = {call.effect, call.precedent and call.precedent.effect}
    call.precedent = next((it for it in run.precedents if it.effect in before and it.step == step.path), None)
    if call.precedent:
        run.precedents.remove(call.precedent)
    call.key = effect if call.key == call.effect else call.key
    call.effect, call.request_seq, call.approval, call.modified = effect, None, None, False
    if review and review.status != "pending" and (review.kind == "question" or review.decision == "reject"):
        return
    call.review = None
    call.status = "admitted" if call.status == "admitted" or (review and review.kind == "question") else "ready"
