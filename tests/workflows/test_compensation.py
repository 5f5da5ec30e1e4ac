"""Writes are undone, the last first and once each."""

import time

import pytest

from tests.history.conftest import code_of
from tests.support.deployment import call, team
from tests.support.waiting import until
from tests.workflows.conftest import decide, did
from tests.workflows.test_workflows import replays

UNDONE = ["post before", "post a", "post b", "unpost b", "unpost a"]


def start(roundel, then, ids=("a", "b")):
    return roundel.run("undoes", {"ids": ids, "then": then})


@pytest.mark.parametrize(("then", "code"), [("fail", "tool_error"), ("raise", "fraud")])
def test_a_saga_that_raises_is_undone_and_the_run_fails(roundel, then, code):
    run = start(roundel, then)
    assert ([it for it in did(roundel, run) if "flaky" not in it], run.error.code) == (UNDONE, code)
    assert (
        list(run.compensated)
        == roundel.events(run, "run.failed")[0]["data"]["compensated"]
        == ["undoes/3-post", "undoes/2-post"]
    )
    replays(roundel, run)


@pytest.mark.parametrize(("ending", "status"), [("reject", "failed"), ("abort", "cancelled"), ("cancel", "cancelled")])
def test_a_saga_is_undone_on_a_rejection_an_abort_and_a_cancel(roundel, ending, status):
    run = start(roundel, "wait")
    run.cancel() if ending == "cancel" else decide(roundel, run, ending)
    assert (roundel.ended(run).status, did(roundel, run)) == (status, UNDONE)
    replays(roundel, run)


def test_a_saga_that_has_ended_stays(roundel):
    run = start(roundel, "nothing")
    assert (decide(roundel, run, "abort").status, did(roundel, run)) == ("cancelled", UNDONE[:3])


def test_a_write_that_was_undone_may_be_made_again_unasked(roundel):
    assert did(roundel, start(roundel, "catch")) == [*UNDONE, "post a"]


def test_a_team_undoes_all_inside_it_and_no_fork_goes_on_as_if_that_stood(roundel):
    inner = {"strategy": "sequential", "members": [{"tool": "post", "args": {"id": "b"}}]}
    run = roundel.run(team({"tool": "post", "args": {"id": "a"}}, inner, {"review": "Right?"}, compensate=True))
    assert (decide(roundel, run, "reject").status, did(roundel, run)) == ("failed", UNDONE[1:])
    assert code_of(lambda: run.fork(run.seq)) == "write_compensated"
    assert did(roundel, run.fork(1).wait(60)) == ["post a", "post b"]


def test_a_fork_asks_before_it_undoes_its_parents_write(roundel):
    run = start(roundel, "wait", ["a"])
    fork = run.fork(run.seq).wait(60)
    assert [review.kind for review in decide(roundel, fork, "reject").reviews] == ["manual", "before_task"]
    assert (decide(roundel, fork, "reject").status, did(roundel, fork)) == ("failed", [])
    replays(roundel, fork)


def test_a_run_asks_before_it_undoes_a_write_that_its_fork_has_paid_after(roundel):
    run = roundel.run("dispute", {"id": "left"})
    fork = run.fork(run.seq).wait(60)
    roundel.client.reviews.decide(roundel.pending(fork)[0].id, "approve")
    until(lambda: roundel.events(fork, "signal.awaited"))
    began = time.monotonic()
    assert decide(roundel, run, "abort").reviews[-1].kind == "before_task"
    assert time.monotonic() - began < 40, "A wait ends when a compensation asks, also in a run that is being stopped."
    assert (decide(roundel, run, "reject").status, did(roundel, run)) == ("cancelled", ["post left"])
    replays(roundel, run)


def test_a_fork_does_not_pay_once_its_parent_has_undone_what_came_before(roundel):
    run = roundel.run("dispute", {"id": "forked"})
    fork = run.fork(run.seq).wait(60)
    assert decide(roundel, run, "abort").reviews[-1].kind == "before_task"
    decide(roundel, run, "approve")
    decide(roundel, fork, "approve")
    assert (decide(roundel, fork, "reject").error.code, did(roundel, fork)) == ("write_compensated", [])
    replays(roundel, fork)


@pytest.mark.long
def test_a_result_that_a_crash_lost_is_not_taken_for_the_real_one(roundel):
    (roundel.folder / "gate-posting").unlink(missing_ok=True)
    run = roundel.client.runs.start("dispute", {"id": "late"})
    until(lambda: did(roundel, run))
    roundel.restart()
    asked = roundel.pending(run)[0]
    assert (asked.kind, "was lost" in decide(roundel, run, "approve").paused_for.message) == ("unknown_outcome", True)
    lost = roundel.events(run, "tool.completed")[-1]["seq"]
    fork = run.fork(lost, tool_result={"id": "late", "amount": 1}).wait(60)
    assert (fork.reviews[-1].kind, did(roundel, fork)) == ("manual", [])
    run.cancel()
    decide(roundel, run, "approve")  # Its fork shares the write.
    assert ("which was lost" in roundel.pending(run)[0].message, did(roundel, run)) == (True, ["post late"])


@pytest.mark.parametrize("decision", ["retry", "approve"])
def test_one_that_fails_asks_a_person(roundel, decision):
    (roundel.folder / "gate-mended").unlink(missing_ok=True)
    run = start(roundel, "raise", ("a", "stubborn"))
    assert "The ledger is closed." in roundel.pending(run)[0].message
    roundel.open_gate("mended")
    ended = decide(roundel, run, decision)
    ended = decide(roundel, run, "approve") if decision == "retry" else ended  # The gate asks about the repeat.
    assert (ended.error.code, did(roundel, run)[3:]) == (
        "fraud",
        ["unpost stubborn", "unpost a"][decision != "retry" :],
    )
    assert len(roundel.events(run, "compensation.failed")) == (decision != "retry")


def test_nobody_else_can_call_a_compensation(roundel):
    member = {"plugin": "post", "action": "compensate", "args": {"call": "", "arguments": {}, "result": None}}
    assert code_of(lambda: roundel.run(team(member))) == "invalid_definition"
    assert (
        code_of(lambda: roundel.run(team(call("post") | {"args": {"id": "a"}, "compensate": True})))
        == "invalid_definition"
    )


@pytest.mark.long
def test_a_kill_in_the_middle_undoes_nothing_twice(roundel):
    run = roundel.client.runs.start("undoes", {"ids": ["a", "slow"], "then": "raise"})
    until(lambda: "unpost slow" in did(roundel, run))
    roundel.restart()
    assert roundel.pending(run)[0].kind == "unknown_outcome"
    assert (decide(roundel, run, "approve").error.code, did(roundel, run)[3:]) == ("fraud", ["unpost slow", "unpost a"])
