"""A project with the same workflows for each framework, and the fake model that its agents talk to."""

import json
import threading
from collections import defaultdict
from pathlib import Path

from tests.support.fake_models import Refuses, Says

FRAMEWORKS = ("pydantic_ai", "openai_agents")
GATES = defaultdict(threading.Event)
PERMISSIONS = {
    "tools": {"shred": "deny"} | dict.fromkeys(("repay", "wire", "credit", "remember_order", "transfer"), "allow"),
    "rules": [{"tool": "*", "when": {"arguments.cents": {"$gt": 1000}}, "action": "ask"}],
}


def files_of(framework):
    places = {"tools/bank.py": "bank", "server.py": "server", "workflows/desk.py": framework}
    return {place: Path(__file__).with_name(f"{name}.txt").read_text() for place, name in places.items()}


def task(*turns):
    """A prompt that scripts the model. A turn is a list of calls, a gate to wait at, or a status to refuse with."""
    return json.dumps(turns)


def use(tool, order, cents=None):
    return [tool, {"order": order} | ({} if cents is None else {"cents": cents})]


def answer(request):
    """Follows the script, and then says what the tools gave."""
    turns = json.loads(request.messages[0].text)[request.replies :]
    if turns and isinstance(turns[0], list):
        return Says(calls=[tuple(each) for each in turns[0]])
    if turns and isinstance(turns[0], int):
        return Refuses(turns[0])

    def text():
        yield "Done: "
        if turns:
            GATES[turns[0]].wait(120)
        yield " | ".join(turn.text for turn in request.messages if turn.role == "tool")

    return Says(text())
