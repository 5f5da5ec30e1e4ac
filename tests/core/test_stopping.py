from tests.core.story import (
    agent,
    asks,
    cancelled,
    decided,
    fails,
    given,
    is_lost,
    model_calls,
    model_says,
    model_stops,
    returns,
    revoked,
    seconds_pass,
    team,
)

ENDS = ("step.cancelled", "run.cancelled")


def test_cancel_keeps_what_the_model_had_said_and_its_late_answer_changes_nothing():
    story = given(agent()).when(cancelled).then("step.interrupted")
    story.when(model_stops(partial="So f")).then("model.failed", *ENDS)
    story.when(model_says("late")).then_nothing().when(cancelled).then_nothing()


def test_cancel_gives_every_call_of_the_turn_its_one_outcome():
    story = given(agent()).when(model_calls("look", "pay"), cancelled)
    story.then("step.interrupted", "tool.failed", "tool.failed", *ENDS)


def test_a_run_with_an_open_write_ends_only_once_the_write_is_accounted_for():
    for answer, outcome in ((revoked, "tool.failed"), (returns, "tool.completed"), (is_lost, "tool.failed")):
        story = given(agent()).when(model_calls("pay"), cancelled).then("step.interrupted")
        story.when(cancelled).then_nothing().when(answer("pay")).then(outcome, *ENDS)
    assert story.all("tool.failed")[0].error.code == "unknown_outcome"


def test_cancel_withdraws_a_review_and_its_approval_is_moot():
    story = given(agent()).when(model_calls("pay"), asks("pay"), cancelled)
    story.then("step.interrupted", "review.withdrawn", "tool.failed", *ENDS)
    story.when(decided("approve")).then_nothing()


def test_no_question_is_opened_for_a_run_that_is_stopping():
    given(agent()).when(model_calls("pay"), cancelled, asks("pay")).then("tool.failed", *ENDS)


def test_cancel_reaches_all_members_however_deep_and_ends_their_handoffs():
    inner = {"strategy": "parallel", "members": [{"agent": "agent"}, {"review": "Well?"}]}
    story = given(team({"tool": "look", "retries": 1}, inner, strategy="parallel"), agent())
    story.when(fails("look"), cancelled, model_stops())
    assert {each.status for each in (story.view, *story.view.steps, *story.view.handoffs)} == {"cancelled"}


def test_a_step_that_outruns_its_time_fails_by_name_and_may_be_retried():
    story = given(agent(timeout_seconds=10, retries=1)).when(seconds_pass(9)).then_nothing()
    story.when(seconds_pass(1)).then("step.interrupted").when(model_stops()).then("model.failed", "retry.scheduled")
    story.when(seconds_pass(1), seconds_pass(10), model_stops())
    assert story.view.error.code == "timeout"


def test_a_write_that_finishes_after_its_timeout_counts_and_is_not_retried():
    story = given(team({"tool": "pay", "timeout_seconds": 1, "retries": 3})).when(seconds_pass(1), returns("pay"))
    assert (story.view.status, len(story.all("tool.requested"))) == ("succeeded", 1)


def test_a_team_that_timed_out_does_not_repeat_a_write_whose_outcome_is_unknown():
    story = given(team({"tool": "pay"}, timeout_seconds=1, retries=3))
    story.when(seconds_pass(1), is_lost("pay"), seconds_pass(1))
    assert (story.view.error.code, len(story.all("tool.requested"))) == ("unknown_outcome", 1)


def test_cancel_overrides_a_timeout_that_would_have_been_retried():
    story = given(agent(timeout_seconds=1, retries=1)).when(model_calls("pay"), seconds_pass(1), cancelled)
    story.when(revoked("pay")).then("tool.failed", *ENDS)
