"""Finds the first difference between two runs. They are compared step by step, so a race is no difference."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from roundel_contracts.conversation import Message, Prompt
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.memory import MemoryOutcome
from roundel_core.agent.conversation import History
from roundel_core.effects.model import durable_prompt, prompt
from roundel_core.error_messages import unreadable
from roundel_core.kernel.run import STEP_ENDINGS, RunState
from roundel_core.run import evolve, with_inherited
from roundel_core.timeline import differences
from roundel_core.timeline.differences import Difference, Subject


@dataclass(slots=True)
class Observation:
    what: Subject
    event: Event
    prompt: Prompt | None = None

    def text(self, *, masked: bool = False) -> str:
        if self.prompt:
            return differences.of_prompt(self.prompt)
        return differences.of_event(self.event.data, masked=masked)


class NewPrompts:
    """Gives each step's prompts with only the messages that are new, so that comparing them all takes linear time."""

    def __init__(self) -> None:
        self._given: dict[str, tuple[list[Message], int]] = {}

    def of(self, run: RunState, path: str) -> Prompt:
        step = run.steps[path]
        if step.model_call:
            return durable_prompt(run, step)
        assert step.agent and step.agent.request
        if step.agent.request.summary_bytes or step.agent.request.rewrites:
            return prompt(step)
        messages = step.agent.conversation.messages
        earlier, count = self._given.get(path, (None, 0))
        self._given[path] = messages, len(messages)
        if earlier is not messages and earlier and messages[:count] != earlier[:count]:
            count = 0
        return prompt(step, after=count)


def alike(one: Observation, other: Observation) -> bool:
    if one.prompt and other.prompt:
        a, b = one.prompt, other.prompt
        if (a.model, a.system, a.tools, a.messages) == (b.model, b.system, b.tools, b.messages):
            return True
    elif one.event.data == other.event.data:
        return True
    return one.what == other.what and one.text() == other.text()


def difference(before: Observation | None, after: Observation | None) -> Difference:
    """Describe how two observations differ. Secrets are masked, with a note if only they differ."""
    some = before or after
    assert some
    texts = [each and each.text(masked=True) for each in (before, after)]
    if texts[0] == texts[1]:
        texts = [f"{texts[0]}", f"{texts[1]}\n(a masked value differs)"]
    if before and after and before.what != after.what:
        texts = [f"(the {before.what})\n{texts[0]}", f"(the {after.what})\n{texts[1]}"]
    return Difference(
        what=some.what,
        step=some.event.step,
        seq=before.event.seq if before else None,
        other_seq=after.event.seq if after else None,
        before=texts[0],
        after=texts[1],
    )


_Observations = Iterator[tuple[tuple[str, str], Observation]]


class Recording(NamedTuple):
    run: str
    events: Sequence[Event]
    history: History = History()
    incomplete: str | None = None
    """Why `history` lacks turns that the run was given. Its prompts then cannot be rebuilt, and are not compared."""


@contextmanager
def report_unreadable(*recordings: Recording) -> Iterator[None]:
    """Turn an error inside the block into a `Refused` that names the event, if a recording cannot be folded."""
    try:
        yield
    except Exception:
        for recording in recordings:
            run = RunState(recording.run, history=recording.history)
            for event in recording.events:
                try:
                    evolve(run, event)
                except Exception as error:
                    raise unreadable(recording.run, event.seq) from error
        raise


def first_difference(one: Recording, other: Recording) -> Difference | None:
    without = "prompt" if one.incomplete or other.incomplete else None
    with report_unreadable(one, other):
        return _first_difference(
            *((it for it in _observations(each) if it[1].what != without) for each in (one, other))
        )


def _first_difference(one: _Observations, other: _Observations) -> Difference | None:
    theirs: dict[tuple[str, str], deque[Observation]] = defaultdict(deque)
    order = list(other)
    for key, observation in order:
        theirs[key].append(observation)
    for key, ours in one:
        their = theirs[key].popleft() if theirs[key] else None
        if their is None or not alike(ours, their):
            return difference(ours, their)
    return next(
        (difference(None, observation) for key, observation in order if theirs[key] and theirs[key][0] is observation),
        None,
    )


def _observations(recording: Recording) -> _Observations:
    """Yield observations keyed by step and call. A request comes with its answer, since a fork requests anew."""
    forked = recording.events[1].data if recording.events[1:] else None
    history = History.of(forked.history) if isinstance(forked, RunForked) and forked.history else recording.history
    run, prompts = RunState(recording.run, history=history), NewPrompts()
    yield ("", ""), Observation("input", recording.events[0])
    for run.id, event in with_inherited(recording.run, recording.events):
        data, path = event.data, event.step.partition("/")[2]
        if isinstance(data, e.ModelCompleted):
            request = Event(data, event.step, seq=data.request_seq)
            yield (path, ""), Observation("prompt", request, prompts.of(run, event.step))
            yield (path, ""), Observation("reply", event)
        elif isinstance(data, e.ToolOutcome):
            step = run.steps[event.step]
            nth = [call.effect for call in step.calls].index(data.effect)
            yield (path, f"{step.calls_made}.{nth}"), Observation("result", event)
        elif isinstance(data, MemoryOutcome):
            yield (path, ""), Observation("look-up", event)
        elif isinstance(data, e.ReviewDecided) and data.decision != "approve":
            yield (path, "decisions"), Observation("decision", event)
        elif isinstance(data, e.StepStarted) and data.attempt == 1 and path:
            given = e.RunStarted(target=data.name, input=data.input, definitions={})
            yield (path, ""), Observation("input", Event(given, event.step, seq=event.seq))
        elif isinstance(data, STEP_ENDINGS):
            yield (path, ""), Observation("result", event)
        evolve(run, event)
