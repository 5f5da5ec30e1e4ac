import json
from collections import Counter

import pytest

from roundel import ApiError, Client
from roundel_project.validation import validate
from tests.support.deployment import QUICK, call, team
from tests.support.waiting import until

ECHO = {"type": "tool", **call("echo", value="${input}")}
MAIL = {"type": "tool", **call("send_email")}
ASK = {"type": "review", "review": "Go?"}
TEAMS = [team(call("echo", value="${input}"), name="source"), team(call("look", gate="open"), name="hold")]
FOUR_EYES = {"permissions": {"rules": [{"tool": "send_email", "action": "ask", "review": {"exclude_requester": True}}]}}
OF_SOURCE = {"event": "run.started", "when": {"data.target": "source"}}
SMALL_LIMITS = """
from roundel_orchestrator.triggers import causes
causes.MAX_CHAIN, causes.MAX_FROM_ONE_ORIGIN = 3, 4
"""
DIE_AFTER_A_START = """
import contextlib, os
from roundel_orchestrator.runs.commands import RunCommands

async def start_caused(self, *arguments, start=RunCommands.start_caused):
    await start(self, *arguments)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{os.environ['LEDGER']}/gate-die")
        os._exit(9)

RunCommands.start_caused = start_caused
"""


def workflow(name, work=ECHO, **trigger):
    nodes = [{"id": "start", "type": "trigger", **trigger}, *([{"id": "work", **work}] if work else [])]
    return {"name": name, "nodes": nodes, "edges": [{"from": "start", "to": "work"}] if work else []}


@pytest.fixture(scope="module")
def shared(deploy_for_module):
    roundel = deploy_for_module(configuration=FOUR_EYES, environment={"ROUNDEL_MAX_ACTIVE_RUNS": "6"})
    roundel.start("dev", **roundel.patched(SMALL_LIMITS))
    roundel.client.definitions.apply(TEAMS)
    return roundel


@pytest.fixture
def roundel(shared):
    yield shared
    for each in shared.http.get("/v1/definitions").json()["items"]:
        if each["kind"] == "workflow":
            shared.http.delete(f"/v1/definitions/{each['name']}").raise_for_status()
    assert shared.logged("error") == []


def told(roundel, type):
    return roundel.http.get("/v1/events", params={"type": type, "limit": 10_000}).json()["items"]


def starts(roundel, *names):
    return [event["data"] for event in told(roundel, "run.started") if event["data"]["target"] in names]


def errors(roundel, type, *names):
    return [each["data"]["error"]["code"] for each in told(roundel, type) if each["data"]["workflow"] in names]


