"""A project with a pool, and a run that needs all six services."""

import json

from tests.deploy.real.programs import REPOSITORY
from tests.support.deployment import call, script, team

SECRETS = {"STRIPE_KEY": "sk_$tripe 'a\" #1", "SHOP_KEY": "of-every-tool", "OPENAI_API_KEY": "of-the-models"}
LEDGER = "/project/files"

_PAYMENTS = '''
import os
from pathlib import Path

from roundel import ToolContext, tool


@tool(effect="read")
def charge(ctx: ToolContext):
    """Says which secrets its container was given, and where it can write."""
    given = Path("/proc/self/environ").read_text()
    if os.path.isfile("/project/.env"):
        given += Path("/project/.env").read_text()
    return {
        "secrets": [name for name in ("STRIPE_KEY", "SHOP_KEY", "OPENAI_API_KEY", "ADMIN_KEY") if name in given],
        "length": len(ctx.secret("STRIPE_KEY")),
        "writable": [path for path in ("/", "/opt/roundel", "/project/files", "/tmp") if os.access(path, os.W_OK)],
    }
'''
_DESK = team(
    {"id": "clerk", "agent": "clerk"},
    {"id": "masked", "plugin": "redact", "action": "text", "args": {"text": "Ask ada@example.com"}},
    call("send_email", id="mail", seconds=0.3),
    call("charge", id="charge"),
    name="desk",
)


def write(project, embedder):
    model = script([call("refund", order="a", cents=500, seconds=0.3)], "Refunded.", delay=0.1)
    configuration = {
        "models": {"default": model | {"price": {"input": 3, "output": 15}}},
        "permissions": {"tools": {"send_email": "allow", "shell": "allow", "hello.greet": "allow"}},
        "pools": {"payments": {"tools": ["tools/payments.py"], "secrets": ["STRIPE_KEY"]}},
        "secrets": ["SHOP_KEY"],
        "files": "files",
        "memory": {"embedder": embedder},
    }
    files = {
        "roundel.yaml": json.dumps(configuration),
        "tools/ledger_tools.py": (REPOSITORY / "tests/support/ledger_tools.py").read_text(),
        "tools/payments.py": _PAYMENTS,
        "agents/clerk.md": "---\nname: clerk\ntools: refund\nmemory: true\n---\nYou refund.",
        "teams/desk.yaml": json.dumps(_DESK),
        "files/README": "",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    return project


def stock(client):
    client.plugins.install("redact")
    client.plugins.enable("redact")
    client.documents.add([{"id": "policy", "text": "An automobile is refunded in five days."}])


def until_approval(client):
    run = client.runs.start("desk", "Refund my car").wait(120)
    assert [review.kind for review in run.reviews] == ["tool_approval"], run
    return run


def check(client, run):
    """That each service did its part."""
    assert run.result(120) == {
        "secrets": ["STRIPE_KEY", "SHOP_KEY"],
        "length": len(SECRETS["STRIPE_KEY"]),
        "writable": ["/project/files", "/tmp"],
    }
    events = str([(event.type, event.data) for event in client.runs.get(run.id).events()])
    assert [text for text in ("five days", "refunded 500 for a", "Ask [email]") if text not in events] == []


def ledger(folder):
    file = folder / "ledger.jsonl"
    return list(map(json.loads, file.read_text().splitlines() if file.exists() else []))
