"""Works out a fork from its parent's log: what it inherits, and which writes it must not repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import Inherited, Precedent, RunForked
from roundel_contracts.history import NewFork
from roundel_contracts.ids import derived_id
from roundel_contracts.problems import Flaw, Refused, invalid
from roundel_contracts.tool_calls import excerpt_of
from roundel_core.agent.conversation import History
from roundel_core.run import inputs
from roundel_core.run.evolve import evolve
from roundel_core.run.evolve.forks import lineage
from roundel_core.run.state import CANCELLED, Run

_ANSWERS = (e.ModelCompleted, e.ToolOutcome, e.ReviewDecided)
_WITH_A_FORK = (e.RunRestored, e.MessageReceived)
_NO_MOVE = ("handoff.", "message.", "budget.", "review.decided")


def fork(
    parent: str, events: Sequence[Event], history: History, new: NewFork, start: e.RunStarted, by: str
) -> inputs.Fork:
    """`start` has the definitions that the fork is to run. Raises `Refused`."""
    if new.at > len(events):
        raise Refused(422, "fork_past_end", f"The run has {len(events)} events. Fork at one of those.")
    own = events[1].data if events[1:] else None
    if isinstance(own, RunForked):
        history = History.of(own.history)
    model = new.model or (own.model if isinstance(own, RunForked) else None)
    kept = _kept(events, new)
    given = [] if new.tool_result is None else [_given(parent, events, new)]
    writes = _writes_after(parent, events, kept, new.at)
    writes = [it for it in writes if (it.sent or not new.repeat_writes) and it.effect not in {g.effect for g in given}]
    inherited = _inheritance(parent, events[:kept]) if new.input is None else _nothing(parent, events[: new.at])
    forked = RunForked(
        parent=parent,
        at=new.at,
        time=events[new.at - 1].time,
        inherited=inherited,
        history=history.kept(),
        model=model,
        precedents=(*given, *writes),
    )
    then: list[e.RunRestored | e.MessageReceived] = []
    if any(_follows_a_restore(event.data) for event in events):  # It may have made writes that no log has.
        then.append(e.RunRestored())
    if message := new.steering:
        then.append(e.MessageReceived(id=derived_id("msg", parent, "", len(inherited)), **message.model_dump()))
    return inputs.Fork(_start(parent, with_model(start, model), new), forked, by, tuple(then))


def _follows_a_restore(data: Payload) -> bool:
    return isinstance(data, e.RunRestored) or (
        isinstance(data, e.RunStarted) and bool(data.cause and data.cause.restored)
    )


def _start(parent: str, start: e.RunStarted, new: NewFork) -> e.RunStarted:
    changes: dict[str, Json] = {"thread": None, "previous": None, "forked_from": parent}
    changes |= {key: value for key in ("input", "metadata") if (value := getattr(new, key)) is not None}
    return start.model_copy(update=changes)


def with_model(start: e.RunStarted, model: str | None) -> e.RunStarted:
    definitions = {
        name: each.model_copy(update={"model": model}) if model and isinstance(each, Agent) else each
        for name, each in start.definitions.items()
    }
    return start.model_copy(update={"definitions": definitions})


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
            return first + (data.decision == "reject" or data.id not in _leave_asked(events))
        case e.ToolOutcome() if new.tool_result is not None and first + 1 == new.at:
            return first
        case e.StrategyAnswered() | e.RunEnded() | e.MessageRefused():
            return first
        case _:
            return first + 1


def _inheritance(parent: str, events: Sequence[Event]) -> tuple[Inherited, ...]:
    found, last = [], ""
    for id, event in lineage(parent, _without_unused_approvals(events)):
        if isinstance(event.data, RunForked):
            event = Event(event.data.model_copy(update={"history": None}), "", event.actor, event.seq, event.time)
        found.append(Inherited.of(event, "" if id == last else id))
        last = id
    return tuple(found)


def _leave_asked(events: Sequence[Event]) -> set[str]:
    """The reviews whose verdict lets something happen, which is all but an agent's questions."""
    return {it.data.id for it in events if isinstance(it.data, e.ReviewOpened) and it.data.kind != "question"}


