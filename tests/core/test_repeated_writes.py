"""No strategy has a write made twice unasked."""

import pytest

from tests.core.story import agent, decided, fails, given, model_calls, model_says, returns, seconds_pass
from tests.core.troupe import agents, arranged, play


@pytest.mark.parametrize(
    ("strategy", "answer"), [("debate", "Red"), ("delegation_chain", '{"tasks": [{"to": "look", "task": "Go"}]}')]
)
def test_an_agent_that_wrote_has_only_its_reads_when_it_is_started_afresh(strategy, answer):
    story = given(
        arranged(strategy, {"agent": "a"}, {"tool": "look", "args": {"n": "${input}"}}, rounds=1),
        agent("a", tools="pay, look"),
    )
    story.when(model_calls("pay"), returns("pay"), model_says(answer), returns("look"))
    assert [tool.name for tool in story.prompt.tools] == ["look"]
    story.when(model_calls("pay")).then("model.completed", "tool.failed", "model.requested")


@pytest.mark.parametrize("strategy", ["teaching", "refinement"])
@pytest.mark.parametrize(("keys", "tools"), [({}, ["look"]), ({"repeat_writes": True}, ["pay", "look"])])
def test_whoever_takes_over_from_a_member_that_wrote_only_reads_unless_the_team_says_so(strategy, keys, tools):
    story = given(arranged(strategy, {"agent": "a"}, {"agent": "a"}, **keys), agent("a", tools="pay, look"))
    story.when(model_calls("pay"), returns("pay"), model_says("Paid"))
    assert [tool.name for tool in story.prompt.tools] == tools


@pytest.mark.parametrize("strategy", ["teaching", "refinement"])
@pytest.mark.parametrize("tool", ["pay", "upsert"])
@pytest.mark.parametrize("keys", [None, {"strategy": "sequential"}, {"strategy": "refinement", "repeat_writes": True}])
def test_a_tool_that_would_repeat_a_write_fails_as_a_step_however_deep_it_is(strategy, tool, keys):
    second = {**keys, "members": [{"tool": tool}, {"tool": "look"}]} if keys else {"tool": tool, "retries": 2}
    story = play(arranged(strategy, {"tool": tool}, second), parts={})
    assert (len(story.all("tool.requested")), story.view.error.code) == (1, "write_not_repeated")
    assert story.view.error.step == story.view.steps[-1].path


def test_agents_and_fans_inside_a_team_that_takes_over_only_read():
    inside = {"strategy": "parallel", "members": [{"tool": "pay", "for_each": [1, 2]}, {"agent": "a"}]}
    story = given(arranged("refinement", {"tool": "pay"}, inside), agent("a", tools="pay, upsert, look"))
    assert [tool.name for tool in story.when(returns("pay")).prompt.tools] == ["look"]
    assert len(story.all("tool.requested")) == 1


@pytest.mark.parametrize(("of_the_gate", "of_the_draft"), [({"for_each": [1]}, {}), ({}, {"on_error": "continue"})])
def test_a_write_that_is_held_back_is_no_way_past_the_review_after_it(of_the_gate, of_the_draft):
    gate = {"strategy": "sequential", "members": [{"tool": "pay"}, {"review": "Ship?"}], **of_the_gate}
    draft = {"strategy": "refinement", "members": [{"tool": "pay"}, gate], **of_the_draft}
    story = play(arranged("sequential", draft, {"tool": "mail"}), parts={})
    assert (story.view.status, [each.tool for each in story.all("tool.requested")]) == ("failed", ["pay"])


@pytest.mark.parametrize("expert", [("look", "pay"), ("pay", "look")])
def test_a_teams_retry_does_not_go_back_to_a_junior_that_the_expert_has_taken_over_from(expert):
    members = [
        {"strategy": "sequential", "members": [{"tool": it} for it in each]} for each in (("look", "pay"), expert)
    ]
    story = given(arranged("teaching", *members, retries=1)).when(fails("look"))
    story.when(*(fails("look"), seconds_pass(1), returns("look")) if expert[0] == "look" else ())
    story.when(returns("pay"), *(fails("look"), seconds_pass(1), returns("look")) if expert[0] == "pay" else ())
    tools = [each.tool for each in story.all("tool.requested")]
    assert (story.view.status, tools.count("look"), tools.count("pay")) == ("succeeded", 3, 1)


def test_a_write_that_was_held_back_does_not_run_when_a_reviewer_has_its_step_tried_again():
    held = {"tool": "pay", "breakpoints": ["on_failure"]}
    story = play(arranged("refinement", {"tool": "pay"}, held), parts={}).when(decided("retry")).play()
    assert ([each.kind for each in story.view.reviews], len(story.all("tool.requested"))) == (["on_failure"] * 2, 1)


def test_a_draft_that_wrote_can_still_be_read_and_reviewed():
    story = play(arranged("refinement", {"tool": "pay"}, {"tool": "look"}, {"review": "Well?"}), parts={})
    assert story.started == ["pay", "look", "review"]


def test_in_a_debate_a_tool_member_keeps_its_answer_and_nobody_is_asked():
    story = play(arranged("debate", {"tool": "pay", "args": {"n": 5}}, *agents("b"), rounds=2), parts={"b": "No"})
    assert (len(story.executed), story.view.reviews, story.view.output["dissent"]) == (1, (), {"pay": 5, "b": "No"})
    assert story.view.steps[-1].name == "b"


def test_a_coordinator_that_wrote_sums_up_without_writing_again():
    boss = {"tool": "pay", "args": {"n": {"tasks": [{"to": "a", "task": "Go"}]}}}
    story = play(arranged("delegation_chain", boss, *agents("a")), parts={"a": "Done"})
    assert (story.started, len(story.executed)) == (["pay", "task-1-a", "pay-synthesis"], 1)


def test_a_users_strategy_can_say_that_a_member_takes_over():
    def second_opinion(team, task):
        first, second = team.members
        return team.run(second, task.given(team.run(first, task)).taking_over())

    team = arranged("own", {"tool": "pay", "args": {"n": 1}}, {"tool": "pay", "args": {"n": 2}})
    story = play(team, strategy=second_opinion)
    assert (story.executed, story.view.error.code) == ([("pay", {"n": 1})], "write_not_repeated")
