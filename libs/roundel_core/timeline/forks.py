"""Works out a fork from its parent's log: what it inherits, and which writes it must not repeat."""

from collections.abc import Sequence
from itertools import takewhile

from roundel_contracts.base import Json
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.compensations import CompensationStarted
from roundel_contracts.events.forks import Inherited, RunForked
from roundel_contracts.history import NewFork
from roundel_contracts.ids import derived_id
from roundel_contracts.problems import Flaw, Refused
from roundel_core.agent.conversation import History
from roundel_core.error_messages import invalid
from roundel_core.kernel import inputs
from roundel_core.kernel.ledger import Write
from roundel_core.kernel.run import RunState, with_model
from roundel_core.run import evolve, with_inherited
from roundel_core.tool_calls import excerpt_of

_ANSWERS = (e.ModelCompleted, e.ToolOutcome, e.ReviewDecided)
_WITH_A_FORK = (e.RunRestored, e.MessageReceived)
_NO_MOVE = ("handoff.", "message.", "budget.", "review.decided")


def fork(
    parent: str,
    events: Sequence[Event],
    history: History,
    new: NewFork,
    start: e.RunStarted,
    by: str,
    *,
    exactly: bool = False,
) -> inputs.Fork:
    """Build a fork's first input. `start` has the definitions that it will run. Raises `Refused`.

    With `exactly`, it inherits every event up to `at`, and not only the input that began that commit.
    """
    if new.at > len(events):
        raise Refused(422, "fork_past_end", f"The run has {len(events)} events. Fork at one of those.")
    own = events[1].data if events[1:] else None
    if isinstance(own, RunForked) and own.history:
        history = History.of(own.history)
    model = new.model or (own.model if isinstance(own, RunForked) else None)
    kept = new.at if exactly else _kept(events, new)
    given = [] if new.tool_result is None else [_given(parent, events, new)]
    writes, folded = _precedents(parent, events, kept, new.at)
    _refuse_if_compensated(folded, parent, kept, events)
    writes = [it for it in writes if (it.sent or not new.repeat_writes) and it.effect not in {g.effect for g in given}]
    inherited = _inheritance(parent, events[:kept]) if new.input is None else _fresh_start(parent, events[: new.at])
    forked = RunForked(
        parent=parent,
        at=new.at,
        time=events[new.at - 1].time,
        inherited=inherited,
        history=history.kept(),
        model=model,
        precedents=(*given, *writes),
        repeat_writes=new.repeat_writes,
        barred=tuple(folded.requesters),
    )
    then: list[e.RunRestored | e.MessageReceived] = []
    if any(_follows_a_restore(event.data) for event in events):  # It may have made writes that no log has.
        then.append(e.RunRestored())
    if message := new.steering:
        then.append(e.MessageReceived(id=derived_id("msg", parent, "", len(inherited)), **message.model_dump()))
    return inputs.Fork(_start(parent, with_model(start, model), new), forked, by, by, tuple(then))


def _refuse_if_compensated(folded: RunState, parent: str, kept: int, events: Sequence[Event]) -> None:
    """Refuse a fork from before a compensation, since it would go on as if the write still stood."""
    for event in events[kept:]:
        if isinstance(event.data, CompensationStarted):
            write = folded.ledger.compensating[event.data.effect]
            if write.call.run != parent or write.sent_seq <= kept:
                detail = f"The write in {write.call.step} was compensated after that point."
                raise Refused(409, "write_compensated", f"{detail} Fork before that step began, or start a new run.")


def _follows_a_restore(data: Payload) -> bool:
    return isinstance(data, e.RunRestored) or (
        isinstance(data, e.RunStarted) and bool(data.cause and data.cause.restored)
    )


def _start(parent: str, start: e.RunStarted, new: NewFork) -> e.RunStarted:
    changes: dict[str, Json] = {"thread": None, "previous": None, "forked_from": parent, "retry_of": None}
    changes |= {"retriers": ()} | {
        key: value for key in ("input", "metadata") if (value := getattr(new, key)) is not None
    }
    return start.model_copy(update=changes)


