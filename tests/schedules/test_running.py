import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from roundel import ApiError, AsyncClient, Client
from tests.support.deployment import KEY, call, team
from tests.support.waiting import until

EACH_SECOND = "* * * * * *"
TEAMS = {
    "echo": call("echo", value="${input}"),
    "ask": {"review": "Go?"},
    "mail": call("send_email"),
    "hold": call("look", gate="open"),
}
DEFINITIONS = [team(member, name=name) for name, member in TEAMS.items()]
FOUR_EYES = {"permissions": {"rules": [{"tool": "send_email", "action": "ask", "review": {"exclude_requester": True}}]}}
DIE_AROUND_A_START = """
import contextlib, os
from roundel_orchestrator.runs.commands import RunCommands

def die_if_first_to_open(gate):
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{os.environ['LEDGER']}/gate-{gate}")
        os._exit(9)

async def start(self, *arguments, start=RunCommands.start):
    die_if_first_to_open("before")
    started = await start(self, *arguments)
    die_if_first_to_open("after")
    return started

RunCommands.start = start
"""


@pytest.fixture(scope="module")
def shared(deploy_for_module):
    roundel = deploy_for_module("dev", configuration=FOUR_EYES, environment={"ROUNDEL_MAX_ACTIVE_RUNS": "4"})
    roundel.client.definitions.apply(DEFINITIONS)
    return roundel


@pytest.fixture
def roundel(shared):
    yield shared
    for schedule in shared.client.schedules.list():
        shared.client.schedules.delete(schedule.name)
    assert shared.logged("error") == []


def told(roundel, name, type):
    page = roundel.http.get("/v1/events", params={"type": f"schedule.{type}", "limit": 10_000}).json()
    return [event["data"] for event in page["items"] if event["data"]["name"] == name]


def runs_by_tick(roundel, name):
    runs = [run for run in roundel.client.runs.list() if run.metadata.get("schedule") == name]
    return sorted((run.metadata["tick"], run.id) for run in runs)


def test_a_tick_starts_a_run_that_the_schedules_maker_cannot_approve(roundel):
    ada, bob = (Client(roundel.url, roundel.key("member", name)["key"]) for name in ("ada", "bob"))
    made = ada.schedules.create("mail", "mail", {"a": 1}, cron=EACH_SECOND, budget={"steps": 5})
    assert (made.created_by, made.overlap, made.timezone, made.next_tick > made.created_at) == ("ada", "skip", "UTC", 1)
    run = ada.runs.get(until(lambda: ada.schedules.get("mail").last_run).id).wait(30)
    assert (run.started_by, run.input, run.metadata["schedule"]) == ("ada", {"a": 1}, "mail")
    assert roundel.events(run, "run.started")[0]["data"]["budget"]["steps"] == 5
    assert ada.schedules.get("mail").last_run.status == "waiting"
    ada.schedules.delete("mail")
    with pytest.raises(ApiError, match="ada started the run"):
        ada.reviews.decide(run.reviews[0].id, "approve")
    bob.reviews.decide(run.reviews[0].id, "approve")
    assert run.result(30) == "sent to someone"


def test_a_schedule_is_paused_and_changed_and_then_runs_in_the_name_of_who_changed_it(roundel):
    ada, bob = (Client(roundel.url, roundel.key("member", name)["key"]) for name in ("ada", "bob"))
    ada.schedules.create("moving", "echo", "old", cron="@yearly", budget={"steps": 5})
    paused = bob.schedules.pause("moving")
    assert (paused.paused, paused.next_tick, paused.created_by, paused.input) == (True, None, "ada", "old")
    for body, code in (
        ({"cron": "0 24 * * *"}, "invalid_schedule"),
        ({"name": "other"}, "invalid_schedule"),
        ({"target": "ecko"}, "definition_not_found"),
        ({"paused": "no"}, "invalid_request"),
    ):
        assert roundel.http.put("/v1/schedules/moving", json=body).json()["code"] == code
    changed = bob.schedules.update("moving", cron=EACH_SECOND, input="new", budget=None)
    assert (changed.paused, changed.budget, changed.created_at) == (True, None, paused.created_at)
    assert ada.schedules.resume("moving").next_tick
    run = ada.runs.get(until(lambda: ada.schedules.get("moving").last_run).id)
    assert (run.result(30), run.started_by) == ("new", "bob")


