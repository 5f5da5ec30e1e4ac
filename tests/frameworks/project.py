"""A project with the same workflows for each framework, and the fake model that its agents talk to."""

import json
import threading
from collections import defaultdict
from pathlib import Path

from tests.support.deployment import QUICK
from tests.support.fake_models import Refuses, Says
from tests.support.waiting import until

FRAMEWORKS = ("pydantic_ai", "openai_agents", "langgraph")
GATES = defaultdict(threading.Event)
PERMISSIONS = {
    "tools": {"shred": "deny"} | dict.fromkeys(("repay", "wire", "credit", "hidden", "transfer"), "allow"),
    "rules": [{"tool": "*", "when": {"arguments.cents": {"$gt": 1000}}, "action": "ask"}],
}


def files_of(framework):
    places = {"tools/bank.py": "bank", "server.py": "server", "workflows/desk.py": framework}
    return {place: Path(__file__).with_name(f"{name}.txt").read_text() for place, name in places.items()}


def options_for(framework, model):
    """The options of a deployment for one framework."""
    configuration = {"models": {"default": model.config(price={"input": 1, "output": 2})}, "permissions": PERMISSIONS}
    environment = QUICK | {"MODEL_URL": model.url, "ROUNDEL_IMPORT_SECONDS": "90"}
    return {"configuration": configuration, "files": files_of(framework), "environment": environment}


def did(roundel):
    return [" ".join(str(it[key]) for key in ("tool", "order", "cents") if it[key]) for it in roundel.ledger()]


def next_review(roundel, run, message=""):
    def found():
        now = roundel.client.runs.get(run.id)
        assert not (now.ended_at or now.paused_for), (now.error, now.paused_for, now.output)
        return next(
            (it for it in roundel.client.reviews.list(run=run.id, status="pending") if message in it.message), None
        )

    return until(found)


def decide(roundel, run, decision, **more):
    roundel.client.reviews.decide(next_review(roundel, run).id, decision, **more)
    return roundel.client.runs.get(run.id).wait(60)


def output(run):
    assert run.status == "succeeded", (run.status, run.error, run.paused_for)
    return run.output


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
