"""Faults that the simulation of the write gate has found, each in its shortest story."""

from copy import copy
from datetime import timedelta

import pytest

from roundel_contracts.history import NewFork
from roundel_core.agent.conversation import History
from roundel_core.kernel.ledger import Relatives
from roundel_core.kernel.run import RunState
from roundel_core.timeline.forks import fork
from tests.core.story import (
    agent,
    asks,
    decided,
    fails,
    given,
    is_allowed,
    is_lost,
    model_calls,
    model_says,
    returns,
    seconds_pass,
    team,
)

PAY = {"tool": "pay", "args": {"n": 0}}


def forked(parent, at=None, **keys):
    """A story that goes on from an event of another, by default its last."""
    story = copy(parent)
    story.run, story.log, story.prompts = RunState("run_" + "1" * 24), [], {}
    story.now += timedelta(microseconds=1)
    new = NewFork(at=at or len(parent.log), **keys)
    return story.when(fork(parent.run.id, parent.log, History(), new, parent.log[0].data, "ada"))


def beside(story, other):
    """Tells a story what another run of its lineage has done by now."""
    story.run.relatives = Relatives(other.run.ledger.calls_of(other.run.id))
    return story


def sent(story):
    """The arguments of the calls that its last input let run."""
    return [it.data.arguments for it in story.last if it.data.TYPE == "tool.requested" and not it.data.check_only]


A_MOMENT = seconds_pass(0.001)
"""A fork knows the events of one commit by their time."""


def test_a_members_own_retries_do_not_repeat_what_another_run_has_paid_since():
    parent = given(team(PAY | {"retries": 1})).when(A_MOMENT, fails("pay"))
    child = forked(parent)
    assert sent(parent.when(seconds_pass(1))) == [{"n": 0}]
    beside(child, parent.when(returns("pay"))).when(seconds_pass(1))
    assert sent(child) == []
    assert child.when(asks("pay")).all("review.requested")[-1].kind == "repeat"


def test_a_task_that_a_planner_gives_to_the_executor_is_chosen_by_a_model():
    pipeline = {"strategy": "pipeline", "roles": {"planner": {"agent": "agent"}, "executor": PAY}}
    story = given(team(PAY, pipeline), agent()).when(returns("pay"), model_says("1. Pay"))
    assert sent(story) == []
    assert story.when(asks("pay")).all("review.requested")[-1].kind == "repeat"


def test_a_member_that_took_an_earlier_writes_outcome_has_written():
    teaching = {"strategy": "teaching", "members": [{"agent": "agent"}, {"tool": "pay", "args": {"n": 1}}]}
    other = given(team(PAY)).when(returns("pay"))
    story = beside(forked(given(team(teaching, name="other"), agent())), other)
    story.when(model_calls("pay"), asks("pay"), decided("reject"), model_says("Paid, I think."))
    assert story.run.error and story.run.error.code == "write_not_repeated"


@pytest.mark.parametrize(("answer", "ending"), [(returns, "step.succeeded"), (fails, "step.failed")])
def test_a_fork_that_inherits_a_calls_outcome_does_not_announce_its_step_again(answer, ending):
    parent = given(team(PAY)).when(A_MOMENT, answer("pay"))
    assert parent.all(ending)[0].adopted is None
    assert forked(parent).all(ending)[0].adopted == parent.all("tool.requested")[0].effect


def test_an_edge_that_a_model_judges_holds_up_no_other_edge_of_its_node():
    nodes = [{"id": "start", "type": "trigger"}, *({"id": id, "type": "tool", **PAY} for id in ("a", "b"))]
    edges = [{"from": "start", "to": "a", "when": "It is so."}, {"from": "start", "to": "b"}]
    story = given({"name": "flow", "nodes": nodes, "edges": edges})
    assert "flow/b" in story.run.steps and "flow/a" not in story.run.steps
    assert "flow/a" in story.when(model_says('{"holds": true}')).run.steps


def test_a_call_that_is_edited_into_one_whose_outcome_is_unknown_is_a_repeat():
    story = given(agent()).when(model_calls("pay"), is_lost("pay"), decided("reject"))
    story.when(model_calls(("pay", {"n": 1})), asks("pay"), decided("modify", value={"n": 0}))
    assert sent(story) == []
    assert story.when(asks("pay")).all("review.requested")[-1].kind == "repeat"
    assert sent(story.when(decided("approve"))) == [{"n": 0}]


