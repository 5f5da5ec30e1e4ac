"""A `review:` member in a team: what its edit reaches, and that nothing goes past its rejection."""

import pytest

from tests.core.story import agent, decided, seconds_pass
from tests.core.troupe import FAILS, agents, arranged, play


def test_a_review_in_a_team_that_takes_over_is_asked_even_if_failures_are_passed_over():
    gate = {"strategy": "sequential", "members": [{"tool": "look"}, {"review": "Ship?"}]}
    draft = {"strategy": "refinement", "on_error": "continue", "members": [{"tool": "pay"}, gate]}
    story = play(arranged("sequential", draft, {"tool": "mail"}), parts={}).when(decided("reject")).play()
    assert (story.view.status, [each.tool for each in story.all("tool.requested")]) == ("failed", ["pay", "look"])


def test_the_handoff_of_a_review_that_sends_work_back_is_to_be_tried_again_and_not_cancelled():
    story = play(arranged("sequential", *agents("a"), {"review": "Well?"}), parts={"a": "Red"})
    states = [each.status for each in story.when(decided("retry")).play().view.handoffs[1].history]
    assert states[3:] == ["blocked", "running", "retry_requested", "running", "blocked"]


def test_a_review_is_asked_again_whatever_becomes_of_the_work_that_it_sent_back():
    team = arranged("sequential", {"agent": "a"}, {"review": "Pay?"}, {"tool": "pay"}, retries=1, timeout_seconds=9)
    story = (
        play(team, parts={"a": ["Draft", "Better"]})
        .when(decided("retry"), seconds_pass(9))
        .play()
        .when(seconds_pass(1))
        .play()
    )
    assert ([each.status for each in story.view.reviews], story.all("tool.requested")) == (["decided", "pending"], [])


def test_what_a_review_replaces_is_replaced_for_all_that_come_after():
    members = {"agent": "a"}, {"review": "Pay?"}, {"tool": "pay", "args": {"n": "${steps.a.output}"}}, {"agent": "b"}
    story = (
        play(arranged("sequential", *members), parts={"a": "500", "b": "Told"})
        .when(decided("modify", value="50"))
        .play()
    )
    assert (story.all("tool.requested")[0].arguments, "500" in story.heard["b"]) == ({"n": "50"}, False)


def test_a_teams_leave_to_go_on_does_not_pass_over_a_review_inside_a_member():
    inner = {"strategy": "sequential", "members": [{"review": "Pay?"}]}
    leave, named = {"on_error": "continue"}, inner | {"name": "asking"}
    for member, reads in ((inner, 0), (inner | leave, 0), ({"team": "asking"} | leave, 1)):
        story = play(arranged("sequential", member, {"tool": "look"}, {"tool": "pay"}, **leave), named)
        assert story.when(decided("reject")).play().executed == [("look", {})] * reads
        assert story.view.error.code == ("review_not_passed" if reads else "rejected")


@pytest.mark.parametrize(
    "member",
    [
        {"review": "${item}?", "for_each": [1]},
        {"strategy": "sequential", "members": [{"review": "Pay?"}], "for_each": [1]},
        {"strategy": "parallel", "members": [{"tool": "look", "args": {"fail": 1}}, {"review": "Pay?"}]},
        {
            "strategy": "teaching",
            "members": [{"strategy": "parallel", "members": [{"agent": "a"}, {"review": "Pay?"}]}, {"tool": "pay"}],
        },
    ],
)
def test_no_other_failure_hides_a_rejection(member):
    story = play(arranged("sequential", member, {"tool": "pay"}, on_error="continue"), parts={"a": FAILS})
    assert (story.when(decided("reject")).play().view.status, "pay" in [each.name for each in story.view.steps]) == (
        "failed",
        False,
    )


def test_a_review_that_is_never_answered_is_not_passed_over_either():
    inner = {"strategy": "sequential", "members": [{"review": "Pay?"}], "timeout_seconds": 1}
    assert (
        play(arranged("sequential", inner, {"tool": "pay"}, on_error="continue")).when(seconds_pass(1)).view.status
        == "failed"
    )