@pytest.mark.long
def test_the_command_line_changes_a_schedule_and_a_cron_trigger_stays_paused_in_a_new_version(roundel):
    def store(cron):
        nodes = [{"id": "start", "type": "trigger", "cron": cron}, {"id": "say", "type": "tool", "tool": "echo"}]
        roundel.client.definitions.apply([{"name": "clock", "nodes": nodes, "edges": [{"from": "start", "to": "say"}]}])
        until(lambda: roundel.http.get("/v1/schedules/workflow:clock").json().get("cron") == cron)

    store("@yearly")
    assert roundel.cli("schedules", "pause", "workflow:clock").stdout == "workflow:clock is paused.\n"
    assert "can only be paused" in " ".join(
        roundel.cli("schedules", "update", "workflow:clock", "--cron", "@daily").stderr.split()
    )
    store(EACH_SECOND)
    roundel.client.schedules.create("beside", "echo", cron="@yearly")
    assert "next starts echo" in roundel.cli("schedules", "update", "beside", "--cron", EACH_SECOND).stdout
    until(lambda: len(told(roundel, "beside", "fired")) > 1)
    assert told(roundel, "workflow:clock", "ticked") == []
    roundel.cli("schedules", "resume", "workflow:clock")
    until(lambda: told(roundel, "workflow:clock", "fired"))
    roundel.client.definitions.delete("clock")
    until(lambda: told(roundel, "workflow:clock", "deleted"))


def test_while_a_run_is_open_ticks_are_skipped_or_allowed_or_one_is_queued(roundel):
    for overlap in ("skip", "allow", "queue"):
        roundel.client.schedules.create(overlap, "ask", cron=EACH_SECOND, overlap=overlap)
    until(lambda: told(roundel, "skip", "skipped") and told(roundel, "queue", "skipped"))
    until(lambda: len(runs_by_tick(roundel, "allow")) > 1)
    assert (len(runs_by_tick(roundel, "skip")), len(runs_by_tick(roundel, "queue"))) == (1, 1)
    _, queued = told(roundel, "queue", "ticked")
    roundel.client.runs.get(queued["behind"]).cancel()
    assert until(lambda: runs_by_tick(roundel, "queue")[1:]) == [(queued["tick"], queued["run"])]


def test_a_tick_whose_target_is_gone_fails_in_sight_and_the_schedule_goes_on(roundel):
    fleeting = [team(call("echo"), name="fleeting")]
    roundel.client.definitions.apply(fleeting)
    roundel.client.schedules.create("orphan", "fleeting", cron=EACH_SECOND, timezone="Asia/Tokyo")
    roundel.client.definitions.delete("fleeting")
    error = until(lambda: (tick := roundel.client.schedules.get("orphan").last_tick) and tick.error)
    assert error.code == told(roundel, "orphan", "failed")[0]["error"]["code"] == "definition_not_found"
    roundel.client.definitions.apply(fleeting)
    assert " JST " in roundel.cli("schedules", "list").stdout
    until(lambda: roundel.client.schedules.get("orphan").last_tick.status == "fired")


def test_a_tick_waits_out_an_overload(roundel):
    for _ in range(4):
        roundel.client.runs.start("hold")
    soon = (datetime.now(UTC) + timedelta(seconds=2)).second
    roundel.client.schedules.create("patient", "echo", cron=f"{soon} * * * * *")
    (delayed,) = until(lambda: told(roundel, "patient", "delayed"), 90)
    roundel.open_gate("open")
    (fired,) = until(lambda: told(roundel, "patient", "fired"))
    assert (delayed["error"]["code"], delayed["tick"]) == ("overloaded", fired["tick"])


