from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from time import monotonic

import pytest

from tests.support.deployment import call, team
from tests.support.refusals import refused
from tests.support.waiting import until

pytestmark = pytest.mark.long

STREAM = {"Accept": "text/event-stream"}


def test_a_workspace_has_only_so_many_runs_at_once_whoever_starts_them(roundel, space, new_space):
    space.client.workspaces.set_limits(space.id, active_runs=3)
    space.client.runs.start(team({"review": "Waiting is not counted."})).wait(60)
    space.client.definitions.apply([team(call("look_async", gate=space.id))])
    http = roundel.http_as(space.key("ada").key)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: http.post("/v1/runs", json={"target": "team"}), range(8)))
    assert sorted(answer.status_code for answer in answers) == [201] * 3 + [429] * 5
    with refused(429, "workspace_limit", "active_runs"):
        space.client.runs.start("team")
    assert new_space().client.runs.start(team(call("echo", value=1))).result(60) == 1

    space.client.schedules.create("often", "team", cron="* * * * * *")
    assert next(space.client.events(type="schedule.delayed")).data["error"]["code"] == "workspace_limit"
    roundel.open_gate(space.id)
    next(space.client.events(type="schedule.fired"))
    space.client.schedules.delete("often")


def test_a_workspace_has_only_so_many_requests_open_and_its_admin_can_still_revoke(roundel, space, new_space):
    key, admin = space.key("ada"), space.join("grace", "admin")
    space.client.workspaces.set_limits(space.id, open_requests=2)
    with ExitStack() as streams:
        for _ in range(2):
            assert streams.enter_context(
                roundel.http_as(key.key).stream("GET", "/v1/events", headers=STREAM)
            ).is_success
        with refused(429, "workspace_limit", "open_requests"):
            list(admin.runs.list())
        assert list(new_space().client.runs.list()) == []
        admin.keys.revoke(key.id)
        other = roundel.http_as(admin.keys.create("edsger").key)
        until(lambda: other.get("/v1/runs").is_success)


def test_a_workspaces_requests_come_only_so_fast_on_each_gateway(roundel, space, new_space):
    key = space.key("ada").key
    space.client.workspaces.set_limits(space.id, requests_per_second=3)
    here, there, began = roundel.http_as(key), roundel.http_as(key, roundel.second), monotonic()
    answers = [here.get("/v1/members") for _ in range(30)]
    assert [answer.status_code for answer in answers[:3]] == [200] * 3
    assert sum(answer.is_success for answer in answers) <= 3 + 3 * (monotonic() - began)
    assert list(new_space().client.members.list()) == []
    refusal = until(lambda: (answer := there.get("/v1/members")).is_error and answer)
    assert (refusal.json()["code"], refusal.headers["retry-after"]) == ("workspace_limit", "1")
    until(lambda: here.get("/v1/members").is_success)
