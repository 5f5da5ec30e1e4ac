"""What only LangGraph has: nodes of the user's own, subgraphs, interrupts and middleware."""

import json
import re

import pytest
from langgraph.graph import MessagesState, StateGraph

from roundel import WorkflowError
from roundel.integrations.langgraph import durable
from tests.frameworks.project import GATES, decide, did, files_of, next_review, options_for, output, task, use
from tests.support.fake_models import Raw, Says
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("afresh")

REFUSED = re.findall(r'^    "(.+?)": lambda', files_of("graphs")["workflows/desk.py"].partition("is refused")[2], re.M)


@pytest.fixture(scope="module")
def roundel(deploy_for_module, model):
    with deploy_for_module("dev", **options_for("graphs", model)) as deployment:
        yield deployment
        assert deployment.logged("error") == []


def start(roundel, name, *turns, reads=(), **options):
    return roundel.client.runs.start("graph", {"name": name, "text": task(*turns), "reads": list(reads)}, **options)


@pytest.mark.parametrize("name", ["async", "sync", "astream", "react", "nested"])
def test_a_graphs_requests_and_calls_are_steps_and_replay(roundel, model, name):
    run = start(roundel, name, [use("lookup", "a"), use("lookup", "b")], [use("repay", "a", 9000)]).wait(60)
    assert sorted(did(roundel)) == ["lookup a", "lookup b"], (run.error, run.paused_for)
    run = decide(roundel, run, "modify", value={"order": "a", "cents": 20})
    assert re.search("lookup b None . repay a 20.*A reviewer changed", output(run)["said"][-1], re.S)
    assert (len(model.requests), len(roundel.events(run, "model.completed"))) == (3, 3)
    assert run.usage.cost_usd == pytest.approx(sum(read + 2 * written for read, written in model.billed) / 1e6)
    prompt = run.prompt(roundel.events(run, "model.requested")[-1]["seq"])
    assert [it["role"] for it in prompt["messages"]] == [it.role for it in model.requests[-1].messages]
    if name in ("sync", "nested"):
        assert (replayed := roundel.cli("replay", run.id)).returncode == 0, replayed.stdout + replayed.stderr


def test_a_node_that_returns_all_its_messages_does_not_store_them_again(roundel):
    run = start(roundel, "sync", *([use("lookup", f"order-{nth:02}")] for nth in range(20))).wait(60)
    stored = json.dumps(roundel.events(run, "step.succeeded")[:-1])
    assert output(run) and stored.count("order-00") == stored.count("order-18")


def test_after_a_kill_no_node_runs_again_unasked(roundel, model):
    """One run waits at an interrupt. Two are in the model request of a node, which only one has listed as a read."""
    waiting = start(roundel, "mail").wait(60)
    writing, reading = start(roundel, "mail", "model"), start(roundel, "async", "model", reads=["think"])
    until(lambda: len(model.requests) == 3)
    roundel.restart()
    GATES["model"].set()
    assert output(roundel.ended(reading))["said"][-1] == "Done: "
    assert roundel.pending(writing)[0].kind == "repeat"
    assert decide(roundel, writing, "reject").error.code == "rejected"
    state = output(decide(roundel, waiting, "modify", value="Yes."))
    receipt = "Receipt(amount=Decimal('1.10'), day=datetime.date(2026, 1, 2))"
    assert state == {"said": ["Done: "], "notes": [receipt, "'Yes.'", "'pay a None'"]}
    assert (sorted(did(roundel)), len(model.requests)) == (["mail after", "mail before", "mail before", "pay a"], 4)


def test_a_fork_after_a_nodes_request_keeps_the_answer_and_asks_before_the_node_runs_again(roundel, model):
    run = start(roundel, "mail").wait(60)
    fork = run.fork(roundel.events(run, "model.completed")[0]["seq"]).wait(60)
    assert (roundel.pending(fork)[0].kind, did(roundel)) == ("repeat", ["mail before", "mail after"])
    decide(roundel, fork, "approve")
    assert (did(roundel), len(model.requests)) == (["mail before", "mail after"] * 2, 1)


@pytest.mark.parametrize("name", ["mail", "breakpoint"])
def test_nothing_goes_past_a_rejected_interrupt(roundel, name):
    assert decide(roundel, start(roundel, name), "reject").error.code == "rejected"
    assert "pay a" not in did(roundel)


def test_each_tools_interrupts_get_their_own_answers_and_a_rejection_reaches_the_model(roundel):
    run = start(roundel, "async", [use("confirm", "a"), use("confirm", "b")], [use("repay", "c", 1)], reads=["confirm"])
    roundel.client.reviews.decide(next_review(roundel, run, "Really a?").id, "approve")
    roundel.client.reviews.decide(next_review(roundel, run, "much").id, "modify", value=7)
    roundel.client.reviews.decide(next_review(roundel, run, "Really b?").id, "reject", feedback="Not b.")
    said = output(roundel.ended(run))["said"][-1]
    assert (did(roundel), "Not b." in said) == (["confirm a 7", "repay c 1"], True), said


def test_a_write_that_interrupts_is_approved_once(roundel):
    run = start(roundel, "react", [use("confirm", "a")])
    for message in ("confirm", "Really a?", "much"):
        roundel.client.reviews.decide(next_review(roundel, run, message).id, "approve")
    assert output(roundel.ended(run)) and did(roundel) == ["confirm a True"]


