"""Plays a team to its end: every agent says what a function makes of its prompt, and every tool returns its `n`."""

import json

from roundel_contracts.base import Failure
from roundel_contracts.conversation import AssistantMessage, Usage
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryCompleted
from roundel_contracts.tool_calls import Allowed, Errored, Returned
from roundel_core.effects import activation
from roundel_core.effects.model import prompt
from roundel_core.kernel import inputs
from roundel_core.kernel.run import RunState
from roundel_core.run import evolve
from roundel_core.strategies.custom import evaluate
from roundel_core.strategies.team import JUDGE
from tests.core.story import Story, agent, answer_of, open_effects, stored

FAILS = Failure(code="model_request", message="It broke.")


class Troupe(Story):
    """A part is what an agent says; a list of that for each time that it is asked; or a function of the text."""

    def __init__(self, *documents, parts=(), strategy=None, **more):
        self.parts, self.heard, self.times, self.strategy = dict(parts), {}, {}, strategy
        self.executed = []
        names = self.parts.keys() - {each["name"] for each in documents} - {JUDGE.name}
        super().__init__(
            *documents, *(agent(name, tools=[], description=f"The {name}") for name in sorted(names)), **more
        )

    def play(self, crashing=False, until=None):
        while not self.run.ended and not (until and until(self)) and (input := self._next()):
            self.when(input)
            if crashing:
                self.crash()
        return self

    def crash(self):
        self.run = RunState(self.run.id)
        for event in self.log:
            evolve(self.run, stored(event))

    @property
    def started(self):
        return [step.path.partition("/")[2] for step in self.view.steps[1:]]

    def _next(self):
        for seq, (_, step, _) in open_effects(self.run, "activation").items():
            return inputs.Answered(seq, evaluate(self.strategy, activation.work_for(self.run, step, self.around)[2]))
        for seq in open_effects(self.run, "lookup"):
            return answer_of(MemoryCompleted(request_seq=seq, passages=()))
        for seq, (_, step, call) in open_effects(self.run, "model", "tool").items():
            if call is None:
                return answer_of(self._answer(seq, step))
            if call.check_only:
                return inputs.Answered(seq, Allowed())
            failing = Errored(error=Failure(code="tool_error", message="It broke.", retryable=True))
            self.executed.append((call.tool, call.arguments))
            return inputs.Answered(
                seq, failing if call.arguments.get("fail") else Returned(result=call.arguments.get("n"))
            )
        return None

    def _answer(self, seq, step):
        text = self.heard[step.path.partition("/")[2]] = "\n".join(each.text for each in prompt(step).messages)
        part, nth = self.parts[step.name], self.times.get(step.name, 0)
        self.times[step.name] = nth + 1
        said = part(text) if callable(part) else part[min(nth, len(part) - 1)] if isinstance(part, list) else part
        if said is FAILS or step.interrupt:
            return e.ModelFailed(request_seq=seq, model="default", error=FAILS)
        message = AssistantMessage(text=said if isinstance(said, str) else json.dumps(said))
        return e.ModelCompleted(request_seq=seq, model="default", message=message, usage=Usage(cached_tokens=7))


def agents(*names):
    return [{"agent": name} for name in names]


def arranged(strategy, *members, **keys):
    return {"name": "team", "strategy": strategy, "members": members, **keys}


def play(*documents, **more):
    return Troupe(*documents, **more).play()