def at_rest(roundel):
    """No run is running, and every trigger has read the whole log."""
    busy = """
        SELECT FROM roundel.event_triggers WHERE reached < roundel.head()
        UNION ALL SELECT FROM roundel.cursors WHERE name = 'schedules' AND position < roundel.head()
        UNION ALL SELECT WHERE roundel.head() <> $1
    """

    def rests():
        head = roundel.sql("SELECT roundel.head()")[0][0]
        return not list(roundel.client.runs.list(status="running")) and not roundel.sql(busy, head)

    until(rests)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("cron", "0 24 * * *", "The hour field cannot be '24'"),
        ("timezone", "Berlin", "Did you mean 'Europe/Berlin'?"),
        ("input", "x" * 70_000, "A schedule's input may have"),
        ("event", "run.suceeded", "Did you mean 'run.succeeded'?"),
        ("event", "trigger.failed", "There is no type of event for a trigger"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_trigger_is_found_on_its_line_with_no_server_and_refused_on_apply(roundel, tmp_path, key, value, words):
    keys = {key: value} | ({"cron": "@daily"} if key in ("timezone", "input") else {})
    lines = "".join(f"    {key}: {json.dumps(value)}\n" for key, value in keys.items())
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/bad.yaml").write_text(f"name: bad\nnodes:\n  - id: start\n    type: trigger\n{lines}")
    (found,) = (each for each in validate(tmp_path).errors if "bad.yaml" in str(each.file))
    assert (found.line, words in found.message) == (5, True), found
    with pytest.raises(ApiError, match=rf"nodes\[0\].{key}"):
        roundel.client.definitions.apply([workflow("bad", **keys)])


def test_a_cron_trigger_follows_its_workflow_as_that_is_stored_changed_deleted_and_stored_again(roundel):
    def schedule():
        return roundel.http.get("/v1/schedules/workflow:clock").json()

    roundel.client.definitions.apply([workflow("clock", cron="* * * * * *", input="first")])
    assert until(lambda: starts(roundel, "clock"))[0]["input"] == "first"
    assert roundel.http.delete("/v1/schedules/workflow:clock").json()["code"] == "schedule_of_workflow"
    roundel.client.definitions.apply([workflow("clock", cron="@yearly", timezone="Asia/Tokyo")])
    until(lambda: schedule()["next_tick"].endswith("-12-31T15:00:00Z"))
    assert schedule()["last_run"]
    roundel.http.delete("/v1/definitions/clock").raise_for_status()
    until(lambda: schedule().get("code") == "schedule_not_found")
    roundel.client.definitions.apply([workflow("clock", cron="* * * * * *", input="again")])
    until(lambda: starts(roundel, "clock")[-1]["input"] == "again")


@pytest.mark.long
@pytest.mark.parametrize("manual", [{}, {"trigger": "manual"}])
@pytest.mark.parametrize("trigger", [{"cron": "* * * * * *"}, OF_SOURCE])
def test_a_workflow_that_is_changed_to_start_by_hand_starts_no_more_by_itself(roundel, trigger, manual):
    name = f"changed-{len(trigger)}-{len(manual)}"

    def fires(name):
        before = len(starts(roundel, name))
        roundel.run("source")
        until(lambda: len(starts(roundel, name)) > before)

    roundel.client.definitions.apply([workflow(name, **trigger), workflow("witness", **trigger)])
    fires(name)
    with pytest.raises(ApiError, match="Remove it, or change `trigger`"):
        roundel.client.definitions.apply([workflow(name, **trigger, trigger="manual")])
    roundel.client.definitions.apply([workflow(name, **manual)])
    until(lambda: f"workflow:{name}" not in [each.name for each in roundel.client.schedules.list()])
    so_far = len(starts(roundel, name))
    fires("witness")
    fires("witness")
    assert len(starts(roundel, name)) == so_far


def test_a_hook_starts_its_workflow_with_the_body_once_for_each_idempotency_key(roundel):
    roundel.client.definitions.apply([workflow("one", on="webhook"), workflow("two", trigger="webhook")])
    first, again, changed, other = (
        roundel.http.post(f"/v1/hooks/{name}", json=body, headers={"Idempotency-Key": "delivery"})
        for name, body in (("one", {"a": 1}), ("one", {"a": 1}), ("one", [2]), ("two", [2]))
    )
    assert [each.status_code for each in (first, again, changed, other)] == [201, 201, 409, 201]
    assert first.json()["id"] == again.json()["id"]
    assert [roundel.client.runs.get(each.json()["id"]).result(30) for each in (first, other)] == [{"a": 1}, [2]]
    assert roundel.http.post("/v1/hooks/one").json()["input"] is None


def test_a_hook_needs_a_members_key_and_a_webhook_trigger(roundel):
    roundel.client.definitions.apply([workflow("hooked", on="webhook"), workflow("manual")])
    codes = [roundel.http.post(f"/v1/hooks/{name}").json()["code"] for name in ("manual", "source", "absent")]
    assert codes == ["hook_not_found", "hook_not_found", "definition_not_found"]
    keys = ("wrong", roundel.key("reviewer")["key"])
    assert [roundel.http_as(key).post("/v1/hooks/hooked").status_code for key in keys] == [401, 403]


def test_an_event_starts_a_run_that_neither_the_author_nor_who_set_it_off_can_approve(roundel):
    ada, bob, cy = (Client(roundel.url, roundel.key("member", name)["key"]) for name in ("ada", "bob", "cy"))
    roundel.http.post("/v1/workspaces", json={"id": "other"})
    stranger = Client(roundel.url, roundel.key("member", workspace="other")["key"], workspace="other")
    stranger.definitions.apply(TEAMS)
    bob.runs.start("source", "too early")
    ada.definitions.apply([workflow("mailer", MAIL, **OF_SOURCE)])
    stranger.runs.start("source", "elsewhere")
    source = bob.runs.start("source", "in time", metadata={"trigger": "mailer", "cause": {"workflows": ["mailer"]}})
    at_rest(roundel)
    (found,) = ada.runs.list(target="mailer")
    run = ada.runs.get(found.id).wait(30)
    assert (run.started_by, run.input) == ("ada", roundel.events(source, "run.started")[0])
    for client in (ada, bob):
        with pytest.raises(ApiError, match="someone else must decide"):
            client.reviews.decide(run.reviews[0].id, "approve")
    cy.reviews.decide(run.reviews[0].id, "approve")
    assert run.result(30) == "sent to someone"


def test_triggers_on_everything_come_to_rest_within_their_limits(roundel):
    names = ("a", "b", "c", "d")
    when = {"$or": [{"data.target": "source"}, {"type": {"$in": ["run.succeeded", "trigger.failed"]}}]}
    roundel.client.definitions.apply([workflow(name, None, event="*", when=when) for name in names])
    roundel.run("source")
    at_rest(roundel)
    causes = [start["cause"] for start in starts(roundel, *names)]
    assert all(len(set(each["workflows"])) == len(each["workflows"]) <= 3 for each in causes)
    assert set(Counter((each["origin"], each["workflows"][-1]) for each in causes).values()) == {1 + 4}
    assert set(errors(roundel, "trigger.failed", *names)) == {"too_many_triggered", "chain_too_long"}


def test_a_trigger_is_not_fed_by_the_votes_on_its_own_runs(roundel):
    roundel.client.definitions.apply([workflow("again", ASK, event="inbox.decided")])
    roundel.client.reviews.decide(roundel.run("again").reviews[0].id, "approve")
    until(lambda: len(starts(roundel, "again")) == 2)
    (review,) = until(lambda: list(roundel.client.reviews.list(status="pending")))
    roundel.client.reviews.decide(review.id, "approve")
    until(lambda: len(list(roundel.client.runs.list(target="again", status="succeeded"))) == 2)
    at_rest(roundel)
    assert len(starts(roundel, "again")) == 2


def test_events_wait_out_an_overload_and_a_change_and_one_that_fails_holds_up_no_other(roundel):
    def changed(name):
        roundel.client.definitions.apply([team(call("echo"), name=name, description="a" * 5000 + "!" * (name == "y"))])

    holds = [roundel.client.runs.start("hold") for _ in range(6)]
    when = {"data.definition.description": {"$regex": "^(a|aa)+$"}}
    roundel.client.definitions.apply([workflow("patient", event="definition.stored", when=when)])
    for name in "xyz":
        changed(name)
    assert until(lambda: errors(roundel, "trigger.delayed", "patient")) == ["overloaded"]
    roundel.client.definitions.apply([workflow("patient", event="grant.revoked")])
    changed("late")
    roundel.open_gate("open")
    roundel.ended(holds[-1])
    at_rest(roundel)
    assert [each["input"]["data"]["definition"]["name"] for each in starts(roundel, "patient")] == ["x", "z"]
    assert errors(roundel, "trigger.failed", "patient") == ["condition_timed_out"]


@pytest.mark.long
def test_each_event_and_tick_starts_one_run_though_one_of_two_orchestrators_dies_after_a_start(deploy):
    roundel = deploy(environment=QUICK)
    replicas = roundel.start("orchestrator", "orchestrator", "gateway", "tools", **roundel.patched(DIE_AFTER_A_START))
    roundel.open_gate("die")
    triggered = [workflow("echoer", None, event="workspace.key_issued"), workflow("clock", None, cron="* * * * * *")]
    roundel.client.definitions.apply(triggered)
    keys = [roundel.key("viewer")["id"] for _ in range(10)]
    until(lambda: any(each.popen.poll() == 9 for each in replicas))
    until(lambda: len(starts(roundel, "echoer")) >= 10 and len(starts(roundel, "clock")) >= 2)
    assert [each["input"]["data"]["id"] for each in starts(roundel, "echoer")] == keys
    assert set(Counter(each["metadata"]["tick"] for each in starts(roundel, "clock")).values()) == {1}
    assert len(told(roundel, "schedule.created")) == 1
