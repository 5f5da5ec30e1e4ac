"""The models and the people. Neither is careful: models pay whenever they can, and people decide by chance."""

import json
import random
import re

from roundel_contracts.conversation import AssistantMessage, ToolCall
from roundel_contracts.reviews import Ballot
from tests.simulation.gate import shop

PEOPLE = ("ada", "bea", "cy", "grace", "lin")
REQUESTERS = PEOPLE[:3]
MOST_SEND_BACKS = 3

_TOKEN = re.compile(r"\bv\d+\b")


class Models:
    def __init__(self, seed, project, chance, new_token):
        self.seed, self.project, self.chance, self.new_token = seed, project, chance, new_token
        self.agents = {each["name"]: each for each in project.all_documents}

    def reply(self, name, path, turn):
        """An agent mostly makes the same calls in the same turn, in whichever step or run it is asked."""
        if name not in self.agents:
            return AssistantMessage(text=json.dumps({"holds": self.chance.random() < 0.45}))
        habit = random.Random(f"{self.seed} {name} {turn}") if self.chance.random() < 0.8 else self.chance
        if habit.random() < (0.85, 0.35, 0.2, 0)[min(turn, 3)]:
            calls = [self._call(self.agents[name], habit, f"c{nth}") for nth in range(habit.choice([1, 1, 1, 2, 3]))]
            return AssistantMessage(tool_calls=tuple(calls))
        if (answers := self.project.answers[name]) and not path.endswith("-synthesis"):
            return AssistantMessage(text=self.chance.choice(answers))
        return AssistantMessage(text=self.new_token() + self.chance.choice(["", "", "", "\nConfidence: 0.9"]))

    def _call(self, agent, habit, id):
        tool, who = habit.choice(agent["tools"]), habit.choice(["ann", "ann", "bob"])
        arguments = {"agent": agent["agents"][0], "prompt": "Pay."} if tool == "task" else shop.spelt(self.chance, who)
        return ToolCall(id=id, name=tool, arguments=arguments)


class People:
    def __init__(self, project, chance, new_token):
        self.chance, self.new_token, self.send_backs = chance, new_token, 0
        self.weights = {"approve": 6, "reject": 2, "modify": 4, "retry": 2.5, "abort": 0.15}
        favourite = {"edits": "modify", **dict.fromkeys(("on_error", "refusals", "doubts"), "reject")}.get(
            project.habit
        )
        self.weights[favourite or chance.choice(["approve", "reject", "modify", "retry"])] *= 4

    def ballot(self, review):
        """A vote on the review as it stands. The review service may refuse it."""
        options = [each for each in review.options if each != "retry" or self.send_backs < MOST_SEND_BACKS]
        decision = self.chance.choices(options, [self.weights[each] for each in options])[0]
        self.send_backs += decision == "retry"
        grants = (review.kind, decision) == ("tool_approval", "approve") and self.chance.random() < 0.3
        return Ballot(
            decision=decision,
            digest=review.digest,
            value=self._edit(review) if decision == "modify" else None,
            remember=self.chance.choice(["run", "workspace"]) if grants else None,
        )

    def _edit(self, review):
        if review.kind in ("unknown_outcome", "on_failure"):
            return "by hand"
        shown = next(review.context[key] for key in ("arguments", "input", "output") if key in review.context)
        if shop.validated(shown):
            return shop.validated(shown) | {"who": self.chance.choice(["ann", "bob", self.new_token()])}
        text = json.dumps(shown)
        if tokens := _TOKEN.findall(text):
            return json.loads(re.sub(rf"\b{self.chance.choice(tokens)}\b", self.new_token(), text))
        return json.loads(re.sub('(?i)"ann"', '"bob"', text)) if isinstance(shown, list | dict) else "by hand"