def _kept(events: Sequence[Event], new: NewFork) -> int:
    """How many events the fork inherits: up to the input that began the commit which `at` is in.

    The rest of a commit only follows from its input, and is no place to stop at. An approval is left out as well.
    """
    first = new.at - 1
    while first and events[first - 1].time == events[first].time:
        first -= 1
    data, second = events[first].data, events[first + 1].data if events[first + 1 :] else None
    match data:
        case e.RunStarted() if isinstance(second, RunForked):
            return 2 + len(list(takewhile(lambda it: isinstance(it.data, _WITH_A_FORK), events[2 : new.at])))
        case e.ReviewDecided(decision="abort") | e.ReviewWithdrawn() if isinstance(
            second, e.StepInterrupted | e.ToolOutcome
        ):
            return first + 2
        case e.ReviewDecided():
            return first + (data.decision == "reject" or data.id not in _approval_ids(events))
        case e.ToolOutcome() if new.tool_result is not None and first + 1 == new.at:
            return first
        case e.StrategyAnswered() | e.RunEnded() | e.MessageRefused():
            return first
        case _:
            return first + 1


def _inheritance(parent: str, events: Sequence[Event]) -> tuple[Inherited, ...]:
    found, last = [], ""
    for id, event in with_inherited(parent, _without_unused_approvals(events)):
        if isinstance(event.data, RunForked):
            event = Event(event.data.model_copy(update={"history": None}), "", event.actor, event.seq, event.time)
        found.append(Inherited.of(event, "" if id == last else id))
        last = id
    return tuple(found)


def _approval_ids(events: Sequence[Event]) -> set[str]:
    """Return the ids of the reviews whose verdict permits something, which are all but an agent's questions."""
    return {it.data.id for it in events if isinstance(it.data, e.ReviewOpened) and it.data.kind != "question"}


def _without_unused_approvals(events: Sequence[Event]) -> list[Event]:
    """Drop the approvals that their steps never acted on, as when the run was paused."""
    asked, left = _approval_ids(events), []
    moved: set[str] = set()
    for event in reversed(events):
        data, path = event.data, event.step
        approves = isinstance(data, e.ReviewDecided) and data.id in asked and data.decision not in ("reject", "abort")
        if not approves or path in moved:
            left.append(event)
        while path and path not in moved and not data.TYPE.startswith(_NO_MOVE):
            moved.add(path)
            path = path.rpartition("/")[0]
    return left[::-1]


def _fresh_start(parent: str, events: Sequence[Event]) -> tuple[Inherited, ...]:
    """Inherit nothing, as a fork with another input must. Refuses if work on the old input was already done."""
    if any(isinstance(it.data, _ANSWERS) for _, it in with_inherited(parent, events)):
        remedy = "Work on the old input was done by then. Fork at 1, or give a `message`."
        raise invalid("invalid_request", [Flaw.at(("input",), remedy)])
    return ()


def _given(parent: str, events: Sequence[Event], new: NewFork) -> EarlierCall:
    event = events[new.at - 1]
    if not isinstance(event.data, e.ToolRequested | e.ToolOutcome):
        remedy = f"Event {new.at} is a {event.data.TYPE}. Fork at a call's request or outcome."
        raise invalid("invalid_request", [Flaw.at(("tool_result",), remedy)])
    effect = event.data.effect
    asked = [it.data.arguments for it in events if isinstance(it.data, e.ToolRequested) and it.data.effect == effect]
    about = {"run": parent, "effect": effect, "key": effect, "step": event.step, "tool": event.data.tool}
    given = {"outcome": "given", "result": new.tool_result, "excerpt": excerpt_of(new.tool_result)}
    return EarlierCall(**about, **given, arguments=tuple(asked), sent=True)


def _precedents(parent: str, events: Sequence[Event], kept: int, at: int) -> tuple[list[EarlierCall], RunState]:
    """Return the writes that a fork must not repeat, including the parent's own precedents, and the folded parent."""
    run, handed_down = RunState(parent), dict[str, EarlierCall]()
    for event in events:
        evolve(run, event)
        if event.seq == kept:
            claimed = [it.precedent for step in run.open_steps() for it in step.calls if it.status != "done"]
            unclaimed = [it for each in run.ledger.precedents.values() for it in each]
            handed_down = {it.effect: it for it in (*claimed, *unclaimed) if it}
    by_key: dict[str, list[Write]] = {}
    for write in run.ledger.writes.values():
        if write.call.run == parent and write.sent_seq:
            by_key.setdefault(write.call.key, []).append(write)
    later = [
        _as_precedent(attempts[-1], sent=attempts[0].sent_seq <= at)
        for attempts in by_key.values()  # Of a step's attempts, the last one counts.
        if (attempts[-1].ended_seq or kept + 1) > kept
    ]
    return [*later, *handed_down.values()], run


def _as_precedent(write: Write, *, sent: bool) -> EarlierCall:
    outcome = "unknown" if write.call.outcome == "pending" else write.call.outcome
    return write.call.model_copy(update={"sent": sent, "outcome": outcome})
