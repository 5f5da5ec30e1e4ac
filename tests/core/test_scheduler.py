"""A branch never waits for an unrelated one, and waking a strategy costs the same however much is behind it."""

import sys

import pytest

from roundel.strategies import Result, Task
from roundel_contracts.tool_calls import Returned
from roundel_core.kernel import inputs
from roundel_core.run import advance
from tests.core.story import decided, given, model_says, returns, team
from tests.core.test_write_gate import ANN, BOB, FAILING, REVIEW, flow, pay
from tests.core.troupe import Troupe, agents, arranged, play


def test_a_pending_review_holds_up_no_other_branch():
    story = play(flow({"ok": REVIEW, "ann": pay(), "bob": pay("bob")}, "start ok", "start ann", "ann bob"))
    assert (story.executed, story.view.status) == ([ANN, BOB], "waiting")


def test_nor_does_a_condition_that_a_model_judges():
    nodes = {"a": {"tool": "look"}, "b": {"tool": "look"}, "ann": pay(), "bob": pay("bob")}
    story = given(flow(nodes, "start a", "start ann", ("a b", "It is so"), "ann bob"))
    assert story.when(returns("a"), returns("ann")).last[-1].data.arguments == BOB[1]


def test_what_a_join_is_given_does_not_depend_on_which_branch_was_quicker():
    nodes = {"a": {"tool": "look"}, "b": {"tool": "look"}, "join": {"type": "agent", "agent": "x"}}
    graph = flow(nodes, "start a", "start b", "a join", "b join")
    one, other = (Troupe(graph, parts={"x": ""}).when(*(returns(id, id) for id in order)) for order in ("ab", "ba"))
    assert one.prompt == other.prompt


def test_after_a_failure_no_node_begins_and_the_workflow_waits_for_those_that_are_open():
    story = play(flow({"ok": REVIEW, "bad": FAILING, "pay": pay()}, "start ok", "start bad", "ok pay"))
    assert story.view.status == "waiting"
    assert (story.when(decided("approve")).play().view.error.step, ANN in story.executed) == ("flow/bad", False)


def test_delegated_work_goes_on_while_a_colleague_is_still_busy():
    story = Troupe(arranged("delegation_chain", *agents("boss", "a", "b")), parts=dict.fromkeys(("boss", "a", "b"), ""))
    story.when(model_says('{"tasks": [{"to": "a", "task": "1"}, {"to": "b", "task": "2"}]}'))
    assert story.when(model_says('{"tasks": [{"to": "a", "task": "3"}]}', step="task-2-b")).started[-1] == "task-2-1-a"


def test_a_for_each_fails_if_an_item_does_unless_max_failures_says_otherwise():
    items = {"tool": "look", "args": {"fail": "${item}"}, "for_each": [0, 1, 0], "concurrency": 1}
    assert (story := play(arranged("sequential", items))).view.error.code == "too_many_failures"
    assert (len(story.executed), play(arranged("sequential", items | {"max_failures": 1})).view.status) == (
        2,
        "succeeded",
    )


def function_calls_for(definition):
    """How many Python calls it takes to run a team to its end. Unlike time, that is the same on any machine."""
    story, count = given(definition, input="ann", max_events=100_000), 0

    def note(frame, event, _):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        while not story.run.ended:
            answer = inputs.Answered(next(iter(story.run.effects)), Returned(result="ok"))
            advance(story.run, answer, story.now, story.around)
    finally:
        sys.setprofile(None)
    return count


SHAPES = {
    "a sequence": lambda n: team(*[pay("${input}")] * n),
    "references": lambda n: team(pay(id="m0"), *(pay(f"${{steps.m{it}.output}}", id=f"m{it + 1}") for it in range(n))),
    "conditions": lambda n: team(*[{"strategy": "conditional", "when": {"input": "ann"}, "then": pay()}] * n),
    "parallel": lambda n: team(*[pay()] * n, strategy="parallel"),
    "for_each": lambda n: team(pay(for_each=[0] * n, concurrency=1)),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_ten_times_the_members_take_ten_times_the_work(shape):
    assert function_calls_for(shape(300)) <= 11 * function_calls_for(shape(30))


# Users' strategies


def saga(team, task):
    post, refund, undo = team.members
    team.run(post, task)
    done = False
    try:
        done = team.run(refund, task).success
    finally:
        if not done:
            team.run(undo, task)
    return Result(done)


def swallows(team, task):
    for member in team.members[:2]:
        try:
            team.run(member, task)
        except BaseException:
            return team.run(team.members[2], task)
    return Result(True)


def returns_early(team, task):
    try:
        return Result(bool([team.run(member, task) for member in team.members[:2]]))
    except BaseException:
        return Result(False)


@pytest.mark.parametrize("strategy", [saga, swallows, returns_early])
def test_nothing_that_a_strategy_does_while_it_is_suspended_counts(strategy):
    story = play(arranged("own", pay(), pay("bob"), pay("undo")), strategy=strategy)
    assert (story.executed, story.view.output) == ([ANN, BOB], True)


@pytest.mark.parametrize(
    ("member", "outcome"),
    [
        (pay("${input.who}"), [BOB]),
        ({"strategy": "sequential", "input": "${input.who}", "members": [pay("${input}")]}, [BOB]),
        (pay("${item}", for_each=["${input.who}"]), [BOB]),
        (pay(), "task_ignored"),
        (pay("${input.who}", for_each=[1]), "task_ignored"),
    ],
)
def test_a_task_that_a_strategy_gives_is_used_or_is_an_error(member, outcome):
    def other(team, task):
        return team.run(team.members[0], Task({"who": "bob"}))

    story = play(arranged("own", member), strategy=other, input={"who": "ann"})
    assert (story.executed or story.view.error.code) == outcome
