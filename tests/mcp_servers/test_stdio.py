"""Servers that a worker starts: the real time and git servers, and one that misbehaves."""

import json
import os
import re
import signal
import subprocess
from time import monotonic

import pytest

from tests.support.deployment import agent, call, script, team
from tests.support.mcp_peers import TOKEN, Peer, is_gone
from tests.support.waiting import until

CONVERSION = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    return Peer(tmp_path_factory.mktemp("peer"))


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", git.folder, *arguments], text=True)

    git.folder = tmp_path_factory.mktemp("repository")
    git("init", "--quiet")
    git("config", "user.name", "Ada")
    git("config", "user.email", "ada@example.com")
    git("commit", "--quiet", "--allow-empty", "--message", "Begin")
    return git


@pytest.fixture(scope="module")
def roundel(deploy_for_module, peer, git):
    odd = peer.entry(env={"TOKEN": "${SERVER_TOKEN}", "API_KEY": "written-in-place"}, check_seconds=0.3)
    configuration = {
        "models": {
            "clock": script([call("time__convert_time", **CONVERSION)], "Done."),
            "curious": script([call("odd__look", how="blocks"), call("odd__look", how="fail")], "Done."),
        },
        "permissions": {
            "tools": {"odd__*": "allow", "git__git_add": "allow"},
            "rules": [{"tool": "odd__send", "when": {"arguments.cents": {"$gt": 1000}}, "action": "ask"}],
        },
        "mcp_servers": {
            "time": {"effects": {"*": "read"}},
            "git": {"command": "mcp-server-git", "effects": {"git_status": "read", "git_lgo": "read"}},
            "odd": odd | {"timeout_seconds": 20, "breaker": {"failures": 3, "seconds": 2, "successes": 1}},
            "absent": {"command": "no-such-mcp-server"},
        },
    }
    files = {".mcp.json": json.dumps({"mcpServers": {"time": {"type": "stdio", "command": "mcp-server-time"}}})}
    environment = {"SERVER_TOKEN": TOKEN, "ROUNDEL_MAX_RESULT_BYTES": "200000"}
    roundel = deploy_for_module("dev", configuration=configuration, files=files, environment=environment)
    until(lambda: {"time__convert_time", "git__git_add", "odd__look"} <= tools(roundel).keys())
    return roundel


def tools(roundel):
    return {tool["name"]: tool for tool in roundel.http.get("/v1/tools").json()["items"]}


def replies(roundel, run):
    """What the model was told of its calls."""
    seq = roundel.events(run, "model.requested")[-1]["seq"]
    messages = roundel.http.get(f"/v1/runs/{run.id}/prompts/{seq}").json()["messages"]
    return [message for message in messages if message["role"] == "tool"]


@pytest.mark.long
def test_a_server_that_lists_nothing_and_an_effect_of_no_tool_are_pointed_out(roundel):
    found = [each["detail"] for each in json.loads(roundel.cli("doctor", "--json").stdout) if each["name"] == "mcp"]
    assert [each.partition(".")[0] for each in found] == ["absent has listed no tools"]
    refusal = roundel.http.post("/v1/runs", json={"definition": team(call("absent__x"))}).json()
    assert "If absent is an MCP server, it has listed no tools" in refusal["detail"]
    assert "no tool 'git_lgo'. Did you mean 'git_log'?" in roundel.processes[0].log.read_text()


def test_an_agent_uses_the_real_time_server_from_a_standard_file(roundel):
    run = roundel.run(agent("clock", "time__convert_time"))
    assert json.loads(replies(roundel, run)[0]["text"])["time_difference"] == "+9.0h"
    error = roundel.run(team(call("time__get_current_time", timezone="Mars/Olympus"))).error
    assert (error.code, "Mars/Olympus" in error.message) == ("tool_error", True)