def test_a_fork_that_is_to_repeat_writes_still_asks_about_one_whose_outcome_is_unknown():
    parent = given(team({"review": "Pay?"}, PAY)).when(A_MOMENT, decided("approve"), is_lost("pay"))
    child = beside(forked(parent, at=1, repeat_writes=True), parent).when(decided("approve"))
    assert sent(child) == []
    assert child.when(asks("pay")).all("review.requested")[-1].context["earlier"]["outcome"] == "unknown"


def test_an_approval_by_timeout_does_not_answer_a_persons_rejection():
    lenient = {"timeout_seconds": 5, "on_timeout": "approve"}
    story = given(team(PAY | {"id": "a"}, PAY | {"id": "b"}, strategy="parallel"))
    story.when(asks("a", lenient), asks("b", lenient), decided("reject", 0), decided("approve", by=(), expired=True))
    assert sent(story) == []
    again = story.when(asks("b", lenient)).all("review.requested")[-1]
    assert (again.context["earlier"]["outcome"], again.policy.on_timeout) == ("rejected", "reject")


def test_a_fork_learns_what_its_parent_has_made_of_a_call_since():
    parent = given(team(PAY | {"breakpoints": ["before_task"]})).when(A_MOMENT, decided("modify", value={"n": 1}))
    child = forked(parent, at=1 + next(nth for nth, it in enumerate(parent.log) if it.data.TYPE == "review.decided"))
    child.when(decided("approve"), asks("pay"))
    parent.when(A_MOMENT, asks("pay"), decided("modify", value={"n": 0}), returns("pay"))
    assert sent(beside(child, parent).when(decided("approve"))) == []


def test_a_forks_call_that_is_edited_into_its_parents_is_a_repeat():
    parent = given(team({"review": "Whom?"}, {"tool": "pay", "args": {"n": "${steps.review.output}"}}))
    parent.when(A_MOMENT, decided("modify", value=1), returns("pay"))
    child = forked(parent, at=1).when(decided("modify", value=2), asks("pay"), decided("modify", value={"n": 1}))
    assert sent(child) == []
    assert child.when(asks("pay")).all("review.requested")[-1].kind == "repeat"


def test_a_rejection_stands_though_a_call_that_was_approved_before_it_ends_after_it():
    both = {"strategy": "parallel", "members": [PAY | {"id": "a"}, PAY | {"id": "b", "on_error": "continue"}]}
    story = given(team(both, PAY)).when(asks("a"), asks("b"), decided("approve", 0), decided("reject"), returns("a"))
    assert "team/pay" in story.run.steps and sent(story) == []


def test_a_fork_takes_its_parents_outcome_though_its_first_attempt_was_stopped():
    paying = {"strategy": "sequential", "members": [PAY], "timeout_seconds": 5, "retries": 1, "repeat_writes": True}
    parent = given(team({"review": "Pay?"}, paying)).when(A_MOMENT, decided("approve"), returns("pay", "paid"))
    child = forked(parent, at=1).when(decided("approve"), seconds_pass(5), seconds_pass(1))
    assert sent(child) == []
    assert child.when(is_allowed("pay")).run.output == "paid"


def test_a_forks_retry_runs_the_edited_call_that_it_asked_about():
    parent = given(team(PAY)).when(asks("pay"), seconds_pass(1), decided("modify", value={"n": 7}))
    story = forked(parent)
    assert story.all("review.requested")[-1].context["arguments"] == {"n": 7}
    assert sent(story.when(decided("retry"))) == [{"n": 7}]


def test_a_no_to_running_a_parents_failed_call_again_stands_under_repeat_writes():
    parent = given(agent(repeat_writes=True)).when(A_MOMENT, model_calls("pay"), A_MOMENT, fails("pay"))
    child = forked(parent, at=3).when(model_calls("pay"), is_allowed("pay"))
    assert [each.kind for each in child.run.reviews.values()] == ["unknown_outcome"]
    assert sent(child.when(decided("reject"), model_calls("pay"))) == []
