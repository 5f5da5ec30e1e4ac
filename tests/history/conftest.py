import pytest

from tests.support.deployment import call, script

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
    "permissions": {"tools": {"send_email": "allow", "upsert": "allow"}},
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


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    deployment = deploy_for_module("dev", configuration=CONFIGURATION, files=FILES)
    yield deployment
    assert deployment.logged("error") == []