def test_the_real_git_server_commits_only_once_a_person_approves(roundel, git):
    (git.folder / "a.txt").write_text("a")
    here = {"repo_path": str(git.folder)}
    members = call("git__git_add", files=["a.txt"], **here), call("git__git_commit", message="Add a", **here)
    run = roundel.run(team(*members, call("git__git_status", **here)))
    assert (run.reviews[0].context["tool"], git("log", "--format=%s")) == ("git__git_commit", "Begin\n")
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    assert ("nothing to commit" in run.result(30), git("log", "--format=%s")) == (True, "Add a\nBegin\n")


def test_a_tool_is_a_write_whatever_its_server_says_unless_the_operator_says_otherwise(roundel):
    effects = [tools(roundel)[name]["effect"] for name in ("git__git_log", "odd__send", "git__git_status")]
    assert effects == ["write", "write", "read"]


def test_every_page_is_listed_under_names_and_schemas_that_providers_take(roundel):
    listed = {name: tool for name, tool in tools(roundel).items() if name.startswith("odd__")}
    (altered,) = listed.keys() - {"odd__look", "odd__send", "odd__shaky", "odd__last", "odd__added"}
    assert re.fullmatch(r"odd__files_read_all_x+_[0-9a-f]{8}", altered) and len(altered) == 64
    assert listed["odd__last"]["parameters"] == {"type": "object", "properties": {}}
    assert roundel.run(team(call(altered))).output.startswith("did files/read.all x")


def test_a_missing_server_is_reported_by_name(roundel):
    said = [json.dumps(entry) for entry in roundel.logged("error")]
    assert any('"absent"' in line and "no-such-mcp-server cannot be run" in line for line in said)


def test_a_tool_that_a_server_adds_becomes_usable(roundel, peer):
    peer.open_gate("added")
    until(lambda: "odd__added" in tools(roundel))
    assert roundel.run(team(call("odd__added"))).output == "did added"


def test_the_model_is_told_of_every_block_and_of_an_error_and_the_log_keeps_the_binary_parts(roundel):
    run = roundel.run(agent("curious", "odd__look"))
    blocks, error = replies(roundel, run)
    assert blocks["text"].splitlines() == [
        "Here.",
        "[8 bytes of image/png]",
        "[audio/wav that is not valid base64]",
        "[Link to notes: notes://1]",
        "[notes://2]",
        "Inside.",
        "[notes://3: 8 bytes of application/octet-stream]",
    ]
    assert (error["is_error"], "No such order." in error["text"]) == (True, True)
    image, _ = roundel.events(run, "tool.completed")[0]["data"]["result"]["binary"]
    assert (image["type"], "image/png" in image["url"]) == ("image", True)


def test_arguments_that_do_not_fit_the_servers_schema_are_not_sent(roundel, peer):
    error = roundel.run(team(call("odd__send", cents="many"))).error
    assert (error.code, peer.noted("send", cents="many")) == ("invalid_arguments", [])
    assert "cents: 'many' is not of type 'integer'" in error.message


def test_a_rule_sees_a_servers_arguments_and_the_server_gets_what_was_approved(roundel, peer):
    run = roundel.run(team(call("odd__send", cents=5000)))
    roundel.client.reviews.decide(run.reviews[0].id, "modify", value={"cents": 2000})
    assert (run.result(30), peer.noted("send", cents=5000), len(peer.noted("send", cents=2000))) == ("did send", [], 1)


def test_a_server_gets_only_its_own_variables_and_their_secrets_are_scrubbed(roundel):
    variables = roundel.run(team(call("odd__look", how="leak"))).output
    assert (variables["TOKEN"], variables["API_KEY"], "ROUNDEL_DATABASE_URL" in variables) == ("***", "***", False)
    until(lambda: any(entry.get("line") == "using ***" for entry in roundel.logged("info")))
    assert TOKEN not in roundel.of("dev")[0].log.read_text()


def test_a_cancelled_read_is_stopped_on_its_server_within_a_second(roundel, peer):
    run = roundel.client.runs.start(team(call("odd__look", gate="cancel")))
    until(lambda: peer.noted("look", gate="cancel"))
    run.cancel()
    began = monotonic()
    until(lambda: peer.noted("stopped", gate="cancel"))
    assert monotonic() - began < 1


