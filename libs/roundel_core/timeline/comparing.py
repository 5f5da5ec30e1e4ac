"""Where two recorded runs part. Steps are compared one by one, so a race between them is no difference."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.outside import MemoryOutcome
from roundel_contracts.problems import unreadable
from roundel_core.agent.conversation import History
from roundel_core.run.evolve import evolve
from roundel_core.run.evolve.forks import lineage
from roundel_core.run.state import Run
from roundel_core.timeline.differences import Difference
from roundel_core.timeline.sights import Prompts, Sight, alike, difference

_ENDS = (e.StepSucceeded, e.StepFailed, e.StepSkipped, e.StepCancelled)


class Recording(NamedTuple):
    run: str
    events: Sequence[Event]
    history: History = History()


@contextmanager
def blaming(*recordings: Recording) -> Iterator[None]:
    """If what fails inside is that one of these cannot be folded, `Refused` names the event."""
    try:
        yield
    except Exception:
        for recording in recordings:
            run = Run(recording.run, history=recording.history)
            for event in recording.events:
                try:
                    evolve(run, event)
                except Exception as error:
                    raise unreadable(recording.run, event.seq) from error
        raise


def first_difference(one: Recording, other: Recording) -> Difference | None:
    with blaming(one, other):
        return _first_difference(one, other)


def _first_difference(one: Recording, other: Recording) -> Difference | None:
    theirs: dict[tuple[str, str], deque[Sight]] = defaultdict(deque)
    order = list(_sights(other))
    for key, sight in order:
        theirs[key].append(sight)
    for key, ours in _sights(one):
        their = theirs[key].popleft() if theirs[key] else None
        if their is None or not alike(ours, their):
            return difference(ours, their)
    return next((difference(None, sight) for key, sight in order if theirs[key] and theirs[key][0] is sight), None)


def _sights(recording: Recording) -> Iterator[tuple[tuple[str, str], Sight]]:
    """Each with its step, from the root down, and its call. A request is seen with its answer, as a fork asks anew."""
    forked = recording.events[1].data if recording.events[1:] else None
    history = History.of(forked.history) if isinstance(forked, RunForked) else recording.history
    run, prompts = Run(recording.run, history=history), Prompts()
    yield ("", ""), Sight("input", recording.events[0])
    for run.id, event in lineage(recording.run, recording.events):
        data, path = event.data, event.step.partition("/")[2]
        if isinstance(data, e.ModelCompleted):
            request = Event(data, event.step, seq=data.request_seq)
            yield (path, ""), Sight("prompt", request, prompts.of(run, event.step))
            yield (path, ""), Sight("reply", event)
        elif isinstance(data, e.ToolOutcome):
            step = run.steps[event.step]
            nth = [call.effect for call in step.calls].index(data.effect)
            yield (path, f"{step.effects}.{nth}"), Sight("result", event)
        elif isinstance(data, MemoryOutcome):
            yield (path, ""), Sight("look-up", event)
        elif isinstance(data, e.ReviewDecided) and data.decision != "approve":
            yield (path, "decisions"), Sight("decision", event)
        elif isinstance(data, e.StepStarted) and data.attempt == 1 and path:
            given = e.RunStarted(target=data.name, input=data.input, definitions={})
            yield (path, ""), Sight("input", Event(given, event.step, seq=event.seq))
        elif isinstance(data, _ENDS):
            yield (path, ""), Sight("result", event)
        evolve(run, event)
