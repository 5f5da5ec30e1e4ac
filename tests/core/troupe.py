"""Plays a team to its end: every agent says what a function makes of its prompt, and every tool returns its `n`."""

import json

from roundel_contracts.base import Failure
from roundel_contracts.conversation import AssistantMessage, Usage
from roundel_contracts.events import run as e
from roundel_contracts.events.outside import MemoryCompleted
from roundel_contracts.tool_calls import Errored, Returned
from roundel_core.agent.asking import prompt
from roundel_core.run import inputs
from roundel_core.run.evolve import evolve
from roundel_core.run.state import Run
from roundel_core.run.teams import board
from roundel_core.strategies.keyed import JUDGE, evaluate
from tests.core.story import Story, agent, stored

FAILS = Failure(code="model_request", message="It broke.")


class Troupe(Story):
    """A part is what an agent says; a list of that for each time that it is asked; or a function of the text."""

    def __init__(self, *documents, parts=(), strategy=None, **more):
        self.parts, self.heard, self.times, self.strategy = dict(parts), {}, {}, strategy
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
        self.run = Run(self.run.id)
        for event in self.log:
            evolve(self.run, stored(event))

    @property
    def started(self):
        return [step.path.partition("/")[2] for step in self.view.steps[1:]]

    def _next(self):
        for seq, step in self.run.evaluations.items():
            return inputs.Evaluated(seq, evaluate(self.strategy, board(self.run, step, self.now, self.around)))
        for seq in self.run.recalls:
            return inputs.Recalled(MemoryCompleted(request_seq=seq, passages=()))
        for seq, (step, call) in self.run.requests.items():
            if call:
                failing = Errored(error=Failure(code="tool_error", message="It broke.", retryable=True))
                return inputs.ToolAnswered(
                    seq, failing if call.arguments.get("fail") else Returned(result=call.arguments.get("n"))
                )
            return inputs.ModelAnswered(self._answer(seq, step))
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
