"""`concurrency_limit` and `active_runs`, in a running Roundel."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import pytest

from roundel_contracts.ids import SHARDS, shard_of
from tests.support.deployment import QUICK, call, inserts_held, script, team
from tests.support.refusals import refused
from tests.support.waiting import until

PER_CUSTOMER = {"key": "${input.customer}", "limit": 1}
ANN, BOB = {"customer": "ann"}, {"customer": "bob"}
WORKFLOW = """
from roundel import WorkflowContext, workflow

@workflow(concurrency_limit={"key": "${metadata.tenant}", "limit": 1})
async def in_python(ctx: WorkflowContext) -> int:
    return await ctx.wait_for("go")
"""
ENDINGS = "('run.succeeded', 'run.failed', 'run.cancelled')"


@pytest.fixture(scope="module")
def shared(deploy_for_module):
    return deploy_for_module(
        "dev",
        files={"workflows/limited.py": WORKFLOW},
        configuration={"models": {"default": script("First.", "Second.")}, "expose": {"definitions": ["exposed"]}},
        environment={"ROUNDEL_MAX_QUEUED_RUNS": "3"},
    )


@pytest.fixture
def roundel(shared):
    yield shared
    assert shared.logged("error") == []


def store(roundel, name, *members, limit=PER_CUSTOMER):
    roundel.client.definitions.apply([team(*members or [{"wait": "go"}], name=name, concurrency_limit=limit)])


def statuses(roundel, *runs):
    return [roundel.client.runs.get(run.id).status for run in runs]


def finish(roundel, run):
    roundel.client.signals.send("go", 1, run=run.id)
    assert run.result(30) == 1


def begun(roundel, run):
    until(lambda: statuses(roundel, run) != ["queued"])


def test_runs_of_one_key_go_in_order_and_a_cancel_or_an_erasure_loses_no_slot(roundel):
    store(roundel, "ordered")
    first, second, third, fourth, other = (roundel.client.runs.start("ordered", it) for it in (*[ANN] * 4, BOB))
    assert [run.status for run in (first, second, other)] == ["sleeping", "queued", "sleeping"]
    assert (first.queued_for, second.queued_for.code) == (None, "concurrency_limit")
    assert "concurrency_limit of ordered is 1 for 'ann'" in second.queued_for.message
    assert [run.id for run in roundel.client.runs.list(status="queued")] == [fourth.id, third.id, second.id]
    one_too_many = roundel.http.post("/v1/runs", json={"target": "ordered", "input": ANN})
    assert (one_too_many.status_code, "ROUNDEL_MAX_QUEUED_RUNS" in one_too_many.text) == (429, True)
    assert second.cancel().status == "cancelled"
    second.erase()
    assert statuses(roundel, third, fourth) == ["queued", "queued"]
    first.cancel()
    begun(roundel, third)
    first.erase()
    assert statuses(roundel, fourth) == ["queued"]
    finish(roundel, third)
    finish(roundel, fourth)
    assert [frame.type for frame in fourth.timeline()][:4] == [
        "run.started",
        "run.queued",
        "run.admitted",
        "step.started",
    ]


def test_a_python_workflow_and_its_forks_share_the_limit(roundel):
    first, second = (roundel.client.runs.start("in_python", metadata={"tenant": it}) for it in (7, "7"))
    fork = first.fork(until(lambda: roundel.events(first, "signal.awaited"))[0]["seq"])
    assert (second.status, fork.status) == ("queued", "queued")
    assert first.fork(1).cancel().status == first.fork(4).cancel().status == "cancelled"
    finish(roundel, first.fork(4, metadata={"tenant": 8}))
    for run in (first, second, fork):
        finish(roundel, run)


def test_a_threads_run_takes_its_place_only_when_the_thread_is_free_and_keeps_the_conversation(roundel):
    limit = {"limit": 1}
    roundel.client.definitions.apply([{"name": "chat", "prompt": "Chat.", "concurrency_limit": limit}])
    store(roundel, "chat_gate", limit=None)
    holder = roundel.client.runs.start("chat_gate", thread="t")
    first, second = (roundel.client.runs.start("chat", "Hello", thread="t") for _ in range(2))
    assert first.queued_for.code == "thread_busy"
    assert roundel.client.runs.start("chat", "Hello").result(30) == "First."
    holder.cancel()
    assert second.wait(30).steps[0].name == "chat"
    said = json.dumps(second.prompt(roundel.events(second, "model.requested")[0]["seq"]))
    assert said.count("Hello") == 2


@pytest.mark.parametrize(
    "input", [None, {}, {"customer": None}, {"customer": ""}, {"customer": 7.0}, {"customer": [1]}]
)
def test_a_run_with_no_clear_key_is_refused(roundel, input):
    store(roundel, "keyed")
    with refused(422, "invalid_input", "input.customer: The concurrency_limit of keyed needs this"):
        roundel.client.runs.start("keyed", input)
    with refused(422, "invalid_input", "input.customer"):
        roundel.client.schedules.create("never", "keyed", input, cron="@yearly")


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"key": "input.customer", "limit": 1}, "same text for every run"),
        ({"key": "${steps.a.output}", "limit": 1}, "Write ${input…} or ${metadata…}"),
        ({"limit": 0}, "concurrency_limit.limit"),
        (3, "concurrency_limit"),
    ],
)
def test_a_mistake_in_a_limit_is_named(roundel, limit, words):
    with refused(422, "invalid_definition", words):
        store(roundel, "wrong", limit=limit)


@pytest.mark.long
@pytest.mark.parametrize("thread", [None, "again"])
def test_a_retry_joins_the_end_of_the_queue_even_that_of_a_run_cancelled_in_it(roundel, thread):
    store(roundel, name := f"retried-{thread}", {"wait": "go"}, call("echo", value=1))
    stopped = roundel.ended(roundel.client.runs.start(name, ANN, thread=thread).cancel())
    holder = roundel.client.runs.start(name, ANN)
    until(lambda: statuses(roundel, holder) == ["sleeping"])
    retry = stopped.retry()
    assert (retry.status, retry.queued_for.code) == ("queued", "concurrency_limit")
    never_began = roundel.client.runs.start(name, ANN, thread=thread).cancel()
    again, last = retry.cancel().retry(), never_began.retry()
    assert last.queued_for.code == ("thread_busy" if thread else "concurrency_limit")
    finish(roundel, holder)
    begun(roundel, again)
    assert statuses(roundel, last) == ["queued"]
    finish(roundel, again)
    finish(roundel, last)


@pytest.mark.long
def test_a_run_that_was_queued_replays_the_same(roundel):
    first, second = (roundel.client.runs.start("in_python", metadata={"tenant": "replayed"}) for _ in range(2))
    fork = first.fork(4)
    for run in (first, second, fork):
        finish(roundel, run)
    for run in (second, fork):
        assert json.loads(roundel.cli("replay", run.id, "--json").stdout)[0]["same"]


@pytest.mark.long
def test_runs_that_schedules_triggers_hooks_and_protocols_start_are_queued_too(roundel):
    asking = {"model": "exposed", "messages": [{"role": "user", "content": "Hello"}]}
    store(roundel, "exposed", limit={"limit": 1})
    holder = roundel.client.runs.start("exposed")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(roundel.http.post, "/openai/v1/chat/completions", json=asking)
        queued = until(lambda: next(roundel.client.runs.list(target="exposed", status="queued"), None))
        for run in (holder, roundel.client.runs.get(queued.id)):
            finish(roundel, run)
        assert answer.result().json()["choices"][0]["message"]["content"] == "1"
    triggers = {
        "by_cron": {"cron": "* * * * * *"},
        "by_event": {"event": "schedule.fired"},
        "by_hook": {"on": "webhook"},
    }
    for name, trigger in triggers.items():
        nodes = [{"id": "start", "type": "trigger", **trigger}, {"id": "hold", "type": "wait", "wait": "go"}]
        graph = {"name": name, "nodes": nodes, "edges": [{"from": "start", "to": "hold"}]}
        roundel.client.definitions.apply([graph | {"concurrency_limit": {"limit": 1}}])
        roundel.client.runs.start(name)
    roundel.http.post("/v1/hooks/by_hook", json={})
    for name in triggers:
        queued = until(lambda name=name: next(roundel.client.runs.list(target=name, status="queued"), None))
        assert len(list(roundel.client.runs.list(target=name, status="sleeping"))) == 1
        roundel.client.definitions.delete(name)
    assert "concurrency_limit of by_hook is 1. " in roundel.cli("runs", "show", queued.id).stdout


def two_orchestrators(deploy):
    roundel = deploy("orchestrator", "orchestrator", "tools", "gateway", environment=QUICK)
    until(lambda: [each.metric("roundel_shards_held") for each in roundel.of("orchestrator")] == [SHARDS / 2] * 2)
    return roundel


@pytest.mark.long
def test_a_limit_holds_with_two_orchestrators_through_kills_cancels_and_erasures(deploy):
    roundel, chance = two_orchestrators(deploy), random.Random(1)
    store(roundel, "busy", call("look_async", gate="${input.gate}", seconds=0.15), limit=PER_CUSTOMER | {"limit": 3})

    def through_a_kill(orchestrator, gate):
        inputs = [{"gate": gate, **customer} for customer in (ANN, BOB)] * 30
        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(lambda it: roundel.client.runs.start("busy", it), inputs))
        assert {shard_of(run.id) < SHARDS / 2 for run in runs} == {True, False}
        until(lambda: statuses(roundel, *runs).count("queued") == 54)
        assert sum(each.metric("roundel_runs_active") for each in roundel.of("orchestrator")) == 6
        for run in [*runs[:3], *chance.sample(runs[3:], 5)]:
            roundel.ended(run.cancel()).erase()
        assert roundel.http.post("/v1/projections/rebuild?service=orchestrator").is_success
        before = len(roundel.ledger())
        roundel.open_gate(gate)
        until(lambda: len(roundel.ledger()) > before + 10)
        orchestrator.kill()
        assert [roundel.ended(run).status for run in runs].count("succeeded") == 52
        return runs

    first, second = roundel.of("orchestrator")
    runs = through_a_kill(first, "one")
    first.start().ready()
    until(lambda: first.metric("roundel_shards_held") == SHARDS / 2)
    runs += through_a_kill(second, "two")
    for ours in ([run.id for run in runs[::2]], [run.id for run in runs[1::2]]):
        wanted = f"stream = ANY ($1) AND (type IN {ENDINGS} OR type IN ('run.queued', 'run.admitted'))"
        events = roundel.sql(f"SELECT stream, type FROM roundel.events WHERE {wanted} ORDER BY position", ours)
        admitted = {run for run, type in events if type == "run.admitted"}
        changes = ({"run.queued": 0, "run.admitted": 1}.get(type, -(run in admitted)) for run, type in events)
        assert max(accumulate(changes)) == 3
        queue = []
        for run, type in events:
            if type == "run.admitted":
                assert run in queue[:3], "it overtook another"
            else:
                queue.append(run) if type == "run.queued" else queue.remove(run)
    until(lambda: not roundel.sql("SELECT FROM roundel.run_queues"))
    assert roundel.logged("error") == []


@pytest.mark.long
def test_active_runs_holds_for_two_orchestrators_and_a_start_that_dies_keeps_no_slot(deploy):
    roundel = two_orchestrators(deploy)
    roundel.client.workspaces.set_limits("default", active_runs=3)
    store(roundel, "plain", call("look_async", gate="go"), limit=None)
    store(roundel, "keyed", call("look_async", gate="go"))

    def start(nth):
        body = {"target": ("plain", "keyed")[nth % 2], "input": {"customer": nth}}
        return roundel.http.post("/v1/runs", json=body)

    def race():
        with ThreadPoolExecutor(12) as pool:
            answers = list(pool.map(start, range(24)))
        assert sorted(answer.status_code for answer in answers) == [201] * 3 + [429] * 21
        return [roundel.client.runs.get(answer.json()["id"]) for answer in answers if answer.is_success]

    for run in race():
        roundel.ended(run.cancel())
    with ThreadPoolExecutor(1) as pool, inserts_held(roundel.database_url, "roundel.events") as waits:
        pool.submit(start, 0)
        until(waits)
        assert (
            len(roundel.sql("SELECT FROM roundel.run_reservations WHERE run NOT IN (SELECT id FROM roundel.runs)")) == 1
        )
        for orchestrator in roundel.of("orchestrator"):
            orchestrator.kill()
        roundel.sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted AND objid = 4242")
    for orchestrator in [each.start() for each in roundel.of("orchestrator")]:
        orchestrator.ready()
    until(lambda: [each.metric("roundel_shards_held") for each in roundel.of("orchestrator")] == [SHARDS / 2] * 2)
    race()
