"""Conversations, threads and budgets, through restarts and moves between orchestrators."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundel import ApiError, Delta
from tests.support.acting_models import MODEL_KEY, staged
from tests.support.deployment import QUICK, SERVICES, agent, team
from tests.support.fake_models import FORMATS, KEY_VARIABLE, Says
from tests.support.waiting import until

PRICE = {"input": 10, "output": 80}
CHAT = agent("openai-compatible", "look")


@pytest.fixture(scope="module")
def stage():
    with staged() as stage:
        yield stage


@pytest.fixture(scope="module")
def roundel(deploy_for_module, stage):
    models = {format: fake.config() for format, fake in stage.fakes.items()}
    models["priced"] = stage.fakes["openai"].config(price=PRICE, max_output_tokens=1000, concurrency=20)
    models["narrow"] = stage.fakes["anthropic"].config(context_window=1500, max_output_tokens=200)
    configuration = {"models": models, "permissions": {"tools": {"send_email": "allow"}}}
    roundel = deploy_for_module(*SERVICES, configuration=configuration, environment=QUICK | {KEY_VARIABLE: MODEL_KEY})
    yield roundel
    assert [fake.refused for fake in stage.fakes.values()] == [[], [], []]
    assert roundel.logged("error") == []


def restart_the_orchestrator(roundel):
    orchestrator = roundel.of("orchestrator")[0]
    orchestrator.kill()
    orchestrator.start().ready()


def said(request):
    return [turn.text for turn in request.messages]


def refusal(act):
    with pytest.raises(ApiError) as refused:
        act()
    return refused.value.status, refused.value.code


@pytest.mark.long
def test_after_an_approval_and_a_restart_signatures_come_back_and_sub_agents_send_one_email(roundel, stage):
    def both(order):
        return Says(calls=[("send_email", {"to": order}), ("refund", {"order": order, "cents": 5})], signed=True)

    cues = {format: stage.cue(both(format), Says("Refunded.")) for format in FORMATS}
    roundel.client.definitions.apply([agent(format, name=format) for format in FORMATS])
    tasks = [("task", {"agent": format, "prompt": cue}) for format, cue in cues.items()]
    run = roundel.client.runs.start(
        agent("anthropic"), boss := stage.cue(Says(calls=tasks, signed=True), Says("Done."))
    )
    reviews = roundel.pending(run, 3)
    roundel.restart()
    for review in reviews:
        roundel.client.reviews.decide(review.id, "approve")
    assert [each.status for each in roundel.ended(run).subagents] == ["completed"] * 3
    assert (len(roundel.ledger(run, "send_email")), len(roundel.ledger(run, "refund"))) == (3, 3)
    assert [stage.heard(cue)[-1].messages[1].signed for cue in (*cues.values(), boss)] == [True] * 4
    assert [("Refunded." in text, "send_email" in text) for text in said(stage.heard(boss)[-1])[2:]] == [
        (True, True)
    ] * 3


@pytest.mark.long
def test_a_message_is_delivered_once_though_the_orchestrator_is_killed_and_one_at_the_end_is_answered(roundel, stage):
    final = stage.held("Done.")
    run = roundel.client.runs.start(
        CHAT, cue := stage.cue(Says(calls=[("look", {"gate": "steer"})]), final, Says("Also."))
    )
    until(lambda: roundel.ledger(run))
    run.send("Hurry")
    run.withdraw(run.send("Never mind").id)
    restart_the_orchestrator(roundel)
    roundel.open_gate("steer")
    until(lambda: len(stage.heard(cue)) == 2)
    assert roundel.cli("runs", "send", run.id, "One more thing").returncode == 0
    final.go.set()
    assert run.result(90) == "Also."
    assert said(stage.heard(cue)[-1])[2:] == ["seen", "Hurry", "Done.", "One more thing"]
    assert refusal(lambda: run.send("Too late")) == refusal(run.pause) == (409, "run_ended")


@pytest.mark.long
def test_a_pause_and_a_threads_queue_outlast_a_restart(roundel, stage):
    first = stage.held("1")
    cue, start = stage.cue(first, Says("2"), Says("4")), roundel.client.runs.start
    runs = [start(CHAT, input, thread="queue") for input in (cue, "two", "three", "four")]
    assert [run.status for run in runs] == ["running", "queued", "queued", "queued"]
    assert (runs[0].pause().status, runs[2].cancel().status) == ("running", "cancelled")
    first.go.set()
    assert runs[0].wait(30).status == "paused"
    restart_the_orchestrator(roundel)
    assert roundel.cli("runs", "resume", runs[0].id).returncode == 0
    assert runs[3].result(90) == "4"
    assert said(stage.heard(cue)[-1]) == [cue, "1", "two", "2", "four"]
    assert [run.id for run in roundel.client.runs.list(thread="queue")] == [run.id for run in reversed(runs)]


def test_a_busy_thread_can_refuse_or_be_steered_once_for_each_key(roundel, stage):
    first = stage.held("1")
    cue = stage.cue(first, Says("2"))

    def start(input, **more):
        return roundel.client.runs.start(CHAT, input, thread="busy", **more)

    run = start(cue)
    assert refusal(lambda: start("no", on_busy="reject")) == (409, "thread_busy")
    assert {start("also", on_busy="steer", idempotency_key="k").id for _ in range(2)} == {run.id}
    first.go.set()
    assert (run.result(30), start("also", on_busy="steer", idempotency_key="k").id) == ("2", run.id)
    assert said(stage.heard(cue)[-1]) == [cue, "1", "also"]


def test_runs_that_arrive_at_once_each_see_all_before_them(roundel, stage):
    cue = stage.cue(lambda request: Says(str(request.replies)))
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: roundel.client.runs.start(CHAT, cue, thread="crowd"), range(16)))
    assert sorted(int(run.result(60)) for run in runs) == list(range(16))
    pages, after = [], "0"
    while after:
        page = roundel.http.get("/v1/threads/crowd/messages", params={"limit": 5, "after": after}).json()
        pages, after = [*pages, *page["items"]], page["next"]
    assert [each["text"] for each in pages[1::2]] == list(map(str, range(16)))


@pytest.mark.long
def test_a_long_thread_is_read_back_as_it_was_summarised(roundel, stage):
    cue = stage.cue(Says("word " * 120, signed=True))
    runs = []
    for nth in range(24):
        runs.append(roundel.client.runs.start(agent("narrow", []), f"{cue} {nth}", thread="long").wait(60))
        if nth == 20:
            restart_the_orchestrator(roundel)
    assert any(roundel.events(run, "context.compressed") for run in runs)
    last_prompts = [run.prompt(roundel.events(run, "model.requested")[-1]["seq"]) for run in reversed(runs)]
    assert last_prompts[::-1] == [request.body for request in stage.heard(cue)]
    assert len(list(roundel.client.thread("long"))) == 48


def test_twenty_children_spend_no_more_than_a_dollar_through_a_restart(roundel, stage):
    midway, restarted = threading.Event(), threading.Event()

    def turn(request):
        if len(stage.heard(cue)) in (3, 4):
            midway.set()
            restarted.wait(60)
        return Says(calls=[("echo", {})], output_tokens=1000 if len(stage.heard(cue)) % 2 else 300)

    cue = stage.cue(turn)
    roundel.client.definitions.apply([agent("priced", "echo", name="spender")])
    run = roundel.client.runs.start(team(*[{"agent": "spender"}] * 20, strategy="parallel"), cue, budget={"usd": 1})
    assert midway.wait(60)
    restart_the_orchestrator(roundel)
    restarted.set()
    assert roundel.ended(run).error.code == "budget_exceeded"
    assert "model_lost" in {event["data"]["error"]["code"] for event in roundel.events(run, "model.failed")}
    bills = [each.billed for each in stage.heard(cue) if each.billed]
    assert 0.1 < sum(read * PRICE["input"] + written * PRICE["output"] for read, written in bills) / 1e6 <= 1


def test_a_person_tops_a_budget_up(roundel, stage):
    cue = stage.cue(Says(calls=[("look", {})]), Says("Done."))
    run = roundel.client.runs.start(CHAT, cue, budget={"steps": 1, "on_limit": "ask"})
    (review,) = roundel.pending(run)
    assert refusal(lambda: roundel.client.reviews.decide(review.id, "modify", value={"steps": -1}))[0] == 422
    assert roundel.cli("reviews", "decide", review.id, "modify", "--value", '{"steps": 2}').returncode == 0
    assert run.result(30) == "Done."


@pytest.mark.long
def test_streams_go_on_and_can_be_cancelled_after_their_shard_has_moved(roundel, stage):
    turn = stage.held("So far")
    runs = [roundel.client.runs.start(CHAT, stage.cue(turn)) for _ in range(10)]
    until(lambda: all(roundel.events(run, "model.requested") for run in runs))
    (second,) = roundel.start("orchestrator")
    until(lambda: second.metric("roundel_shards_held") == 32)
    for run in runs:
        assert next(each for each in run.stream() if isinstance(each, Delta)).text == "So far"
        run.cancel()
        assert roundel.ended(run).status == "cancelled"
        assert [event["data"].get("partial") for event in roundel.events(run, "model.failed")] == ["So far"]
