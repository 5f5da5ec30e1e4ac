import pytest

from roundel import ApiError, Client
from roundel_contracts.problems import Refused
from tests.support.deployment import KEY, Deployment, call, new_database, script

PRICED = {"price": {"input": 1000, "output": 2000}}
SHOP = """---
tools: echo, refund, send_email
model: shop
---
You are a support agent. Be brief and kind.
"""
CONFIGURATION = {
    "models": {
        "shop": script([call("echo", value="order 7")], [call("send_email", to="ada")], "Done.") | PRICED,
        "other": script("One.", "Two.", "Three."),
        "default": {"provider": "rules", "rules": [{"text": "Noted."}]},
    },
    "permissions": {
        "tools": {"send_email": "allow", "upsert": "allow"},
        "rules": [{"tool": "pay", "action": "ask", "review": {"timeout_seconds": 0.1, "on_timeout": "approve"}}],
    },
}
WATCHER = """
nodes:
  - {id: start, type: trigger, event: run.succeeded, when: {data.output: watched}}
  - {id: mail, type: tool, tool: send_email}
edges: [{from: start, to: mail}]
"""
FILES = {
    "agents/shop.md": SHOP,
    "agents/notes.md": "---\nmodel: default\n---\nTake notes.",
    "workflows/watcher.yaml": WATCHER,
}


@pytest.fixture(scope="package")
def roundel(tmp_path_factory, shared_postgres):
    folder, database = tmp_path_factory.mktemp("roundel"), new_database(shared_postgres)
    with Deployment(folder, database, CONFIGURATION, FILES) as deployment:
        deployment.start("dev")
        yield deployment
        assert deployment.logged("error") == []


@pytest.fixture(scope="package")
def other(roundel):
    """A client of a second workspace."""
    roundel.client.workspaces.create("other")
    return Client(roundel.url, KEY, "other", retry_seconds=0)


def code_of(attempt):
    with pytest.raises((ApiError, Refused)) as refused:
        attempt()
    return refused.value.code


def seq_of(roundel, run, type, nth=0):
    return roundel.events(run, type)[nth]["seq"]
