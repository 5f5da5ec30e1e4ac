"""What runs is what was seen: an accepted edit reaches every later use, or `modify` is not offered."""

import pytest

from roundel_core.expressions.schemas import schema_errors
from roundel_core.timeline.threads import history_after, said, with_authors
from tests.core.story import agent, decided, given, model_says
from tests.core.test_write_gate import flow, in_order, pay, pending
from tests.core.troupe import arranged, play

DRAFT, REVIEW = {"id": "draft", "tool": "look", "args": {"n": "eve"}}, {"review": "Payee?"}
PAY = pay("${steps.draft.output}")
GUARD = {"name": "guard"} | in_order(REVIEW)


def maybe(when, then=None):
    return {"strategy": "conditional", "when": when, "then": then or {"review": "First?"}}


def at_the_review(*members, **more):
    story = play(arranged("sequential", *members), GUARD, **more)
    while pending(story)[0].message == "First?":
        story.when(decided("approve")).play()
    return story


@pytest.mark.parametrize(
    "between",
    [
        [REVIEW],
        [maybe({"input": "never"}), REVIEW],
        [maybe({"input": None}), REVIEW],
        [in_order({"review": "First?"}), REVIEW],
        [in_order(in_order(REVIEW))],
        [{"team": "guard"}],
        [maybe({"output": "eve"}, REVIEW)],
        [maybe({"input": "never"}) | {"breakpoints": {"after_result": "final"}}],
    ],
)
def test_an_edit_reaches_back_through_all_that_only_passed_the_value_on(between):
    story = at_the_review(DRAFT, *between, PAY).when(decided("modify", value="ann"))
    assert (story.play(crashing=True).executed[-1], story.view.status) == (("pay", {"n": "ann"}), "succeeded")


@pytest.mark.parametrize(
    "members",
    [
        [DRAFT, {"team": "guard", "input": "${steps.draft.output}"}, PAY],
        [DRAFT, {"tool": "look", "args": {"n": "${steps.draft.output}"}}, REVIEW, PAY],
        [DRAFT | {"args": {"n": "${input}"}}, REVIEW, pay("${input}")],
        [DRAFT, REVIEW | {"for_each": ["${steps.draft.output}"]}, PAY],
        [in_order(REVIEW, pay("${item}"), for_each=["eve"])],
        [DRAFT, {"strategy": "parallel", "members": [REVIEW, in_order({"tool": "look"}, PAY)]}],
        [in_order(pay("${item}"), for_each=["eve"], breakpoints=["before_task"])],
        [DRAFT, in_order(PAY, input="${steps.draft.output}", breakpoints=["before_task"])],
    ],
)
def test_no_edit_is_offered_where_a_later_step_would_take_the_original_from_elsewhere(members):
    assert "modify" not in pending(at_the_review(*members, input="eve"))[0].options


def test_no_edit_is_offered_of_what_a_users_strategy_may_have_kept():
    def keeps(team, task):
        draft, review, _ = team.members
        return team.run(review, task.given(team.run(draft, task)))

    assert "modify" not in play(arranged("own", DRAFT, REVIEW, PAY), strategy=keeps).view.reviews[0].options


@pytest.mark.parametrize(("edges", "offered"), [(["ok pay"], True), (["draft wait", "wait pay"], False)])
def test_in_a_workflow_no_edit_is_offered_while_another_branch_has_the_original(edges, offered):
    nodes = {"draft": DRAFT | {"args": {"n": "${input}"}}, "ok": REVIEW, "wait": {"tool": "look"}, "pay": PAY}
    story = play(flow(nodes, "start draft", "draft ok", *edges), input="eve")
    assert ("modify" in story.view.reviews[0].options) == offered


def test_a_part_that_a_later_step_takes_from_elsewhere_is_fixed_and_the_rest_can_be_edited():
    draft = DRAFT | {"args": {"n": {"order": "${input.order}", "cents": 500}}}
    paying = {"tool": "pay", "args": {"order": "${input.order}", "cents": "${steps.draft.output.cents}"}}
    (review,) = pending(at_the_review(draft, REVIEW, paying, input={"order": "A7"}))
    assert schema_errors({"order": "A7", "cents": 50}, review.value_schema) == []
    (flaw,) = schema_errors({"order": "B8", "cents": 500}, review.value_schema)
    assert (flaw.path, "an edit would not reach it" in flaw.message) == (("order",), True)


@pytest.mark.parametrize("text", ["Pay Eve 5 EUR.", '{"who": "eve", "cents": 5}'])
def test_a_text_must_still_mention_what_a_later_step_takes_from_elsewhere(text):
    paying = {"tool": "pay", "args": {"n": "${input.who}", "cents": "${input.cents}"}}
    story = at_the_review(DRAFT | {"args": {"n": text}}, REVIEW, paying, input={"who": "eve", "cents": 5})
    edits = ["Dear eve, here are 5 EUR.", "Pay ann 5", "Pay steve 5", "Pay eve 50", "Pay eve 5.50", {"who": "ann"}]
    assert [not schema_errors(edit, pending(story)[0].value_schema) for edit in edits] == [True] + [False] * 5


def test_a_threads_next_run_hears_the_edited_answer():
    story = given(agent(breakpoints={"after_result": "final"})).when(model_says("eve"), decided("modify", value="ann"))
    assert [message.text for message in history_after(story.run).messages[1:]] == ["ann"] == [said(story.run)[-1].text]


def test_a_threads_next_run_hears_the_edited_input():
    story = play(arranged("sequential", REVIEW), input="Pay eve").when(decided("modify", value="Pay ann"))
    assert [message.text for message in history_after(story.run).messages] == ["Pay ann", "Pay ann"]


@pytest.mark.parametrize(("payee", "is_told"), [("${steps.draft.output}", True), ("bob", False)])
def test_a_later_review_is_told_of_the_edit_that_gave_its_value(payee, is_told):
    later = pay(payee) | {"breakpoints": {"before_task": True}}
    story = at_the_review(DRAFT, REVIEW, later).when(decided("modify", value="ann")).play(crashing=True)
    edit = pending(story)[0].context.get("edit")
    assert (edit and (edit["before"], edit["after"])) == (("eve", "ann") if is_told else None)


def test_a_thread_says_which_messages_reviewers_caused():
    story = given(agent() | {"breakpoints": {"after_result": True}}, input="Pay eve").when(model_says("No."))
    story.when(decided("retry", feedback="Again."), model_says("Maybe."), decided("modify", value="Yes."))
    sources = [(message.role, author.source) for message, author in with_authors(story.run)]
    assert sources == [("user", None), ("assistant", None), ("user", "feedback"), ("assistant", "edit")]
