"""What a plugin's call may no longer do, for the sake of its run's budget, its run's end and its person."""

import os

import pytest

from roundel import Client
from tests.support.deployment import call, team
from tests.support.plugins import enabled
from tests.support.waiting import until

pytestmark = pytest.mark.long

LATE = """
import os, time
from roundel.plugin import Blocked

def late(host):
    host.put("began", True)
    while not host.get("go"):
        time.sleep(0.02)
    try:
        host.put("ended", host.run_tool("send_email").status)
    except Blocked as blocked:
        host.put("ended", str(blocked))

def value(key, host, to=None):
    return host.put(key, to) if to else host.get(key)

def niceness():
    return os.nice(0)
"""


def step(verb, *args, **keys):
    return {"plugin": "probe", "action": "do", "args": {"verb": verb, "args": args}, **keys}


def children(client):
    return [run for run in client.runs.list() if "parent_run" in run.metadata]


def late_plugin(client):
    permissions = "read_workspace", "write_workspace", "run_tools"
    enabled(client, *permissions, files={"main.py": LATE}, tools=[], actions=["late", "value", "niceness"])
    return lambda key, to=None: client.plugins.run("probe", "value", {"key": key, "to": to}).output


def test_no_model_is_reached_past_a_budget_of_money_or_tokens(client):
    enabled(client, "run_agents", "run_workflows", "run_tools")
    asking = step("run_agent", "helper", "Hi.")
    client.definitions.apply([{"name": "helper"}, team(asking, name="below")])
    for run in (
        client.runs.start(team(asking), budget={"usd": 1.0}),
        client.runs.start(team(asking, budget={"tokens": 100_000})),
    ):
        assert "helper uses a model" in run.wait().error.message
    below = client.runs.start(team(step("run_workflow", "below")), budget={"tokens": 100_000}).result()
    assert "helper uses a model" in below["error"]["message"]
    assert list(client.runs.list(target="helper")) == []
    assert client.runs.start(team(step("run_tool", "echo", {"value": 7})), budget={"usd": 1.0}).result()["output"] == 7
    assert client.runs.start(team(asking), budget={"steps": 5}).result()["output"] == "Said."


def test_a_run_that_it_starts_has_only_the_steps_that_are_left(client):
    enabled(client, "run_tools")
    two = call("echo"), step("run_tool", "echo")
    assert "no steps left" in client.runs.start(team(*two), budget={"steps": 2}).wait().error.message
    client.runs.start(team(*two, budget={"steps": 5}), budget={"steps": 9}).result()
    assert [next(client.runs.get(child.id).events()).data["budget"]["steps"] for child in children(client)] == [3]


def test_each_call_of_a_fan_out_and_of_a_fork_starts_its_run(client):
    enabled(client, "run_tools")
    run = client.runs.start(team(call("echo"), step("run_tool", "echo", {"value": "${item}"}, for_each=[*range(6)])))
    assert [each["output"]["output"] for each in run.result()] == [*range(6)]
    fork = client.runs.get(run.id).fork(at=1, repeat_writes=True)
    assert [each["output"]["output"] for each in fork.result()] == [*range(6)]


def test_a_cancelled_run_starts_no_more(client):
    value = late_plugin(client)
    run = client.runs.start(team({"plugin": "probe", "action": "late"}))
    until(lambda: value("began"))
    run.cancel()
    value("go", True)
    assert "starts no more runs" in until(lambda: value("ended"))
    assert children(client) == []


def test_it_does_nothing_for_one_who_is_no_longer_a_member(roundel, client, workspace):
    enabled(client, "run_tools", "write_workspace")
    ada = Client(roundel.url, roundel.key("member", "ada", workspace=workspace)["key"])
    uses = ("run_tool", "send_email"), ("put", "key", 1), ("put", "key", 2)
    runs = [ada.runs.start(team(call("probe__asked", verb=verb, args=args))).wait() for verb, *args in uses]

    def approved_after(run, method, **options):
        assert roundel.http.request(
            method, "/v1/members/ada", headers={"X-Workspace-Id": workspace}, **options
        ).is_success
        client.reviews.decide(run.reviews[0].id, "approve")
        return until(lambda: (now := client.runs.get(run.id)).ended_at and now)

    assert "acts for ada" in approved_after(runs[0], "DELETE").error.message
    assert approved_after(runs[1], "PUT", json={"role": "viewer"}).error.code == "plugin_blocked"
    assert approved_after(runs[2], "PUT", json={"role": "member"}).status == "succeeded"
    assert children(client) == []


def test_its_process_has_a_lower_priority(client):
    late_plugin(client)
    assert client.plugins.run("probe", "niceness").output == min(os.nice(0) + 10, 19)
