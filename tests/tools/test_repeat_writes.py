"""Which tools say that identical calls are meant, and that a run pins it."""

from importlib.metadata import entry_points

import pytest

from roundel import tool
from roundel_core.expressions.conditions import holds
from roundel_core.tool_calls import defaults_of
from roundel_project.tool_outlines import outline
from tests.support.deployment import call, team
from tests.support.mcp_peers import Peer
from tests.support.plugins import enabled
from tests.support.waiting import until

TOOLS = """
from roundel import tool

@tool(repeat_writes=True)
def ring(): ...

@tool
def knock(): ...
"""


@pytest.fixture(scope="module")
def built_in():
    return {entry.name: entry.load().spec for entry in entry_points(group="roundel.tools")}


def test_every_built_in_write_may_repeat_except_a_request_that_changes_something(built_in):
    writes = {name: spec.repeat_writes for name, spec in built_in.items() if spec.effect != "read"}
    assert isinstance(writes.pop("http_request"), dict)
    assert writes == dict.fromkeys(["write_file", "edit_file", "shell", "python_repl", "remember"], True)


def test_only_get_and_head_may_repeat(built_in):
    spec = built_in["http_request"]

    def repeats(**given):
        return holds(spec.repeat_writes, {"arguments": defaults_of(spec) | given})

    methods = spec.parameters["properties"]["method"]["enum"]
    assert [method for method in methods if repeats(method=method)] == ["GET", "HEAD"]
    assert repeats(url="https://example.com")


def test_anything_but_true_or_false_is_refused():
    with pytest.raises(TypeError, match="The repeat_writes of ring is 'no'"):
        tool(name="ring", repeat_writes="no")(lambda: None)


def test_a_file_that_is_not_imported_shows_it(tmp_path):
    (tmp_path / "door.py").write_text(TOOLS)
    specs = outline(tmp_path / "door.py", "house")
    assert {name: spec.repeat_writes for name, spec in specs.items()} == {"ring": True, "knock": False}


def test_a_run_pins_what_the_tools_and_the_permissions_declare(deploy, tmp_path):
    configuration = {
        "permissions": {"repeat_writes": ["send_*", "odd__*", "probe__asked", "probe.do"]},
        "mcp_servers": {"odd": Peer(tmp_path).entry(effects={})},
    }
    roundel = deploy("dev", configuration=configuration, files={"tools/door.py": TOOLS})
    enabled(roundel.client)
    until(lambda: "odd__look" in [each.name for each in roundel.client.tools()])
    calls = [call(name) for name in ("ring", "knock", "send_email", "probe__asked")]
    calls += [call("odd__look", how="blocks"), call("shell", command="true")]
    calls += [{"plugin": "probe", "action": action} for action in ("do", "twice")]
    [started] = roundel.events(roundel.run(team({"review": "Begin?"}, *calls)), "run.started")
    assert {name: spec.get("repeat_writes", False) for name, spec in started["data"]["tools"].items()} == {
        **dict.fromkeys(["ring", "shell", "send_email", "odd__look", "probe__asked", "probe.do"], True),
        **dict.fromkeys(["knock", "probe.twice"], False),
    }
