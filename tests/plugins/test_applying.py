"""A project whose definitions use its plugins, and whose plugins use its definitions."""

import json

import pytest

from tests.support.deployment import script
from tests.support.plugins import names, new_workspace
from tests.support.waiting import until

pytestmark = pytest.mark.long


def manifest(*permissions, version="1.0.0"):
    provides = {"actions": [{"name": "text", "effect": "read"}], "workflows": ["own"]}
    return json.dumps({"id": "shout", "version": version, "permissions": permissions, "provides": provides})


FILES = {
    "plugins/shout/plugin.json": manifest("read_workspace", "network"),
    "plugins/shout/main.py": "def text():\n    return 'TO ADA@EXAMPLE.COM'\n",
    "plugins/shout/workflows/own.yaml": "steps: [{agent: helper}]",
    "plugins/words/plugin.json": json.dumps({"id": "words", "version": "1.0.0", "provides": {"skills": ["tidy"]}}),
    "plugins/words/skills/tidy.md": "Tidy.",
    "agents/helper.md": "---\nname: helper\n---\nHelp.",
    "teams/neat.yaml": "{strategy: sequential, members: [{skill: tidy}]}",
    "teams/loud.yaml": """
strategy: sequential
members:
  - {workflow: own}
  - {id: shouted, plugin: shout, action: text}
  - {plugin: redact, action: text, args: {text: "${steps.shouted.output}"}}
""",
}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", configuration={"models": {"default": script("Said.")}}, files=FILES)


def test_dev_says_what_is_missing_and_stores_the_definition_once_it_is_there(roundel):
    log = roundel.processes[0].log.read_text()
    assert "The plugin words is not enabled" in log and "plugins/words --enable" in log
    assert "neat" not in names(roundel.client.definitions.list())
    roundel.client.plugins.enable(roundel.client.plugins.install("words").id)
    until(lambda: "neat" in names(roundel.client.definitions.list()))


def test_apply_says_how_and_then_does_it_in_order(roundel):
    client = new_workspace(roundel, "acme")

    def apply(*options, code=0):
        done = roundel.cli("apply", *options, workspace="acme")
        assert done.returncode == code, done.stderr
        return done.stderr

    said = apply(code=1)
    assert "install plugins/shout --enable" in said and "install redact --enable" in said and "apply --plugins" in said
    assert "Add --yes" in apply("--plugins", code=1)
    assert {each.status for each in client.plugins.list()} == {"available"}
    apply("--plugins", "--yes")
    assert client.runs.start("loud", "Hi.").result()["text"] == "TO [email]"

    client.plugins.grant("shout", ["read_workspace"])
    client.plugins.disable("words")
    roundel.write({"plugins/shout/plugin.json": manifest("read_workspace", "network", "run_tools", version="2.0.0")})
    assert "words stays disabled" in apply("--plugins", "--yes", code=1)
    assert client.plugins.get("shout").grants == ("read_workspace", "run_tools")