def _without_unused_approvals(events: Sequence[Event]) -> list[Event]:
    """Nothing has come of such a one in its step, as when the run was paused."""
    asked, left = _leave_asked(events), []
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


def _nothing(parent: str, events: Sequence[Event]) -> tuple[Inherited, ...]:
    """Another input means a new beginning."""
    if any(isinstance(it.data, _ANSWERS) for _, it in lineage(parent, events)):
        remedy = "Work on the old input was done by then. Fork at 1, or give a `message`."
        raise invalid("invalid_request", [Flaw.at(("input",), remedy)])
    return ()


def _given(parent: str, events: Sequence[Event], new: NewFork) -> Precedent:
    event = events[new.at - 1]
    if not isinstance(event.data, e.ToolRequested | e.ToolOutcome):
        remedy = f"Event {new.at} is a {event.data.TYPE}. Fork at a call's request or outcome."
        raise invalid("invalid_request", [Flaw.at(("tool_result",), remedy)])
    effect = event.data.effect
    asked = [it.data.arguments for it in events if isinstance(it.data, e.ToolRequested) and it.data.effect == effect]
    about = {"run": parent, "effect": effect, "key": effect, "step": event.step, "tool": event.data.tool}
    given = {"outcome": "given", "result": new.tool_result, "excerpt": excerpt_of(new.tool_result)}
    return Precedent(**about, **given, arguments=tuple(asked), sent=True)


@dataclass
class _Write:
    about: dict[str, Json]
    arguments: list[Json] = field(default_factory=list)
    requests: list[int] = field(default_factory=list)
    """Those that may have reached the tool."""
    outcome: Event | None = None


def _writes_after(parent: str, events: Sequence[Event], kept: int, at: int) -> list[Precedent]:
    """Those that had no outcome yet, and those that the parent itself was still keeping from being repeated."""
    run, handed_down = Run(parent), []
    writes: dict[str, _Write] = {}
    """By idempotency key, so that of a step's attempts the last one counts."""
    keys: dict[str, str] = {}
    for event in events:
        evolve(run, event)
        data = event.data
        if isinstance(data, e.ToolRequested) and (call := run.requests[event.seq][1]) and call.kind != "read":
            about = {"run": parent, "effect": call.effect, "key": call.key, "step": event.step, "tool": call.tool}
            write = writes.setdefault(keys.setdefault(call.effect, call.key), _Write(about))
            write.arguments += [] if data.arguments in write.arguments else [data.arguments]
            if not data.check_only:
                write.requests, write.outcome = [*write.requests, event.seq], None
        elif isinstance(data, e.ReviewOpened | e.ToolOutcome) and data.effect in keys:
            _answered(writes[keys[data.effect]], event, data)
        if event.seq == kept:
            bound = [(step, it.precedent) for step in run.open_steps() for it in step.calls if it.status != "done"]
            handed_down = [*(it for step, it in bound if it and it.step == step.path), *run.precedents]
    later = (it for it in writes.values() if it.requests and (it.outcome is None or it.outcome.seq > kept))
    return [*(_precedent(write, at) for write in later), *handed_down]


def _answered(write: _Write, event: Event, data: e.ReviewOpened | e.ToolOutcome) -> None:
    if isinstance(data, e.ReviewOpened):
        ran = data.kind != "tool_approval"
    else:
        code = data.error.code if isinstance(data, e.ToolFailed) else None
        turned_away = bool(data.stages) and all(stage["stage"] != "execute" for stage in data.stages)
        ran = code in (None, "unknown_outcome") or not (code == CANCELLED or turned_away)
        write.outcome = event
    if not ran and data.request_seq in write.requests:
        write.requests.remove(data.request_seq)


def _precedent(write: _Write, at: int) -> Precedent:
    how: dict[str, Json] = {"outcome": "unknown"}
    match write.outcome and write.outcome.data:
        case e.ToolCompleted(result=result, excerpt=excerpt):
            how = {"outcome": "completed", "result": result, "excerpt": excerpt}
        case e.ToolFailed(error=error) if error.code not in ("unknown_outcome", CANCELLED):
            how = {"outcome": "failed", "error": error}
    return Precedent(**write.about, arguments=tuple(write.arguments), sent=write.requests[0] <= at, **how)
