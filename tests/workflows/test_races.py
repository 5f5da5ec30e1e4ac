"""Workflows that give up on a step, leave a saga early or misuse a value."""

from functools import partial

import pytest
from rich.console import Console

from roundel_cli.terminal.review_display import show
from roundel_testing.replay import Project
from tests.history.conftest import code_of
from tests.support.deployment import team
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


@pytest.mark.parametrize("stays", [True, False])
def test_a_signal_that_a_cancelled_wait_had_taken_goes_to_another_run_ahead_of_later_ones(roundel, stays):
    run, key = roundel.client.runs.start("gives_up", {"key": f"{stays}", "stays": stays}), f"{stays}"
    has_status(roundel, run, "sleeping")
    run.pause()
    go(roundel, run)
    first, second = (roundel.client.signals.send("job", nth, key=key) for nth in (1, 2))
    assert (first.taken_by, second.taken_by) == (run.id, None)
    run.resume()
    has_status(roundel, run, "sleeping" if stays else "succeeded")
    run.fork(roundel.events(run, "run.resumed")[0]["seq"])  # It inherits the taking, and has nothing to give back.
    other = roundel.client.runs.start(team({"wait": "job", "key": key}))
    assert (other.result(), [it.id for it in roundel.client.signals.list() if it.key == key]) == (1, [second.id])
    replays(roundel, run)


@pytest.mark.parametrize(("then", "code"), [("goes on", None), ("fails", "review_not_passed")])
def test_a_rejection_that_a_workflow_has_handled_does_not_guard_its_callers_writes(roundel, then, code):
    run = decide(roundel, roundel.run("calls_one_that_asks", then), "reject")
    assert (run.error and run.error.code, did(roundel, run)) == (code, [] if code else ["post goes on"])
    replays(roundel, run)


@pytest.mark.parametrize(
    ("how", "says"),
    [
        ("steps", "Semaphore"),
        ("argument", "MAX_BODY_BYTES"),
        ("output", "overdoes returns"),
        ("code", "own codes"),
        pytest.param("bytes", "MAX_RESULT_BYTES", marks=pytest.mark.long),
        ("values", "MAX_VALUES"),
    ],
)
def test_what_a_workflow_may_not_ask_for_pauses_it_before_any_of_that_is_recorded(roundel, how, says):
    held = has_status(roundel, roundel.client.runs.start("overdoes", how), "paused")
    assert (says in held.paused_for.message, held.seq < 10) == (True, True), held.paused_for


def test_a_value_that_the_code_changes_during_its_review_is_not_taken_for_approved(roundel):
    run = roundel.client.runs.start("changes_what_is_reviewed")
    until(lambda: roundel.events(run, "timer.fired"))
    assert (decide(roundel, run, "approve").error.code, did(roundel, run)) == ("review_not_passed", [])


def test_the_command_line_passes_a_number_to_a_workflow_that_takes_one(roundel):
    assert roundel.cli("run", "add", "2").stdout.strip() == "3"


def test_a_write_with_the_value_that_a_reviewer_replaced_asks(roundel):
    run = decide(roundel, roundel.run("keeps_a_copy", {"cents": 500}), "modify", value=50)
    asked = run.reviews[-1]
    assert (did(roundel, run), asked.kind, asked.context["arguments"]["cents"]) == (
        ["refund new"],
        "tool_approval",
        50000,
    )
    assert "A reviewer edited keeps_a_copy/1-review" in asked.message
    show(asked, console := Console(record=True, width=200))
    assert "A person edited it" in console.export_text()
    assert (decide(roundel, run, "reject").error.code, did(roundel, run)) == ("rejected", ["refund new"])
    replays(roundel, run)


def test_after_an_edit_of_a_call_a_write_that_may_be_computed_from_the_original_asks(roundel):
    run = decide(roundel, roundel.run("books_a_fee", 700), "modify", value={"to": "ann", "cents": 70})
    assert (did(roundel, run), run.reviews[-1].context["arguments"]["cents"]) == (["wire 70", "post wired"], 100)
    ended = decide(roundel, run, "modify", value={"order": "fee", "cents": 10})
    assert (ended.status, roundel.ledger(run, "refund")[0]["arguments"]["cents"]) == ("succeeded", 10)
    replays(roundel, run)


def test_a_schedule_whose_input_does_not_fit_its_workflow_is_refused(roundel):
    create = roundel.client.schedules.create
    assert code_of(lambda: create("adding", "add", "two", cron="@yearly")) == "invalid_input"
    assert create("adding", "add", 2, cron="@yearly").input == 2


def test_a_workflow_is_a_node_of_one_with_a_trigger(roundel):
    nodes = [{"id": "start", "type": "trigger", "on": "webhook"}, {"id": "it", "type": "workflow", "workflow": "add"}]
    roundel.client.definitions.apply([{"name": "hooked", "nodes": nodes, "edges": [{"from": "start", "to": "it"}]}])
    assert roundel.client.runs.get(roundel.http.post("/v1/hooks/hooked", json=2).json()["id"]).result() == 3


@pytest.mark.parametrize("target", ["spins", team({"sleep": 0.001}, strategy="spins")], ids=["workflow", "strategy"])
def test_a_replay_gives_up_on_code_that_never_comes_to_a_step(roundel, monkeypatch, target):
    export = roundel.ended(roundel.client.runs.start(target)).export()
    monkeypatch.setenv("ROUNDEL_STRATEGY_SECONDS", "0.1")
    project = Project(roundel.project)
    monkeypatch.setenv("SPIN", "yes")
    assert "0.1 s" in "\n".join(project.replay(export).report())


def test_a_budget_stops_a_loop_of_functions(roundel):
    start = partial(roundel.client.runs.start, "polls_for_ever")
    assert roundel.ended(start(budget={"seconds": 0.1})).error.code == "budget_exceeded"
    asking = start(budget={"steps": 2, "on_limit": "ask"}).wait(60)
    decide(roundel, asking, "approve")
    assert (decide(roundel, asking, "reject").error.code, len(roundel.events(asking, "step.succeeded"))) == (
        "budget_exceeded",
        4,
    )
    replays(roundel, asking)


def test_a_signal_of_the_wrong_type_is_named_with_the_field_at_fault(roundel):
    run = roundel.client.runs.start("wants_cents")
    roundel.client.signals.send("cents", {"paid": 5}, run=run.id)
    error = roundel.ended(run).error
    expected = "The data of the signal cents does not fit the type that the workflow asked for. paid: Give a list here."
    assert (error.code, error.message) == ("bad_output", expected)
