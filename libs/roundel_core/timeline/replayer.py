"""Replays a recorded run's inputs, in the same order and at the same times, against other definitions or code."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

from roundel_contracts.activations import WorkflowDecision, WorkflowHistory
from roundel_contracts.base import Instant
from roundel_contracts.conversation import Prompt
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed, MemoryOutcome
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.models import BreakerState, Health, ModelCard, ModelConfig
from roundel_contracts.problems import Refused
from roundel_contracts.reviews import Verdict
from roundel_contracts.tool_calls import Allowed, Answer, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_contracts.views import NewMessage
from roundel_core.agent.conversation import History
from roundel_core.effects import activation
from roundel_core.effects.model import prompt
from roundel_core.kernel import inputs
from roundel_core.kernel.inputs import DecisionContext, WorkflowAnswer
from roundel_core.kernel.ledger import NO_RELATIVES, Relatives, result_hash
from roundel_core.kernel.run import CANCELLED, RunState, Step
from roundel_core.kernel.workflow_state import WorkflowState
from roundel_core.run import advance, evolve
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.team import StrategyDecision
from roundel_core.timeline.comparison import NewPrompts, Observation, Recording, alike, difference
from roundel_core.timeline.differences import Difference, Subject


@dataclass(frozen=True)
class WorkflowReplay:
    activate: Callable[[WorkflowHistory, WorkflowState], WorkflowDecision]
    """Runs the code on a whole history. It also gets the history's state, which is a new object in each attempt."""
    today: Mapping[str, Agent | Team]
    """Today's definitions, which replace the stored ones that the workflow pinned as it ran."""

    def answer(
        self, run: RunState, commit: Sequence[Event], step: Step, code: WorkflowState
    ) -> WorkflowAnswer | Difference:
        """Answer an activation with today's code, rebuilt from the top. A `ctx.step` gets its recorded result."""
        said, then = commit[0].data, commit[1].data if commit[1:] else None
        assert isinstance(said, e.StrategyAnswered)
        if not said.heeded:
            return WorkflowAnswer(
                WorkflowDecision(**{key: getattr(then, key, None) for key in ("mistake", "output", "error")})
            )
        history = activation.history_of(code, slice(0, None), slice(0, code.requested), whole=True)
        update = {"seen": code.requested, "patches": (*code.patches, *said.patches)}
        decision = self.activate(history.model_copy(update=update), code)
        pins = then if isinstance(then, e.RunPinned) else e.RunPinned()
        known = {*run.start.tools, *run.start.definitions, *pins.tools, *pins.definitions}
        new = [it.asked for it in decision.commands if it.needs_a_pin and it.name not in known]
        if decision.mistake or new:
            after = decision.mistake.cause.message if decision.mistake else f"{new[0].what}, at {new[0].where}"
            briefs = (it.data.brief for it in commit if isinstance(it.data, e.StepStarted))
            before = "\n".join(each.asked.what for each in briefs if each and each.asked) or None
            return Difference(
                what="decision", step=step.path, seq=commit[0].seq, other_seq=None, before=before, after=after
            )
        changed = {name: self.today[name] for name in pins.versions if name in self.today}
        return WorkflowAnswer(
            decision, pins.model_copy(update={"definitions": pins.definitions | changed}) if pins is then else None
        )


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
    """A model whose health and breaker are, at each moment, what the recording implies."""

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
    """Whether two steps failed with the same code at the same place. An upgrade may reword the message."""
    if not (isinstance(one, e.StepFailed) and isinstance(other, e.StepFailed)):
        return False
    return (one.error.code, one.error.step, one.output) == (other.error.code, other.error.step, other.output)


class _Differs(Exception):
    def __init__(self, found: Difference) -> None:
        self.difference = found


