import pytest

from roundel_core.agent.answers import confidence_of
from tests.core.story import (
    agent,
    asks,
    cancelled,
    decided,
    fails,
    given,
    is_allowed,
    model_calls,
    model_fails,
    model_says,
    model_stops,
    returns,
    seconds_pass,
    team,
)

TWO = team({"tool": "look"}, {"agent": "agent"}), agent()


def asked(story):
    return [(review.kind, review.step) for review in story.view.reviews]


def statuses(story):
    return [step.status for step in story.view.steps]


def test_before_the_first_task_or_every_one():
    story = given(*TWO, breakpoints=["before_task"]).then("run.started", "step.started", "review.requested")
    assert asked(story.when(decided("approve"), returns("look"))) == [("before_task", "team")]
    story = given(*TWO, breakpoints={"before_task": "every"}).when(decided("approve"), returns("look"))
    assert (asked(story), story.all("model.requested")) == (
        [("before_task", "team/look"), ("before_task", "team/agent")],
        [],
    )


def test_before_a_task_its_input_can_be_changed():
    story = given(*TWO, input="Old", breakpoints={"before_task": "every"}).when(decided("modify", value={"n": 7}))
    story.when(returns("look"), decided("modify", value="New"))
    assert (story.all("tool.requested")[0].arguments, story.prompt.messages[0].text[:3]) == ({"n": 7}, "New")
    assert story.when(model_says("Done.")).view.output == "Done."


def test_a_task_that_is_rejected_is_skipped_and_the_next_agent_is_told_why():
    story = given(*TWO, breakpoints={"manual": ["look"]}).when(decided("reject", feedback="Not today"))
    assert (asked(story), statuses(story)[1], story.all("tool.requested")) == ([("manual", "team/look")], "skipped", [])
    assert story.prompt.messages[0].text == "The step 'look' was skipped. A reviewer rejected team/look: Not today"


def test_the_runs_own_target_is_never_skipped_and_silence_skips_nothing():
    assert given(agent(breakpoints=["before_task"])).when(decided("reject")).view.error.code == "rejected"
    story = given(*TWO, breakpoints={"before_task": "every"}).when(decided("reject", by=(), expired=True))
    assert story.view.error.code == "review_expired"


def test_after_every_result_or_the_final_one():
    story = given(*TWO, breakpoints=["after_result"]).when(returns("look", 1), decided("modify", value=2))
    assert story.prompt.messages[0].text.endswith(":\n2")
    assert story.when(model_says("Done."), decided("reject")).view.output == 2
    story = given(*TWO, breakpoints={"after_result": "final"}).when(returns("look"), model_says("Done."))
    assert (asked(story), story.view.status) == ([("after_result", "team")], "waiting")


@pytest.mark.parametrize("breakpoints", [{"after_result": "final"}, None])
def test_retry_has_the_last_member_try_again_with_the_feedback_and_repeats_no_other(breakpoints):
    review = [] if breakpoints else [{"review": "Send ${steps.agent.output}?"}]
    story = given(team({"tool": "pay"}, {"agent": "agent"}, *review), agent(), breakpoints=breakpoints)
    story.when(returns("pay"), model_says("Draft"), decided("retry", feedback="Shorter"))
    assert [each.text for each in story.prompt.messages[1:]] == ["Draft", "A reviewer asks you to try again: Shorter"]
    again = story.when(model_says("D")).view.reviews[-1]
    assert (again.context["output"], bool(breakpoints) or again.message == "Send D?") == ("D", True)
    assert (story.when(decided("approve")).view.output, len(story.all("tool.requested")), len(story.view.retries)) == (
        "D",
        1,
        1,
    )


def test_a_review_with_nothing_before_it_offers_no_retry():
    assert "retry" not in given(team({"review": "Well?"})).view.reviews[0].options


@pytest.mark.parametrize(
    ("decision", "expected"),
    [("approve", "skipped"), ("reject", "failed"), ("modify", "succeeded"), ("retry", "running"), ("abort", "failed")],
)
def test_on_failure(decision, expected):
    story = given(*TWO, breakpoints=True).when(fails("look"))
    assert (asked(story), story.view.reviews[0].context["error"]["code"]) == (
        [("on_failure", "team/look")],
        "tool_error",
    )
    story.when(decided(decision, value="found" if decision == "modify" else None))
    assert (statuses(story)[1], len(asked(story)), story.view.status == "cancelled") == (
        expected,
        1,
        decision == "abort",
    )


def test_a_person_is_asked_only_once_the_retries_are_spent_and_also_after_a_timeout():
    story = given(agent(retries=1, timeout_seconds=9, breakpoints=True)).when(model_fails())
    story.when(seconds_pass(1), seconds_pass(9), model_stops(), seconds_pass(1000))
    assert (asked(story), story.view.status) == ([("on_failure", "agent")], "waiting")
    assert story.when(decided("retry"), model_says("Done.")).view.output == "Done."


