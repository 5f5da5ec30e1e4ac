"""Random definitions, and a model whose answer depends only on the seed and the conversation."""

import json
import random

from roundel_contracts.budgets import Budget
from roundel_contracts.conversation import AssistantMessage, ToolCall
from roundel_core.strategies.team import JUDGE
from tests.core.story import OWN_TOOLS, TOOLS, models, pinned
from tests.simulation.casts import PARTS, casts

WINDOW = 1500
_USUAL = {"context_window": WINDOW, "max_output_tokens": 100, "price": {"input": 10, "output": 40}}
MODELS = models(default={**_USUAL, "fallback": ["spare"], "retries": {"times": 1}}, spare=_USUAL)
BREAKPOINTS = [True, ["before_task"], {"before_task": "every"}, ["after_result"], {"after_result": "final"}]
_CALLS = [*({"tool": name} for name in TOOLS if "." not in name), {"plugin": "notes", "action": "file"}]
_MEMORY = [*[False] * 6, True, {"required": False}, {"pattern": "multi_query"}]
_ARGUMENTS = {
    "task": {"agent": "helper", "prompt": "Help."},
    "todo": {"items": [{"text": "Pay"}]},
    "ask_human": {"question": "Which?"},
}


SPEAKERS = [{"name": name} for name in PARTS if name != JUDGE.name]


def random_start(chance):
    def budget(odds):
        measure, amounts = chance.choice([("usd", [0.1, 0.3]), ("tokens", [8000]), ("steps", [3, 9]), ("seconds", [9])])
        limits = {measure: chance.choice(amounts), "on_limit": chance.choice(["fail", "ask"])}
        return limits if chance.random() < odds else None

    def options():
        return {
            "retries": chance.choice([None, None, 1, 2]),
            "timeout_seconds": chance.choice([None, None, None, 5, 30]),
            "on_error": chance.choice([None, "continue"]),
            "budget": budget(0.1),
            "breakpoints": chance.choice([None] * 12 + BREAKPOINTS),
        }

    def team(depth):
        members = [member(depth) for _ in range(chance.randint(1, 4))]
        return {"strategy": chance.choice(["sequential", "parallel"]), "members": members}

    def member(depth):
        kinds = [*[{"agent": "agent"}] * 2, {"review": "Well?"}, *(each | {"args": {"n": 0}} for each in _CALLS)]
        return (team(depth - 1) if depth and chance.random() < 0.3 else chance.choice(kinds)) | options()

    documents = [{"name": "agent", "tools": "*", **options()}, {"name": "helper", "tools": "look, pay", **options()}]
    documents[0]["memory"] = chance.choice(_MEMORY)
    if chance.random() < 0.3:
        inner = member(1) | (
            {"gates": [{"metric": "confidence", "min": chance.choice([0, 1])}]} if chance.random() < 0.2 else {}
        )
        teams = casts(inner)
        arrangement = teams[
            chance.choice([*(name for name in teams if name != "tool_enhanced"), "pipeline", "pipeline"])
        ]
        documents = [arrangement | options(), *documents, *SPEAKERS]
    elif chance.random() < 0.65:
        documents.insert(0, {"name": "team", **team(2), **options()})
    start = pinned(documents)
    return start.model_copy(update={"budget": (limits := budget(0.3)) and Budget(**limits)})


def model_reply(seed, step, name, prompt):
    turn = sum(getattr(message, "replies", message.role == "assistant") for message in prompt.messages)
    chance = random.Random(f"{seed} {step} {turn}")
    if prompt.purpose == "summary":
        return AssistantMessage(text=chance.choice(["No.", *[json.dumps({"progress": "Some.", "topics": ["a"]})] * 3]))
    if prompt.purpose == "rewrite":
        return AssistantMessage(text="One\nTwo")
    if part := PARTS.get(name):
        said = part("\n".join(each.text for each in prompt.messages)) if callable(part) else part
        return AssistantMessage(text=said if isinstance(said, str) else json.dumps(said))
    if turn > 3 or chance.random() < 0.2:
        return AssistantMessage(text="Done.\nConfidence: 0.1")
    names = chance.choices([*TOOLS, *OWN_TOOLS, "no-such-tool"], k=chance.randint(1, 4))
    names = ["pay"] * 7 if chance.random() < 0.03 else names
    calls = [
        ToolCall(id=f"{turn}-{n}", name=name, arguments=_ARGUMENTS.get(name, {"n": n})) for n, name in enumerate(names)
    ]
    return AssistantMessage(tool_calls=tuple(calls))