class Replayer:
    """Replays one run. With `ask`, a real model answers and prompts are not compared. `evaluate` runs strategies."""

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
        self._then, self._now = (RunState(recording.run, history=recording.history) for _ in range(2))
        self._prompts = NewPrompts(), NewPrompts()
        self._expected: dict[str, deque[Observation]] = defaultdict(deque)
        self._unexpected: dict[str, deque[Observation]] = defaultdict(deque)
        self._seqs: dict[int, int] = {}
        """The `seq` of each new request, by that of the recorded one."""

    def first_difference(self) -> Difference | None:
        with suppress(_Differs):
            if self._ask is None and self._gives_the_same_log():
                return None
        self._now = RunState(self._then.id, history=self._then.history)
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
        """Check the usual case quickly: equal events give equal prompts, so none need be built."""
        for time, group in groupby(self._events, _TIME):
            recorded = list(group)
            if type(recorded[0].data) is e.StrategyAnswered:
                input = self._evaluated(recorded)
            else:
                input = recorded_input(recorded, self._start, self._then.history)
            self._restore_context(recorded)
            try:
                new = advance(self._now, input, time, self._context)
            except Refused:
                return False
            if len(new) != len(recorded) or not all(map(_equal, new, recorded)):
                return False
        return True

    def _commit(self, events: list[Event], time: Instant) -> None:
        input = recorded_input(events, self._start, self._then.history)
        for event in events:
            evolve(self._then, event)
        for observation in self._observations(events, self._then, self._prompts[0]):
            self._expected[observation.event.step].append(observation)
        self._restore_context(events)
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
        """Readdress a recorded answer to the new request. If there is none, even after a wait, the runs differ."""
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

    def _restore_context(self, events: Sequence[Event]) -> None:
        """Set the models' health and the lineage's calls to what a recorded commit implies."""
        cited = [it.data.earlier for it in events if isinstance(it.data, e.ToolRequested) and it.data.earlier]
        if isinstance(first := events[0].data, e.ReviewOpened) and "earlier" in first.context:
            calls = (it.call for it in self._now.effects.values() if it.call and it.call.effect == first.effect)
            cited += [call.earlier for call in calls if call.earlier]
        last = events[-1].data
        endings = (
            {result_hash(self._start, last): last.adopted} if isinstance(last, e.RunEnded) and last.adopted else {}
        )
        undone = any(isinstance(it.data, e.ToolFailed) and it.data.error.code == "write_compensated" for it in events)
        briefs = (it.data.brief for it in events if isinstance(it.data, e.StepStarted))
        shared = [brief.compensates for brief in briefs if brief and brief.asks_first]
        if cited or endings or undone or shared or self._now.relatives is not NO_RELATIVES:
            self._now.relatives = Relatives((each for each in cited if each.run != self._now.id), (), endings, shared)
            self._now.relatives.undone = set(self._now.ledger.writes if undone else ())
        self._asked[:] = [event.data for event in events if type(event.data) is e.ModelRequested]

    @staticmethod
    def _observations(events: Sequence[Event], run: RunState, prompts: NewPrompts) -> Iterator[Observation]:
        for event in events:
            if what := _COMPARED.get(event.data.TYPE):
                yield Observation(what, event, prompts.of(run, event.step) if what == "prompt" else None)


_BY_TIME = ("timeout", "budget_exceeded", "too_many_events", "too_many_members")


def recorded_input(commit: Sequence[Event], start: e.RunStarted, history: History) -> inputs.Input:
    """Recover the input behind a commit from its first events. A run's first input gets `start` as its event."""
    first, second = commit[0], commit[1].data if len(commit) > 1 else None
    match data := first.data:
        case e.ModelFailed() if isinstance(second, e.RunPaused):
            return inputs.Answered(data.request_seq, inputs.WorkflowAnswer(WorkflowDecision(mistake=second.mistake)))
        case e.ModelCompleted() | e.ModelFailed():
            return inputs.Answered(data.request_seq, data)
        case e.ToolEvent() | e.ReviewOpened() if seq := getattr(data, "request_seq", None):
            return inputs.Answered(seq, _recorded_answer(data))
        case e.ReviewWithdrawn() if isinstance(second, e.ToolOutcome) and second.request_seq:
            return inputs.Answered(second.request_seq, _recorded_answer(second))
        case MemoryCompleted() | MemoryFailed() | SignalReceived():
            return inputs.Answered(data.request_seq, data)
        case e.RunStarted() if isinstance(second, RunForked):
            then = (it.data for it in commit[2:] if isinstance(it.data, e.RunRestored | e.MessageReceived))
            return inputs.Fork(start, second, commit[1].actor, first.actor, tuple(then))
        case e.RunStarted():
            return inputs.Start(start, first.actor, history if second else None)
        case e.StepStarted(attempt=1) if "/" not in first.step:
            return inputs.Begin()
        case e.RunQueued() | e.RunAdmitted():
            return inputs.Begin() if isinstance(data, e.RunQueued) else inputs.Admit()
        case e.ReviewDecided():
            return inputs.Answered(data.id, Verdict(**dict(data)))
        case e.MessageReceived():
            message = NewMessage(**data.model_dump(exclude={"id"}), step=first.step or None)
            return inputs.Steer(data.id, message, first.actor)
        case e.MessageWithdrawn():
            return inputs.Withdraw(data.id, first.actor)
        case e.RunPaused() | e.RunResumed():
            return inputs.Pause(first.actor, isinstance(data, e.RunPaused))
        case e.RunRestored():
            return inputs.NoteRestore()
        case e.StepInterrupted(cause=cause) if cause.code not in _BY_TIME:
            return inputs.Cancel(first.actor) if cause.code == CANCELLED else inputs.Halt(cause)
        case e.RunCancelled() | e.MessageRefused():
            return inputs.Cancel(commit[-1].actor)
        case _:
            return inputs.Wake()


def _recorded_answer(data: e.ToolEvent | e.ReviewOpened) -> Answer:
    match data:
        case e.ToolOutcome(adopted=str()):
            return Allowed()
        case e.ToolCompleted():
            return Returned(result=data.result, excerpt=data.excerpt, stages=data.stages)
        case e.ToolFailed():
            return Errored(error=data.error, stages=data.stages)
        case e.ToolHeld():
            return Allowed(identity=data.identity, spellings=data.spellings)
        case e.ReviewOpened(kind="tool_approval" | "repeat"):
            asked = {key: value for key, value in data.context.items() if key in NeedsApproval.model_fields}
            return NeedsApproval(**asked, policy=data.policy, rules=data.rules, stages=data.stages)
        case e.ReviewOpened():
            reason = data.message.partition("? ")[2].rpartition(" Approve if")[0]
            return OutcomeUnknown(reason=reason, policy=data.policy, stages=data.stages)
        case _:
            return Allowed(stages=getattr(data, "stages", ()))
