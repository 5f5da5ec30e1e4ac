"""Workflows that give up on a step, leave a saga early or misuse a value."""

import pytest

from tests.support.waiting import until
from tests.workflows.conftest import decide, did
from tests.workflows.test_workflows import has_status, replays


def go(roundel, run):
    roundel.client.signals.send("go", run=run.id)


def test_a_write_that_the_code_gave_up_on_is_not_made_again_unasked(roundel):
    run = roundel.client.runs.start("impatient")
    until(lambda: roundel.ledger(run))
    go(roundel, run)
    until(lambda: roundel.events(run, "step.interrupted"))
    roundel.open_gate("impatient")
    assert [review.kind for review in run.wait(60).reviews] == ["repeat"]
    assert (decide(roundel, run, "reject").status, len(roundel.ledger(run, "pay"))) == ("succeeded", 1)
    replays(roundel, run)


def test_a_signal_that_a_cancelled_wait_had_taken_goes_to_the_next_wait(roundel):
    run = roundel.client.runs.start("polls")
    has_status(roundel, run, "sleeping")
    for name, data in (("go", None), ("item", 1), ("item", 2)):
        run.pause()
        roundel.client.signals.send(name, data, run=run.id)
    run.resume()
    assert roundel.ended(run).output == [1, 2]
    replays(roundel, run)


@pytest.mark.parametrize(
    ("name", "input", "id"), [("queues", None, "a"), ("leaves_a_saga", True, "half"), ("leaves_a_saga", False, "half")]
)
def test_no_task_leaves_a_write_of_an_unfinished_saga_standing(roundel, name, input, id):
    run = roundel.client.runs.start(name, input)
    has_status(roundel, run, "sleeping")
    go(roundel, run)
    assert (roundel.ended(run).status, did(roundel, run)) == ("succeeded", [f"post {id}", f"unpost {id}"])
    replays(roundel, run)


def test_a_write_that_is_under_way_when_its_saga_fails_is_undone(roundel):
    run = roundel.client.runs.start("beside_a_failure")
    until(lambda: did(roundel, run))
    go(roundel, run)
    until(lambda: roundel.events(run, "step.interrupted"))
    roundel.open_gate("posting")
    assert (roundel.ended(run).status, did(roundel, run)) == ("failed", ["post late", "unpost late"])


def test_code_may_change_a_result_in_place(roundel):
    run = roundel.run("mutates")
    assert (run.status, did(roundel, run)) == ("succeeded", ["post b", "unpost b"])


@pytest.mark.parametrize(
    ("name", "says", "made"),
    [("misreads", "return annotation", 1), ("two_judges", "called judge", 0), ("oversleeps", "366 days", 0)],
)
def test_a_mistake_is_never_taken_for_something_else(roundel, name, says, made):
    held = has_status(roundel, roundel.client.runs.start(name), "paused")
    assert (says in held.paused_for.message, len(did(roundel, held))) == (True, made)


def test_a_result_that_nothing_takes_need_not_fit(roundel):
    assert roundel.run("ignores_a_result").status == "succeeded"


def test_an_edit_is_offered_only_where_the_code_uses_it(roundel):
    reviews = roundel.pending(roundel.run("edits"), 5)
    assert {it.message for it in reviews if "modify" in it.options} == {"yes: used", "yes: passed"}