def test_an_edit_reaches_back_through_earlier_reviews_and_is_not_offered_beside_another_review():
    pay = {"tool": "pay", "args": {"n": "${steps.a.output}"}}
    story = play(
        arranged("sequential", {"agent": "a"}, {"review": "One?"}, {"review": "Two?"}, pay), parts={"a": "500"}
    )
    assert story.when(decided("approve"), decided("modify", value="50")).all("tool.requested")[0].arguments == {
        "n": "50"
    }
    both = {
        "strategy": "parallel",
        "members": [{"review": "One?"}, {"strategy": "sequential", "members": [{"review": "Two?"}]}],
    }
    story = play(arranged("sequential", {"agent": "a"}, both, pay), parts={"a": "500"})
    assert [each.options for each in story.view.reviews] == [("approve", "reject", "abort")] * 2


def test_work_that_was_sent_back_and_then_failed_is_not_passed_over():
    inner = {"strategy": "sequential", "members": [{"agent": "a"}, {"review": "Pay?"}]}
    story = play(arranged("sequential", inner, {"tool": "pay"}, on_error="continue"), parts={"a": ["Draft", FAILS]})
    assert (story.when(decided("retry")).play().view.status, story.all("tool.requested")) == ("failed", [])


def test_nothing_more_is_delegated_after_a_rejection():
    parts = {
        "boss": {"tasks": [{"to": "m", "task": "Pay"}, {"to": "r", "task": "Ask"}]},
        "m": {"tasks": [{"to": "pay", "task": "Now"}]},
    }
    team = arranged("delegation_chain", *agents("boss", "m"), {"id": "r", "review": "Pay?"}, {"tool": "pay"})
    story = play(team, parts=parts).when(decided("reject")).play()
    assert (story.view.error.code, story.all("tool.requested")) == ("rejected", [])


@pytest.mark.parametrize(("keys", "started"), [({}, ["review"]), ({"on_error": "continue"}, ["review", "pay"])])
def test_a_strategy_that_does_not_look_cannot_go_past_a_rejection(keys, started):
    def heedless(team, task):
        return [team.run(member, task) for member in team.members][-1]

    story = play(arranged("own", {"review": "Pay?", **keys}, {"tool": "pay"}), strategy=heedless)
    assert (story.when(decided("reject")).play().started, story.view.status == "failed") == (started, not keys)


ASKED = {"review": "Pay ${input.n}?"}
PAYS = {"tool": "pay", "args": {"n": "${input.n}"}}


@pytest.mark.parametrize(
    ("members", "editable"),
    [
        ([ASKED], True),
        ([ASKED, {"tool": "pay", "args": {"n": "${steps.review.output.n}"}}], True),
        ([ASKED, {"tool": "pay", "for_each": "${steps.review.output.all}", "args": {"n": "${item}"}}], True),
        ([ASKED, {"team": "paying", "input": "${steps.review.output}"}], True),
        ([ASKED, PAYS], False),
        ([ASKED, ASKED], False),
        ([ASKED, {"strategy": "pipeline"}], False),
        ([ASKED, {"strategy": "conditional", "when": {"input": {"$ne": 1}}, "then": {"tool": "pay"}}], False),
        ([{"strategy": "refinement", "members": [ASKED, *agents("a", "a")]}], False),
        ([{"strategy": "nested_sequential", "members": [ASKED]}, *agents("a")], False),
        ([ASKED, {"team": "paying"}], False),
        ([{"strategy": "conditional", "when": {"input.n": 500}, "then": ASKED}, PAYS], False),
    ],
)
def test_a_review_of_the_input_cannot_be_edited_if_a_later_member_would_use_the_original(members, editable):
    story = play(
        arranged("sequential", *members), arranged("sequential", PAYS, name="paying"), agent("a"), input={"n": 500}
    )
    assert ("modify" in story.view.reviews[0].options) == editable


def test_an_agent_is_not_given_an_input_that_a_reviewer_has_replaced():
    story = play(arranged("sequential", {"review": "Well?"}, *agents("a")), parts={"a": ""}, input="Pay 700")
    heard = story.when(decided("modify", value="Pay 50")).play().heard["a"]
    assert ("Pay 50" in heard, "700" in heard) == (True, False)