def test_a_tool_may_read_and_update_the_state_and_ask_a_model(roundel):
    run = start(roundel, "async", [use("remember", "a")], [use("look_closely", "b")], reads=["remember"]).wait(60)
    assert (output(run)["said"][-1], output(run)["notes"]) == ("Done: 2 so far | Done: b", ["'a'"])
    assert len(roundel.events(run, "model.completed")) == 4


def test_what_the_author_spelt_out_is_no_repeat(roundel):
    assert output(start(roundel, "fan_out").wait(60))["notes"] == ["'pay a None'"] * 2
    run = start(roundel, "retried")
    next_review(roundel, run)
    until(lambda: did(roundel).count("flaky a") == 2)
    assert output(decide(roundel, run, "approve")) and roundel.cli("replay", run.id).returncode == 0


def test_a_retry_policy_judges_the_nodes_own_exception(roundel):
    assert (roundel.ended(start(roundel, "not_retried")).error.code, did(roundel)) == ("tool_error", ["flaky a"])


def test_a_middlewares_hook_is_a_step_and_its_approval_is_the_calls_review(roundel):
    run = start(roundel, "audited", [use("wire", "a", 1)])
    assert (roundel.pending(run)[0].kind, did(roundel)) == ("tool_approval", ["audit a"])
    run = decide(roundel, run, "approve")
    assert output(run) and did(roundel) == ["audit a", "wire a 1", "audit a"]


def test_a_middleware_falls_back_to_another_model(roundel):
    run = start(roundel, "fallback").wait(60)
    assert output(run) and [len(roundel.events(run, f"model.{it}")) for it in ("failed", "completed")] == [1, 1]


def test_usage_that_a_stream_lacks_is_estimated_and_says_so(roundel):
    (answer,) = roundel.events(start(roundel, "no_usage_in_a_stream").wait(60), "model.completed")
    assert answer["data"]["usage"]["estimated"] and answer["data"]["usage"]["cost_usd"] > 0


def test_a_stream_is_cut_at_what_the_budget_has_set_aside(roundel, model, monkeypatch):
    monkeypatch.setattr(model, "answer", lambda request: Says("word " * 100 for _ in range(1000)))
    run = start(roundel, "sync", budget={"usd": 0.01}).wait(60)
    assert (run.error.code, 0 < run.usage.cost_usd <= 0.01) == ("model_output_limit", True)


def test_reasoning_that_streams_beside_the_text_counts_towards_that_cut(roundel, model, monkeypatch):
    def chunk(delta, finish=None):
        return {"id": "a", "model": "fake", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    thoughts = [chunk({"role": "assistant", "reasoning_content": "hm "})] * 5000
    used = {"prompt_tokens": 10, "completion_tokens": 5001, "total_tokens": 5011}
    stream = [*thoughts, chunk({"content": "Yes."}, "stop") | {"usage": used}, b"data: [DONE]\n\n"]
    monkeypatch.setattr(model, "answer", lambda request: Raw(stream))
    run = start(roundel, "sync", budget={"usd": 0.005}).wait(60)
    assert (run.error.code, 0 < run.usage.cost_usd <= 0.005) == ("model_output_limit", True)


def test_hidden_reasoning_cannot_overspend_a_budget(roundel, model, monkeypatch):
    monkeypatch.setattr(model, "model", "gpt-5")
    monkeypatch.setattr(model, "answer", lambda request: Says("Yes.", output_tokens=request.max_tokens or 100_000))
    refused = start(roundel, "reasoning", budget={"tokens": 50_000}).wait(60)
    assert (refused.error.code, model.requests) == ("budget_exceeded", [])
    assert "give gpt-5 a max_tokens" in refused.error.message
    for name, budget in (
        ("reasoning_briefly", {"tokens": 50_000}),
        ("reasoning", {"tokens": 150_000}),
        ("reasoning", None),
    ):
        assert output(start(roundel, name, budget=budget).wait(60))["said"][-1] == "Yes."


def test_a_providers_error_in_a_node_is_the_runs(roundel):
    assert start(roundel, "async", 400).wait(60).error.code == "model_error"


def test_a_structured_answer_has_its_type(roundel):
    run = start(roundel, "typed", [["Receipt", {"amount": "2.50", "day": "2026-01-02"}]]).wait(60)
    assert "Decimal('2.50')" in output(run)["notes"][0]


def test_a_checkpointers_thread_lasts_for_one_workflow(roundel):
    assert [output(roundel.run("remembering")) for _ in range(2)] == ["3", "3"]


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_recorded_is_refused_by_name(roundel, model, name):
    run = start(roundel, name, [use("repay", "a", 1)]).wait(60)
    assert run.error and (run.error.code, name in run.error.message) == ("not_durable", True), (
        run.error,
        run.paused_for,
    )
    assert (did(roundel), len(model.requests)) == ([], len(roundel.events(run, "model.completed")))


def test_a_sync_invoke_of_a_node_is_refused_by_name():
    graph = durable(StateGraph(MessagesState).add_node("think", lambda state: {}).set_entry_point("think").compile())
    with pytest.raises(WorkflowError, match=r"sync `invoke` of the node think .* `await graph.ainvoke`"):
        graph._graph.invoke({"messages": []})
