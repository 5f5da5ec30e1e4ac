"""A running worker: what grants do not cover, how its answers travel, and claims that share a statement."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import nats
import pytest

from roundel_bus import subjects
from roundel_contracts.ids import run_id
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Approval
from roundel_contracts.tool_calls import QUEUE, CallTool
from roundel_core.tool_calls import call_digest
from tests.support.deployment import call, inserts_held, team
from tests.support.waiting import until

FOUR_EYES = {"tool": "send_email", "action": "ask", "review": {"exclude_requester": True}}
CONFIRMED, BATCHES = subjects.requests("*", "run.record_tool_answer"), subjects.tool_answers("*")
LOSE_BATCHES = """
import os
from roundel_orchestrator.effects.dispatcher import Dispatcher

def take(self, message, take=Dispatcher.take_tool_answers):
    if not os.path.exists(f"{os.environ['LEDGER']}/gate-lose"):
        take(self, message)

Dispatcher.take_tool_answers = take
"""


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    roundel = deploy_for_module(configuration={"permissions": {"tools": {"pay": "allow"}, "rules": [FOUR_EYES]}})
    roundel.start("dev", **roundel.patched(LOSE_BATCHES))
    yield roundel
    assert roundel.logged("error") == []


@contextmanager
def listening(roundel, subject):
    """Gives a function that returns the messages so far, and one that publishes."""
    with asyncio.Runner() as runner:
        client, heard = runner.run(nats.connect(roundel.nats.url)), []

        async def hear(message):
            heard.append(json.loads(message.data or "{}"))  # A large body is in Postgres.

        def so_far():
            runner.run(client.flush())
            runner.run(asyncio.sleep(0.01))
            return heard

        runner.run(client.subscribe(subject, cb=hear))
        so_far()
        yield so_far, lambda subject, body: runner.run(client.publish(subject, body))
        runner.run(client.close())


def answer_to(roundel, arguments, **fields):
    """The worker's answer to a call of `send_email` that is put straight in its queue."""
    run = run_id(os.urandom(12))
    work = CallTool(
        run=run, request_seq=1, effect=run, key=run, step="a", tool="send_email", arguments=arguments,
        pinned_effect="write", started_by="ada", metadata={}, workspace="default", traceparent="", epoch=0, **fields,
    )  # fmt: skip
    with listening(roundel, CONFIRMED) as (heard, publish):
        publish(subjects.work(QUEUE, run), work.to_bytes())
        return until(lambda: [each for each in heard() if each["run"] == run])[0]["answer"]["answer"]


def test_a_grant_gives_way_to_the_write_gate(roundel):
    run = roundel.run(team(call("send_email")))
    grace = roundel.http_as(roundel.key("admin", "grace")["key"])
    decision = {"decision": "approve", "remember": "workspace"}
    grace.post(f"/v1/reviews/{run.reviews[0].id}/decision", json=decision).raise_for_status()
    assert roundel.ended(run).status == "succeeded"
    seen = Approval(review="rev_1", digest=call_digest("send_email", {}), policy=Policy(exclude_requester=True))
    assert answer_to(roundel, {}, barred=["lin"]) == "returned"
    assert answer_to(roundel, {}, barred=["lin", "grace"]) == "ask"
    assert answer_to(roundel, {}, must_ask=True, check_only=True) == "ask"
    assert answer_to(roundel, {}, approval=seen) == "ask"
    assert answer_to(roundel, {}, identity="another") == "allowed"
    assert len(roundel.ledger(tool="send_email")) == 2


def test_quick_reads_are_answered_together_and_a_slow_or_large_one_is_confirmed_alone(roundel):
    members = [call("look", gate="slow"), call("filler", size=300_000), *[call("look_async")] * 30]
    with listening(roundel, BATCHES) as (batches, _), listening(roundel, CONFIRMED) as (confirmed, _):
        run = roundel.client.runs.start(team(*members, strategy="parallel"))
        until(lambda: len(roundel.events(run, "tool.completed")) == 31)
        with listening(roundel, subjects.work(QUEUE)) as (resent, _):
            until(resent)
        roundel.open_gate("slow")
        assert (roundel.ended(run).status, len(roundel.ledger(run))) == ("succeeded", 31)
        batched = sum(len(batch["answers"]) for batch in batches())
        assert len(batches()) < batched <= 30 and confirmed()


def test_a_read_whose_answer_is_lost_is_sent_again_and_then_confirmed(roundel):
    roundel.open_gate("lose")
    run = roundel.run(team(call("look_async")))
    (roundel.folder / "gate-lose").unlink()
    assert (run.status, len(roundel.ledger(run))) == ("succeeded", 2)


def test_a_write_whose_answer_is_lost_is_answered_from_its_claim(roundel):
    roundel.open_gate("lose")
    run = roundel.run(team(call("pay")))
    (roundel.folder / "gate-lose").unlink()
    assert (run.status, run.reviews, len(roundel.ledger(run))) == ("succeeded", (), 1)


def test_a_wait_for_a_new_run_is_answered_from_memory_as_the_log_would_answer(roundel):
    stranger = {"X-Workspace-Id": "elsewhere"}
    roundel.http.post("/v1/workspaces", json={"id": "elsewhere"}).raise_for_status()
    run = roundel.client.runs.start(team(call("look", gate="awaited"), call("echo", value=1.5)))
    with listening(roundel, subjects.requests("*", "run.await")) as (waits, _), ThreadPoolExecutor() as threads:
        assert roundel.http.get(f"/v1/runs/{run.id}?wait=1", headers=stranger).status_code == 404
        run = roundel.client.runs.start(team(call("look", gate="awaited"), call("echo", value=1.5)))
        waited = threads.submit(roundel.http.get, f"/v1/runs/{run.id}?wait=60")
        until(waits)
        roundel.open_gate("awaited")
        assert waited.result().json()["status"] == "succeeded"
    assert waited.result().content == roundel.http.get(f"/v1/runs/{run.id}").content


def test_writes_that_wait_for_their_claims_share_a_commit_and_each_runs_once(roundel):
    (dev,) = roundel.processes
    with inserts_held(roundel.database_url, "roundel.claims"):
        run = roundel.client.runs.start(team(*[call("pay", after="paid")] * 20, strategy="parallel"))
        until(lambda: dev.metric("roundel_tool_calls_in_hand") == 20)
        until(lambda: dev.metric("roundel_tool_processes") >= 20)  # Each is admitted in its own, and then claims.
    until(lambda: len(roundel.ledger(run, "pay")) == 20)
    commits = roundel.sql("SELECT DISTINCT xmin::text FROM roundel.claims WHERE run = $1", run.id)
    roundel.open_gate("paid")
    assert (roundel.ended(run).status, len(roundel.ledger(run, "pay")), len(commits) <= 10) == ("succeeded", 20, True)
