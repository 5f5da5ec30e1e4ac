"""Random definitions, and a model whose answer depends only on the seed and the conversation."""

import random

from roundel_contracts.conversation import AssistantMessage, ToolCall
from roundel_contracts.definitions import model_of
from roundel_core.run.pinning import pin
from tests.core.story import TOOLS


def random_start(chance):
    def options():
        return {
            "retries": chance.choice([None, None, 1, 2]),
            "timeout_seconds": chance.choice([None, None, None, 5, 30]),
            "on_error": chance.choice([None, "continue"]),
        }

    def team(depth):
        members = [member(depth) for _ in range(chance.randint(1, 4))]
        return {"strategy": chance.choice(["sequential", "parallel"]), "members": members}

    def member(depth):
        kinds = [{"agent": "agent"}, {"review": "Well?"}, *({"tool": tool, "args": {"n": 0}} for tool in TOOLS)]
        return (team(depth - 1) if depth and chance.random() < 0.3 else chance.choice(kinds)) | options()

    documents = [{"name": "agent", "tools": "*", **options()}]
    if chance.random() < 0.75:
        documents.insert(0, {"name": "team", **team(2), **options()})
    return pin([model_of(each).model_validate(each) for each in documents], TOOLS, {})


def model_reply(seed, step, prompt):
    chance = random.Random(f"{seed} {step} {len(prompt.messages)}")
    if len(prompt.messages) > 8 or chance.random() < 0.2:
        return AssistantMessage(text="Done.")
    names = chance.choices([*TOOLS, "no-such-tool"], k=chance.randint(1, 4))
    calls = [ToolCall(id=f"{len(prompt.messages)}-{n}", name=name, arguments={"n": n}) for n, name in enumerate(names)]
    return AssistantMessage(tool_calls=tuple(calls))
