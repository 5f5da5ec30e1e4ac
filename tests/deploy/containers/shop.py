"""A project with a pool, and a run that needs all six services. The first release can serve it too."""

import json
import os
from pathlib import Path

from tests.support.deployment import call, script, team

SECRETS = {"STRIPE_KEY": "sk_$tripe 'a\" #1", "SHOP_KEY": "of-every-tool", "OPENAI_API_KEY": "of-the-models"}
TWICE = {"name": "twice", "model": "forgetful", "tools": ["refund"]}
"""An agent that makes the same refund a second time."""

_BANK = '''
import json
import os
import time
from pathlib import Path

from roundel import ToolContext, tool

FILES = Path("/project/files")


def record(name, ctx):
    entry = {"tool": name, "run": ctx.run_id, "worker": os.environ.get("ROUNDEL_INSTANCE")}
    with (FILES / "ledger.jsonl").open("ab", buffering=0) as ledger:
        ledger.write(json.dumps(entry).encode() + b"\\n")


@tool
def refund(order: str, cents: int, ctx: ToolContext):
    record("refund", ctx)
    time.sleep(0.5)
    return f"refunded {cents} for {order}"


@tool(timeout_seconds=1800)
def send_email(ctx: ToolContext, gate: str = ""):
    """With a gate, it lasts until the test has made that file."""
    record("send_email", ctx)
    time.sleep(0.5)
    while not (FILES / gate).exists():
        time.sleep(0.1)
    return "sent"
'''
_PAYMENTS = '''
import os
from pathlib import Path

from roundel import ToolContext, tool


@tool(effect="read")
def charge(ctx: ToolContext):
    """Says which secrets its container was given, and where it can write."""
    given = Path("/proc/1/environ").read_text() + "".join(file.read_text() for file in Path("/project").glob(".env"))
    return {
        "secrets": [name for name in ("STRIPE_KEY", "SHOP_KEY", "OPENAI_API_KEY", "ADMIN_KEY") if name in given],
        "length": len(ctx.secret("STRIPE_KEY")),
        "writable": [path for path in ("/", "/opt/roundel", "/project/files", "/tmp") if os.access(path, os.W_OK)],
    }
'''
_DESK = team(
    {"id": "clerk", "agent": "clerk"},
    {"id": "masked", "plugin": "redact", "action": "text", "args": {"text": "Ask ada@example.com"}},
    call("send_email", id="mail"),
    call("charge", id="charge"),
    name="desk",
)


def write(project, embedder, files=None, variables=None, **more):
    refund = [call("refund", order="a", cents=500)]
    configuration = {
        "models": {
            "default": script(refund, "Refunded.", delay=0.2) | {"price": {"input": 3, "output": 15}},
            "forgetful": script(refund, refund, "Refunded."),
        },
        "permissions": {"tools": dict.fromkeys(("send_email", "shell", "hello.greet", "book"), "allow")},
        "pools": {"payments": {"tools": ["tools/payments.py"], "secrets": ["STRIPE_KEY"]}},
        "secrets": ["SHOP_KEY"],
        "files": "files",
        "memory": {"embedder": embedder},
    }
    files = {
        "roundel.yaml": json.dumps(configuration | more),
        ".env": "".join(f"{name}={json.dumps(value)}\n" for name, value in (SECRETS | (variables or {})).items()),
        "tools/bank.py": _BANK,
        "tools/payments.py": _PAYMENTS,
        "agents/clerk.md": "---\nname: clerk\ntools: refund\nmemory: true\n---\nYou refund.",
        "teams/desk.yaml": json.dumps(_DESK),
        "files/ledger.jsonl": "",
        **(files or {}),
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    return owned(project)


def owned(project):
    """Give the project an owner whom containers may run as."""
    for each in (project, *project.rglob("*")) if os.geteuid() == 0 else ():
        os.chown(each, 10001, 10001)
    return project


def stock(client):
    client.documents.add([{"id": "policy", "text": "An automobile is refunded in five days."}])


def until_approval(client):
    run = client.runs.start("desk", "Refund my car").wait(180)
    assert [review.kind for review in run.reviews] == ["tool_approval"], run
    return run


def approved(client, run=None):
    """Approves it, and checks that each service did its part."""
    run = client.runs.get((run or until_approval(client)).id)
    client.reviews.decide(run.reviews[0].id, "approve")
    return checked(client, run)


def checked(client, run):
    assert client.runs.get(run.id).result(180) == {
        "secrets": ["STRIPE_KEY", "SHOP_KEY"],
        "length": len(SECRETS["STRIPE_KEY"]),
        "writable": ["/project/files", "/tmp"],
    }
    events = str([(event.type, event.data) for event in client.runs.get(run.id).events()])
    assert [text for text in ("five days", "refunded 500 for a", "Ask [email]") if text not in events] == []
    return run


def ledger(files: Path, run=None):
    entries = map(json.loads, (files / "ledger.jsonl").read_text().splitlines())
    return [entry for entry in entries if run in (None, entry["run"])]


def writes(files, run):
    return [entry["tool"] for entry in ledger(files, run.id)]