def test_a_breaker_opens_for_one_failing_tool_and_closes_once_it_works(roundel, peer):
    for _ in range(4):
        assert roundel.run(team(call("odd__shaky", how="fail"))).error.message == "No such order."
    for _ in range(3):
        assert roundel.run(team(call("odd__shaky", how="break"))).reviews[0].kind == "unknown_outcome"
    assert "breaker is open" in roundel.run(team(call("odd__shaky"))).error.message
    assert (len(peer.noted("shaky")), roundel.run(team(call("odd__send"))).output) == (7, "did send")
    assert until(lambda: roundel.run(team(call("odd__shaky"))).output) == "did shaky"


def test_a_server_that_died_between_calls_is_started_again(roundel, peer):
    pid = peer.noted("start")[-1]["pid"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: any("status -9" in entry.get("problem", "") for entry in roundel.logged("error")))
    assert roundel.run(team(call("odd__send", cents=1))).output == "did send"
    assert [note["pid"] != pid for note in peer.noted("send", cents=1)] == [True]


def test_a_write_whose_server_died_in_the_call_is_an_unknown_outcome_and_is_not_repeated(roundel, peer):
    run = roundel.run(team({**call("odd__send", how="die"), "retries": 3}))
    assert roundel.run(team(call("odd__look"))).output == "did look"
    assert (run.reviews[0].kind, len(peer.noted("send", how="die"))) == ("unknown_outcome", 1)


def test_a_flood_is_an_excerpt_then_an_error_and_then_ends_its_server_but_not_the_worker(roundel):
    sizes = (100_000, 300_000, 2_000_000)
    long, too_long, endless = (roundel.run(team(call("odd__look", how="flood", cents=size))) for size in sizes)
    assert (len(long.output), "[Cut:" in roundel.events(long, "tool.completed")[0]["data"]["excerpt"]) == (1e5, True)
    assert (too_long.error.code, endless.error.code) == ("bad_result", "tool_error")
    assert "It sent a message of over" in endless.error.message
    assert roundel.run(team(call("odd__send"))).output == "did send"


def test_a_server_whose_entry_changes_is_replaced_and_its_calls_time_out_as_it_now_says(roundel, peer):
    old = peer.noted("start")[-1]["pid"]
    configuration = json.loads((roundel.project / "roundel.yaml").read_text())
    configuration["mcp_servers"] = {"odd": peer.entry(timeout_seconds=1, check_seconds=0.2), "git": {"command": "-"}}
    roundel.write({"roundel.yaml": json.dumps(configuration), ".mcp.json": "{}"})
    until(lambda: is_gone(old) and "time__convert_time" not in tools(roundel))
    until(lambda: roundel.run(team(call("odd__send"))).output)
    assert roundel.run(team(call("odd__look", gate="late"))).error.code == "tool_timeout"
    run = roundel.run(team(call("odd__send", gate="late")))
    assert run.reviews[0].kind == "unknown_outcome"
    peer.open_gate("late")
    assert (run.result(30), len(peer.noted("send", gate="late"))) == ("did send", 1)


def test_a_server_that_cannot_start_keeps_its_tools_and_a_write_fails_as_not_sent(roundel):
    run = roundel.run(team(call("git__git_add", repo_path=".", files=["a"])))
    assert (run.reviews, "the call was not sent" in run.error.message) == ((), True)


@pytest.mark.long
def test_a_frozen_server_is_replaced_and_none_outlives_a_killed_worker(roundel, peer):
    frozen = peer.noted("start")[-1]["pid"]
    os.kill(frozen, signal.SIGSTOP)
    until(lambda: is_gone(frozen) and peer.noted("start")[-1]["pid"] != frozen)
    until(lambda: roundel.run(team(call("odd__last"))).output)
    roundel.of("dev")[0].kill()
    assert until(lambda: is_gone(peer.noted("last")[-1]["pid"]), 10)
