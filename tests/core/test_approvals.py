import pytest

from roundel_core.tool_calls import call_digest
from tests.core.story import (
    agent,
    asks,
    decided,
    given,
    is_allowed,
    is_lost,
    model_calls,
    restored,
    returns,
    team,
)


def waiting_to_pay():
    return given(agent()).when(model_calls("pay"), asks("pay")).then("review.requested")


def last_reply(story):
    return story.run.root.agent.conversation.messages[-1].text


def test_an_approved_call_is_requested_again_as_the_same_effect_bound_to_its_arguments():
    story = waiting_to_pay()
    assert story.view.status == "waiting"
    story.when(decided("approve")).then("review.decided", "tool.requested")
    first, second = story.all("tool.requested")
    assert (first.effect, first.approval) == (second.effect, None)
    assert second.approval.digest == call_digest("pay", {"n": 0})


def test_an_approved_call_gets_the_defaults_that_the_person_saw():
    story = given(agent()).when(model_calls("pay"), asks("pay", everything=False), decided("approve"))
    assert story.all("tool.requested")[1].arguments == {"n": 0, "everything": False}


def test_a_rejected_call_is_never_requested_again_and_the_agent_is_told_why():
    story = waiting_to_pay().when(decided("reject", feedback="Too much"))
    story.then("review.decided", "tool.failed", "model.requested")
    assert last_reply(story) == "Error: A reviewer rejected this call: Too much"


def test_a_modified_call_runs_as_modified_and_the_agent_is_told():
    story = waiting_to_pay().when(decided("modify", value={"n": 50}), returns("pay", "paid"))
    assert story.all("tool.requested")[1].approval.digest == call_digest("pay", {"n": 50})
    assert last_reply(story) == 'A reviewer changed the arguments of this call to {"n":50}.\n\npaid'


def test_an_approval_does_not_carry_over_to_the_next_call():
    story = waiting_to_pay().when(decided("approve"), returns("pay"), model_calls("pay"))
    assert story.all("tool.requested")[-1].approval is None


def test_a_review_is_decided_once():
    waiting_to_pay().when(decided("reject"), decided("approve")).then_nothing()


@pytest.mark.parametrize("verdict", [decided("approve", digest="other"), decided("retry")])
def test_a_verdict_on_something_else_changes_nothing(verdict):
    waiting_to_pay().when(verdict).then_nothing()


def test_abort_cancels_the_run():
    story = waiting_to_pay().when(decided("abort", feedback="Fraud"))
    assert story.all("run.cancelled")[0].reason == "grace aborted the run: Fraud"


def test_later_calls_are_checked_at_once_but_run_in_order():
    story = given(agent()).when(model_calls("pay", "mail"), asks("pay")).then("review.requested", "tool.requested")
    assert story.all("tool.requested")[1].check_only
    story.when(is_allowed("mail")).then("tool.held")
    assert story.view.status == "waiting"
    story.when(decided("approve"), returns("pay")).then("tool.completed", "tool.requested")
    assert not story.all("tool.requested")[-1].check_only


def test_an_approved_write_still_waits_for_the_calls_before_it():
    story = given(agent()).when(model_calls("pay", "mail"), asks("pay"), asks("mail"))
    story.when(decided("approve", 1)).then("review.decided")
    story.when(decided("reject", 0)).then("review.decided", "tool.failed", "tool.requested")


@pytest.mark.parametrize(
    ("verdict", "status", "output"),
    [
        (decided("approve"), "succeeded", "draft"),
        (decided("modify", value="better"), "succeeded", "better"),
        (decided("reject"), "failed", None),
    ],
)
def test_a_review_member_passes_on_replaces_or_fails(verdict, status, output):
    story = given(team({"tool": "look"}, {"review": "Publish ${steps.look.output}?"}, retries=2))
    story.when(returns("look", "draft"))
    assert story.view.reviews[0].message == "Publish draft?"
    assert (story.when(verdict).view.status, story.view.output) == (status, output)


@pytest.mark.parametrize(
    ("verdict", "follows"),
    [
        (decided("approve"), "tool.completed"),
        (decided("modify", value="receipt 7"), "tool.completed"),
        (decided("reject"), "tool.failed"),
        (decided("retry"), "tool.requested"),
    ],
)
def test_only_a_person_has_an_unknown_write_run_again(verdict, follows):
    story = given(team({"tool": "pay", "retries": 5})).when(is_lost("pay")).then("review.requested")
    assert follows == story.when(verdict).last[2].data.TYPE
    assert not story.all("retry.scheduled")


def test_a_late_result_withdraws_the_question_about_it():
    story = given(agent()).when(model_calls("pay"), is_lost("pay"), returns("pay", "paid"))
    story.then("review.withdrawn", "tool.completed", "model.requested")
    story.when(decided("retry")).then_nothing()


def test_after_a_restore_every_write_is_in_doubt_until_a_person_clears_it():
    story = given(agent()).when(model_calls("pay"), restored)
    assert story.run.root.calls[0].doubtful
    assert not story.when(is_lost("pay"), decided("retry")).run.root.calls[0].doubtful
    assert story.when(returns("pay"), model_calls("mail")).run.root.calls[0].doubtful