def test_roles_and_workspaces_are_respected(roundel):
    body = {"name": "yearly", "target": "echo", "cron": "@yearly"}
    assert roundel.http.post("/v1/schedules", json=body).status_code == 201
    roundel.http.post("/v1/workspaces", json={"id": "other"})
    reviewer = roundel.http_as(roundel.key("reviewer")["key"])
    stranger = roundel.http_as(roundel.key("admin", workspace="other")["key"])
    for http, statuses in ((reviewer, [200, 403, 403]), (stranger, [404, 404, 404])):
        one = "/v1/schedules/yearly"
        assert [
            r.status_code for r in (http.get(one), http.delete(one), http.post("/v1/schedules", json=body))
        ] == statuses
    assert stranger.get("/v1/schedules").json() == {"items": [], "next": None}


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"cron": "0 24 * * *"}, "invalid_schedule", "cron: The hour field cannot be '24'"),
        ({"timezone": "Berlin"}, "invalid_schedule", "Did you mean 'Europe/Berlin'?"),
        ({"input": "x" * 70_000}, "invalid_schedule", "input: A schedule's input may have"),
        ({"overlap": "never"}, "invalid_request", "'skip', 'allow' or 'queue'"),
        ({"target": "ecko"}, "definition_not_found", "Did you mean 'echo'?"),
        ({}, "schedule_exists", "Change or delete it."),
    ],
)
def test_a_mistake_is_refused_with_its_cause(roundel, change, code, words):
    body = {"name": "taken", "target": "echo", "cron": "@yearly"}
    roundel.http.post("/v1/schedules", json=body)
    problem = roundel.http.post("/v1/schedules", json=body | change).json()
    assert (problem["code"], words in problem["detail"]) == (code, True), problem


def test_the_command_line_and_the_async_client_keep_the_same_schedules(roundel):
    async def through_the_client():
        async with AsyncClient(roundel.url, KEY) as client:
            await client.schedules.create("b", "echo", cron="@yearly")
            assert [each.name async for each in client.schedules.list()] == ["a", "b"]
            assert roundel.http.get("/v1/schedules?limit=1").json()["next"] == "a"
            await client.schedules.delete("b")
            return await client.schedules.get("a")

    options = ("--cron", "0 9 1 1 *", "--timezone", "Asia/Tokyo", "--budget", "steps=3", "--json")
    printed = json.loads(roundel.cli("schedules", "create", "a", "echo", '{"n": 1}', *options).stdout)
    assert (printed["input"], printed["next_tick"][4:]) == ({"n": 1}, "-01-01T00:00:00Z")
    assert asyncio.run(through_the_client()).model_dump(mode="json") == printed


@pytest.mark.long
def test_each_tick_is_accounted_for_once_as_orchestrators_die_just_before_and_after_starting_its_run(deploy):
    roundel = deploy(environment={"ROUNDEL_LEASE_SECONDS": "1.5"})
    _, _, *orchestrators = roundel.start(
        "gateway", "tools", *["orchestrator"] * 3, **roundel.patched(DIE_AROUND_A_START)
    )
    until(lambda: min(each.metric("roundel_shards_held") for each in orchestrators) == 21)
    roundel.client.definitions.apply(DEFINITIONS)
    names = [f"s{n}" for n in range(8)]
    for name in names:
        roundel.client.schedules.create(name, "echo", cron=EACH_SECOND, overlap="allow")
    until(lambda: roundel.client.schedules.get(names[-1]).last_run)
    roundel.open_gate("before")
    roundel.open_gate("after")
    until(lambda: [each.popen.poll() for each in orchestrators].count(9) == 2)
    died_at = datetime.now(UTC)
    until(
        lambda: all(
            s.last_tick and s.last_tick.run and s.last_tick.at > died_at for s in roundel.client.schedules.list()
        )
    )
    for name in names:
        roundel.client.schedules.delete(name)
    until(lambda: not roundel.sql("SELECT FROM roundel.schedules"))

    for name in names:
        fired, failed = told(roundel, name, "fired"), told(roundel, name, "failed")
        assert [each["error"]["code"] for each in failed] in ([], ["schedule_deleted"])
        assert runs_by_tick(roundel, name) == [(each["tick"], each["run"]) for each in fired]
        seconds = sorted(
            datetime.fromisoformat(each["tick"]).timestamp() + nth
            for each in (*fired, *failed, *told(roundel, name, "missed"))
            for nth in range(each.get("count", 1))
        )
        start = datetime.fromisoformat(told(roundel, name, "created")[0]["next_tick"]).timestamp()
        assert seconds == [start + nth for nth in range(len(seconds))]
    assert roundel.logged("error") == []
