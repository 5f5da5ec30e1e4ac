"""Runs other definitions against all that came to a recorded run from outside, in the same order and time."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

from roundel_contracts.base import Instant
from roundel_contracts.conversation import Prompt
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryOutcome
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.models import BreakerState, Health, ModelCard, ModelConfig
from roundel_contracts.problems import Refused
from roundel_core.effects import activation
from roundel_core.effects.model import prompt
from roundel_core.kernel import inputs
from roundel_core.kernel.context import DecisionContext
from roundel_core.kernel.ledger import NO_RELATIVES, Relatives, ending_of
from roundel_core.kernel.run import Run
from roundel_core.run import advance, evolve
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.team import StrategyDecision
from roundel_core.timeline.comparison import Recording
from roundel_core.timeline.differences import Difference, Subject
from roundel_core.timeline.observations import Observation, Prompts, alike, difference
from roundel_core.timeline.recorded_inputs import input_behind
from roundel_core.timeline.workflow_replay import WorkflowReplay

Evaluate = Callable[[str, int, Activation], StrategyDecision]
AskModel = Callable[[Prompt, int], e.ModelCompleted]

_TIME = attrgetter("time")
_COMPARED: dict[str, Subject] = {
    "model.requested": "prompt",
    "memory.requested": "look-up",
    **dict.fromkeys(("timer.started", "signal.awaited"), "wait"),
    **dict.fromkeys(("tool.requested", "plugin.requested"), "call"),
    **dict.fromkeys(("review.requested", "review.queued"), "review"),
    **dict.fromkeys(("step.succeeded", "step.failed", "step.skipped", "step.cancelled"), "result"),
}


@dataclass(eq=False)
class RecordedModel:
    """It is as well, at each moment, as the recording shows it to have been."""

    card: ModelCard
    config: ModelConfig
    asked: Sequence[e.ModelRequested] = ()
    """The requests of the commit that is being replayed."""

    @property
    def health(self) -> Health:
        was_passed_over = self.asked and all(self.card.name not in (it.model, it.instead_of) for it in self.asked)
        return "degraded" if was_passed_over else "healthy"

    @property
    def breaker(self) -> BreakerState:
        for request in self.asked:
            if request.instead_of:
                return "closed" if any(self.card.name == it.model for it in self.asked) else "open"
        return "closed"


def _equal(one: Event, other: Event) -> bool:
    a, b = one.data, other.data
    return one.step == other.step and (a is b or (type(a) is type(b) and a.__dict__ == b.__dict__))


def _fail_alike(one: Payload, other: Payload) -> bool:
    """In the same place and way, whatever the words, which an upgrade may improve."""
    if not (isinstance(one, e.StepFailed) and isinstance(other, e.StepFailed)):
        return False
    return (one.error.code, one.error.step, one.output) == (other.error.code, other.error.step, other.output)


class _Differs(Exception):
    def __init__(self, found: Difference) -> None:
        self.difference = found


class Rerun:
    """With `ask`, a real model answers, and prompts are not compared. `evaluate` runs the operator's strategies."""

    def __init__(
        self,
        recording: Recording,
        start: e.RunStarted,
        models: Mapping[str, RecordedModel],
        context: DecisionContext,
        evaluate: Evaluate,
        ask: AskModel | None = None,
        workflows: WorkflowReplay | None = None,
    ) -> None:
        self._workflows = workflows
        self._events, self._start = recording.events, start
        self._asked: list[e.ModelRequested] = []
        models = {name: RecordedModel(each.card, each.config, self._asked) for name, each in models.items()}
        self._context, self._evaluate, self._ask = replace(context, models=models), evaluate, ask
        self._then, self._now = (Run(recording.run, history=recording.history) for _ in range(2))
        self._prompts = Prompts(), Prompts()
        self._expected: dict[str, deque[Observation]] = defaultdict(deque)
        self._unexpected: dict[str, deque[Observation]] = defaultdict(deque)
        self._seqs: dict[int, int] = {}
        """Of each recorded request, that of the new one."""

    def first_difference(self) -> Difference | None:
        with suppress(_Differs):
            if self._ask is None and self._gives_the_same_log():
                return None
        self._now = Run(self._then.id, history=self._then.history)
        try:
            for time, group in groupby(self._events, _TIME):
                self._commit(list(group), time)
            if due := self._now.wake_at if self._then.ended else None:
                self._give(inputs.Wake(), due)
            for observations in (self._expected, self._unexpected):
                if left := [queue[0] for queue in observations.values() if queue]:
                    first = min(left, key=lambda observation: observation.event.seq)
                    raise _Differs(
                        difference(first, None) if observations is self._expected else difference(None, first)
                    )
        except _Differs as differs:
            return differs.difference
        return None

    def _gives_the_same_log(self) -> bool:
        """The usual case, which is quicker to tell: equal events make equal prompts, so none need be built."""
        for time, group in groupby(self._events, _TIME):
            recorded = list(group)
            if type(recorded[0].data) is e.StrategyAnswered:
                input = self._evaluated(recorded)
            else:
                input = input_behind(recorded, self._start, self._then.history)
            self._mimic_the_outside(recorded)
            try:
                new = advance(self._now, input, time, self._context)
            except Refused:
                return False
            if len(new) != len(recorded) or not all(map(_equal, new, recorded)):
                return False
        return True

    def _commit(self, events: list[Event], time: Instant) -> None:
        input = input_behind(events, self._start, self._then.history)
        for event in events:
            evolve(self._then, event)
        for observation in self._observations(events, self._then, self._prompts[0]):
            self._expected[observation.event.step].append(observation)
        self._mimic_the_outside(events)
        if isinstance(events[0].data, e.StrategyAnswered):
            input = self._evaluated(events)
        elif isinstance(input, inputs.Answered) and isinstance(input.id, int):
            input = self._addressed(input, input.id, time)
        self._give(input, time)
        # What is asked for sooner than it was no longer waits for something, such as a review.
        for early in (it for queue in self._unexpected.values() for it in queue if it.what != "result"):
            raise _Differs(difference(None, early))

    def _give(self, input: inputs.Input, time: Instant) -> None:
        try:
            new = advance(self._now, input, time, self._context)
        except Refused:  # A message that nothing is left to read. What it should have led to is missed.
            return
        for observation in self._observations(new, self._now, self._prompts[1]):
            self._unexpected[observation.event.step].append(observation)
        for step in list(self._unexpected):
            ours, theirs = self._unexpected[step], self._expected[step]
            while ours and theirs:
                before, after = theirs.popleft(), ours.popleft()
                unheeded = self._ask and before.what == after.what == "prompt"
                if not (unheeded or alike(before, after) or _fail_alike(before.event.data, after.event.data)):
                    raise _Differs(difference(before, after))
                self._seqs[before.event.seq] = after.event.seq
            if not ours:
                del self._unexpected[step]

    def _addressed(self, input: inputs.Answered, seq: int, time: Instant) -> inputs.Input:
        """An answer, for the new request. If there is none, not even after a wait, the runs have parted."""
        if seq not in self._seqs and (due := self._now.wake_at):
            self._give(inputs.Wake(), max(due, time))
        if seq not in self._seqs:
            missed = min((queue[0] for queue in self._expected.values() if queue), key=lambda it: it.event.seq)
            raise _Differs(difference(missed, next((queue[0] for queue in self._unexpected.values()), None)))
        new, answer = self._seqs[seq], input.answer
        if isinstance(answer, e.ModelCompleted) and self._ask and (it := self._now.effects.get(new)) and it.step.agent:
            answer = self._ask(prompt(it.step), new)
        elif isinstance(answer, e.ModelOutcome | MemoryOutcome | SignalReceived) and new != seq:
            answer = answer.model_copy(update={"request_seq": new})
        return inputs.Answered(new, answer)

    def _evaluated(self, commit: Sequence[Event]) -> inputs.Input:
        step = self._now.steps.get(commit[0].step)
        for seq, kind in step.effects.items() if step else ():
            if step and kind == "activation" and self._workflows and (found := activation.code_for(self._now, step)):
                if isinstance(answer := self._workflows.answer(self._now, commit, *found[:2]), Difference):
                    raise _Differs(answer)
                return inputs.Answered(seq, answer)
            if step and kind == "activation":
                return inputs.Answered(seq, self._evaluate(*activation.work_for(self._now, step, self._context)))
        return inputs.Wake()

    def _mimic_the_outside(self, events: Sequence[Event]) -> None:
        """Models are as well as the commit shows, and other runs of the lineage have done what it cites."""
        cited = [it.data.earlier for it in events if isinstance(it.data, e.ToolRequested) and it.data.earlier]
        if isinstance(first := events[0].data, e.ReviewOpened) and "earlier" in first.context:
            calls = (it.call for it in self._now.effects.values() if it.call and it.call.effect == first.effect)
            cited += [call.earlier for call in calls if call.earlier]
        last = events[-1].data
        endings = {ending_of(self._start, last): last.adopted} if isinstance(last, e.RunEnded) and last.adopted else {}
        undone = any(isinstance(it.data, e.ToolFailed) and it.data.error.code == "write_compensated" for it in events)
        briefs = (it.data.brief for it in events if isinstance(it.data, e.StepStarted))
        shared = [brief.compensates for brief in briefs if brief and brief.asks_first]
        if cited or endings or undone or shared or self._now.relatives is not NO_RELATIVES:
            self._now.relatives = Relatives((each for each in cited if each.run != self._now.id), (), endings, shared)
            self._now.relatives.undone = set(self._now.ledger.writes if undone else ())
        self._asked[:] = [event.data for event in events if type(event.data) is e.ModelRequested]

    @staticmethod
    def _observations(events: Sequence[Event], run: Run, prompts: Prompts) -> Iterator[Observation]:
        for event in events:
            if what := _COMPARED.get(event.data.TYPE):
                yield Observation(what, event, prompts.of(run, event.step) if what == "prompt" else None)
