"""Orchestrators that come, go, die and freeze."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundel_contracts.ids import SHARDS
from tests.support.deployment import QUICK, SERVICES, agent, call, script, team
from tests.support.fake_models import FakeModel, Says
from tests.support.waiting import until

ALLOW = {"tools": {"send_email": "allow"}}


def shards(*orchestrators):
    return sorted(process.metric("roundel_shards_held") for process in orchestrators)


def start_many(roundel, definition, count):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: roundel.client.runs.start(definition), range(count)))


def all_succeed(roundel, runs):
    until(lambda: not next(roundel.client.runs.list(status="running"), None), 120, "no run is running")
    assert {run.id for run in runs} <= {run.id for run in roundel.client.runs.list(status="succeeded")}


class HeldModel(FakeModel):
    """Answers only once it is let go, with the number of the request."""

    def __init__(self):
        self.go, numbers = threading.Event(), iter(range(1000))

        def answer(request):
            number = next(numbers)
            self.go.wait(120)
            return Says(str(number))

        super().__init__("openai-compatible", answer)
        self.configuration = {"models": {"held": self.config(concurrency=1000)}}


@pytest.mark.long
def test_shards_rebalance_as_orchestrators_come_and_go_and_no_model_call_is_made_twice(deploy):
    with HeldModel() as model:
        roundel = deploy("orchestrator", "tools", "gateway", configuration=model.configuration)
        runs = start_many(roundel, agent("held"), 20)
        until(lambda: len(model.requests) == 20)
        (first,), others = roundel.of("orchestrator"), roundel.start("orchestrator", "orchestrator")
        until(lambda: shards(first, *others) == [21, 21, 22])
        first.popen.terminate()
        until(lambda: shards(*others) == [32, 32])
        until(lambda: sum(each.metric("roundel_runs_active") for each in others) == 20)
        assert (first.is_ready(), first.metric("roundel_runs_active")) == (False, 0)
        new = roundel.run(team(call("echo")))
        model.go.set()
        all_succeed(roundel, [*runs, new])
        assert (first.popen.wait(30), len(model.requests), roundel.logged("error")) == (0, 20, [])


@pytest.mark.long
def test_the_last_orchestrator_drains_by_recording_its_calls_and_taking_no_new_run(deploy):
    with HeldModel() as model:
        roundel = deploy("orchestrator", "tools", "gateway", configuration=model.configuration)
        (orchestrator,), run = roundel.of("orchestrator"), roundel.client.runs.start(agent("held"))
        until(lambda: model.requests)
        orchestrator.popen.terminate()
        until(lambda: not orchestrator.is_ready())
        assert roundel.http.post("/v1/runs", json={"definition": agent("held")}).json()["code"] == "draining"
        model.go.set()
        assert (orchestrator.popen.wait(30), run.result(30), len(model.requests)) == (0, "0", 1)


def test_an_orchestrator_that_was_frozen_past_its_lease_writes_nothing_stale(deploy):
    with HeldModel() as model:
        configuration = model.configuration | {"permissions": ALLOW}
        roundel = deploy("orchestrator", "tools", "gateway", configuration=configuration, environment=QUICK)
        roundel.client.definitions.apply([agent("held")])
        (frozen,) = roundel.of("orchestrator")
        runs = start_many(
            roundel, team({"agent": "agent"}, call("send_email", to="${steps.agent.output}", gate="g")), 10
        )
        until(lambda: len(model.requests) == 10)
        frozen.freeze()
        model.go.set()  # Answers 0 to 9 now wait in its sockets.
        (other,) = roundel.start("orchestrator")
        until(lambda: len(roundel.ledger()) == 10)
        frozen.thaw()
        until(lambda: shards(frozen, other) == [32, 32])
        roundel.open_gate("g")
        all_succeed(roundel, runs)
    assert sorted(int(entry["arguments"]["to"]) for entry in roundel.ledger()) == list(range(10, 20))
    assert {len(roundel.events(run, "model.completed")) for run in runs} == {1}


@pytest.mark.long
def test_250_live_runs_finish_though_their_orchestrator_dies_and_postgres_restarts_in_the_takeover(
    deploy, own_postgres
):
    configuration = {
        "models": {"m": script([call("look_async", gate="g")], [call("send_email")], "Done.")},
        "permissions": ALLOW,
    }
    environment = {"ROUNDEL_LEASE_SECONDS": "4", "ROUNDEL_TOOL_SLOTS": "300"}
    roundel = deploy(*SERVICES, database_url=own_postgres.url, configuration=configuration, environment=environment)
    (dying,), runs = roundel.of("orchestrator"), start_many(roundel, agent("m"), 250)
    until(lambda: dying.metric("roundel_runs_active") == 250)
    dying.kill()
    (heir,) = roundel.start("orchestrator")
    until(lambda: heir.metric("roundel_shards_held"))
    own_postgres.kill()
    roundel.open_gate("g")
    own_postgres.start()
    all_succeed(roundel, runs)
    assert (len(roundel.ledger(tool="send_email")), shards(heir)) == (250, [SHARDS])


UPGRADE = """
from roundel_core.strategies import BUILT_IN, STRATEGIES
from roundel_core.strategies.team import built_in
from roundel_core.strategies.tasks import Result

@built_in(least=1)
async def sequential(team, task):
    return Result("the new strategy")