def test_only_a_result_that_says_it_is_unsure_stops_for_that():
    for text, stops in (("Paris\nConfidence: 0.2", True), ('{"confidence": 0.3}', False), ("Paris", False)):
        assert bool(asked(given(agent(breakpoints=True)).when(model_says(text)))) == stops
    said = ("**Confidence:** 25%", "x\nconfidence = .5.", '```json\n{"confidence": 0}\n```', {"confidence": True}, 3)
    assert list(map(confidence_of, said)) == [0.25, 0.5, 0, None, None]
    assert list(map(confidence_of, ("Confidence: 20", "Confidence: -0.9", {"confidence": "0.1"}))) == [None, None, 0.1]


def test_a_result_that_nobody_saw_is_not_passed_on_when_its_team_tries_again():
    story = given(team({"tool": "pay", "breakpoints": ["after_result"]}, timeout_seconds=5, retries=1))
    story.when(returns("pay"), seconds_pass(5), seconds_pass(1))
    assert (story.view.error.code, len(story.all("tool.requested"))) == ("unreviewed", 1)


def test_beyond_five_reviews_the_rest_queue_and_their_time_begins_when_they_are_asked():
    story = given(team(*[{"review": "Well?", "timeout_seconds": 10}] * 8, strategy="parallel"))
    assert (len(story.view.reviews), len(story.all("review.queued"))) == (5, 3)
    story.when(seconds_pass(7), decided("approve", 0)).then("review.decided", "step.succeeded", "review.requested")
    assert (story.view.reviews[-1].expires_at - story.now).total_seconds() == 10
    assert [review.status for review in story.when(cancelled).view.reviews] == ["decided"] + ["withdrawn"] * 5


def test_a_runs_target_says_how_many_reviews_may_be_pending():
    story = given(team(*[{"review": "Well?"}] * 8, strategy="parallel", reviews_at_once=7))
    assert (len(story.view.reviews), len(story.all("review.queued"))) == (7, 1)


def test_the_run_counts_a_verdicts_votes_again():
    story = given(agent()).when(model_calls("pay"), asks("pay", {"quorum": 2, "exclude_requester": True}))
    for by in (["grace"], ["grace", "Grace"], ["grace", "ada"]):
        story.when(decided("approve", by=by)).then_nothing()
    story.when(decided("approve", by=(), expired=True)).then_nothing()
    story.when(decided("approve", by=["grace", "lin"])).then("review.decided", "tool.requested")


def test_a_sub_agent_stops_only_at_its_own_breakpoints():
    story = given(agent("boss", breakpoints=["after_result"]), agent("helper", breakpoints=["before_task"]))
    story.when(model_calls(("task", {"agent": "helper", "prompt": "Help"})), is_allowed("task"), decided("approve"))
    assert asked(story.when(model_says("Helped"))) == [("before_task", "boss/helper-1")]


def test_a_members_breakpoints_add_to_its_agents():
    guarded = agent(breakpoints={"before_task": "first", "review": {"quorum": 2}})
    assert given(team({"agent": "agent", "breakpoints": True}), guarded).view.reviews[0].policy.quorum == 2


def test_a_further_attempt_asks_about_the_arguments_that_a_reviewer_chose():
    story = given(team({"tool": "pay", "args": {"n": 500}, "retries": 1})).when(
        asks("pay"), decided("modify", value={"n": 200})
    )
    assert story.when(fails("pay"), seconds_pass(1)).all("tool.requested")[-1].arguments == {"n": 200}


GATE = {"strategy": "sequential", "members": [{"tool": "look"}, {"review": "Go?"}]}


@pytest.mark.parametrize(
    "gate", [GATE, {"team": "gate"}, {"strategy": "parallel", "members": [{"team": "gate"}]}, {**GATE, "for_each": [1]}]
)
def test_rejecting_a_step_that_holds_a_review_does_not_get_past_that_review(gate):
    stopped = {**gate, "id": "stop", "breakpoints": ["before_task"]}
    story = given(team(stopped, {"tool": "pay"}), {"name": "gate", **GATE}).when(decided("reject"))
    assert (story.view.status, story.all("tool.requested")) == ("failed", [])


@pytest.mark.parametrize(
    ("keys", "status"), [({}, "running"), ({"workflows": ["gate"]}, "failed"), ({"workflows": []}, "running")]
)
def test_nor_does_rejecting_a_pipeline_whose_plan_may_call_a_workflow_that_holds_one(keys, status):
    stopped = {"strategy": "pipeline", "breakpoints": ["before_task"], **keys}
    gate = {"name": "gate", "kind": "workflow", "steps": GATE["members"]}
    assert given(team(stopped, {"tool": "pay"}), gate).when(decided("reject")).view.status == status