BUILT_IN["sequential"] = STRATEGIES["sequential"][2].about
"""


@pytest.mark.long
def test_a_waiting_run_goes_on_with_what_it_pinned_though_its_files_and_roundels_code_change(deploy):
    files = {
        "agents/clerk.md": "---\ntools: refund, echo\n---\nOld prompt.",
        "teams/desk.yaml": json.dumps(team({"agent": "clerk"}, call("echo", value="old member"), name="desk")),
    }
    models = {"default": script([call("refund", order="a", cents=1)], [call("echo")], "Done.")}
    roundel = deploy("dev", configuration={"models": models}, files=files)
    run, (dev,) = roundel.run("desk"), roundel.processes
    assert dev.stop() == 0
    roundel.write(
        {
            "agents/clerk.md": "---\ntools: look\n---\nNew prompt.",
            "teams/desk.yaml": files["teams/desk.yaml"].replace("old", "new"),
        }
    )
    dev.environment |= roundel.patched(UPGRADE)
    dev.start().ready()
    assert roundel.run("desk").output == "the new strategy"
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    assert (run.result(30), len(roundel.events(run, "tool.completed"))) == ("old member", 3)
    prompt = roundel.http.get(f"/v1/runs/{run.id}/prompts/{roundel.events(run, 'model.requested')[-1]['seq']}").json()
    assert (prompt["system"], [tool["name"] for tool in prompt["tools"]]) == ("Old prompt.", ["refund", "echo"])


@pytest.mark.long
def test_todays_deny_stops_a_call_that_is_approved_under_yesterdays_rules(deploy):
    roundel = deploy("dev")
    run = roundel.run(team(call("send_email")))
    roundel.write({"roundel.yaml": "permissions: {tools: {send_email: deny}}"})
    until(lambda: "Read roundel.yaml" in roundel.processes[0].log.read_text())
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    assert (roundel.ended(run).error.code, roundel.ledger()) == ("denied", [])


BUG = """
from roundel_core.effects import tool

event_for = tool._event_for
tool._event_for = lambda run, *rest: 1 / 0 if run.start.input == "poison" else event_for(run, *rest)
"""


@pytest.mark.long
def test_a_run_whose_input_breaks_a_handler_or_whose_log_is_damaged_fails_alone(deploy):
    roundel = deploy(configuration={"permissions": ALLOW})
    roundel.start("dev", **roundel.patched(BUG))
    damaged = roundel.run(team(call("echo"), {"review": "Well?"}))
    roundel.sql("UPDATE roundel.events SET payload = 'junk' WHERE stream = $1 AND type = 'tool.requested'", damaged.id)
    roundel.restart()
    poisoned = [roundel.client.runs.start(team(call(tool)), "poison") for tool in ("echo", "send_email")]
    neighbours = start_many(roundel, team(call("echo")), 2 * SHARDS)
    roundel.http.post(f"/v1/reviews/{damaged.reviews[0].id}/decision", json={"decision": "approve"})
    assert [roundel.ended(run).error.code for run in (*poisoned, damaged)] == ["internal_error"] * 3
    all_succeed(roundel, neighbours)
    assert len(list(roundel.client.runs.list(status="failed"))) == 3
    assert [frame.summary for frame in damaged.timeline()][-1] == "Run failed (internal_error)"
    assert roundel.client.reviews.get(damaged.reviews[0].id).status == "withdrawn"


@pytest.mark.long
def test_a_damaged_review_holds_up_no_other(deploy):
    roundel = deploy("orchestrator", "tools", "gateway")
    damaged, healthy = (roundel.run(team({"review": "Well?"})) for _ in range(2))
    roundel.sql("UPDATE roundel.events SET payload = 'x' WHERE stream = $1 AND type = 'review.requested'", damaged.id)
    roundel.start("review")
    roundel.client.reviews.decide(healthy.reviews[0].id, "modify", value="fine")
    assert healthy.result(30) == "fine"


@pytest.mark.long
def test_a_timer_fires_for_a_waiting_run_that_no_orchestrator_has_in_memory(deploy):
    roundel = deploy("dev")
    run = roundel.run(team(call("send_email"), timeout_seconds=10))
    roundel.restart()
    assert (roundel.ended(run).error.code, roundel.ended(run).reviews[0].status) == ("timeout", "withdrawn")


@pytest.mark.long
def test_overload_gets_429_with_retry_after_and_passes(deploy):
    roundel = deploy("dev", environment={"ROUNDEL_MAX_ACTIVE_RUNS": "5", "ROUNDEL_MAX_REQUESTS": "20"})
    waiting = [roundel.run(team({"review": "Well?"})) for _ in range(6)]  # These do not count.
    with ThreadPoolExecutor(25) as pool:
        body = {"definition": team(call("look_async", gate="g"))}
        starts = list(pool.map(lambda _: roundel.http.post("/v1/runs", json=body), range(15)))
        assert sorted(each.status_code for each in starts) == [201] * 5 + [429] * 10
        refused = next(each for each in starts if each.status_code == 429)
        assert (refused.headers["retry-after"], "ROUNDEL_MAX_ACTIVE_RUNS" in refused.text) == ("1", True)
        path = next(each for each in starts if each.status_code == 201).headers["location"]
        polls = [pool.submit(roundel.http.get, path, params={"wait": 60}) for _ in range(20)]
        until(lambda: roundel.processes[0].metric("roundel_http_requests_open") == 20)
        assert "ROUNDEL_MAX_REQUESTS" in roundel.http.get(path).json()["detail"]
        roundel.open_gate("g")
        assert {poll.result().json()["status"] for poll in polls} == {"succeeded"}
    assert (roundel.run(team(call("echo"))).status, waiting[0].cancel().status) == ("succeeded", "cancelled")
