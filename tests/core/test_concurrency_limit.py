"""What a run does while it waits for a slot, which is nothing."""

from datetime import timedelta

import pytest

from roundel_contracts.concurrency import RunQueue
from roundel_contracts.history import NewFork
from roundel_core.agent.conversation import History
from roundel_core.kernel import inputs
from roundel_core.kernel.run import RunState
from roundel_core.timeline import forks
from tests.core.story import agent, cancelled, given, message, paused, pinned, restored, resumed, seconds_pass, team

QUEUE = RunQueue(target="team", key="ann", limit=1)
SLEEPS = team({"sleep": 60}, {"tool": "pay"}, timeout_seconds=90)
admitted = inputs.Admit()


def begun_with(input, now=None):
    story = given(agent())
    story.run, story.log, story.prompts, story.now = RunState(f"run_{id(input):024}"), [], {}, now or story.now
    return story.when(input)


def started(definition, history=History()):  # noqa: B008
    previous = None if history else "run_1"
    start = pinned([definition]).model_copy(update={"queue": QUEUE, "previous": previous})
    return begun_with(inputs.Start(start, "ada", history))


def forked(parent, at):
    fork = forks.fork(parent.run.id, parent.log, History(), NewFork(at=at), parent.log[0].data, "bob")
    return begun_with(fork, parent.now)


def test_a_queued_run_begins_once_when_it_is_admitted_and_its_timeout_counts_from_then():
    story = started(SLEEPS).then("run.started", "run.queued")
    story.when(inputs.Begin()).then_nothing().when(seconds_pass(1000)).then_nothing()
    story.when(admitted).then("run.admitted", "step.started", "step.started", "timer.started")
    story.when(admitted).then_nothing().when(seconds_pass(60))
    assert (story.view.status, len(story.all("tool.requested"))) == ("running", 1)


def test_a_threads_run_is_not_admitted_before_it_has_joined_the_queue():
    story = started(SLEEPS, history=None).when(admitted).then_nothing()
    assert story.view.queued_for.code == "thread_busy"
    assert story.when(inputs.Begin()).then("run.queued").view.queued_for.code == "concurrency_limit"


def test_a_queued_forks_inherited_timers_stand_still():
    parent = started(SLEEPS).when(admitted, seconds_pass(20), paused, resumed)
    fork = forked(parent, len(parent.log)).then("run.started", "run.forked", "run.queued")
    assert fork.run.wake_at is None
    fork.when(seconds_pass(1000)).then_nothing()
    second = forked(fork.when(restored), len(fork.log))
    for story in (fork, second):
        assert story.when(admitted).run.wake_at - story.now == timedelta(seconds=40)


def test_no_step_of_a_fork_takes_the_time_since_its_parent_was_left():
    parent = started(SLEEPS).when(admitted, seconds_pass(20), paused, resumed)
    at = len(parent.log)
    fork = forked(parent.when(seconds_pass(5000)), at).when(seconds_pass(1000), admitted, seconds_pass(10))
    at = len(fork.when(paused, resumed).log)
    second = forked(fork.when(seconds_pass(700)), at).when(seconds_pass(9), admitted, seconds_pass(30))
    assert second.view.steps[1].duration == pytest.approx(60, abs=0.1)


def test_a_fork_that_is_cancelled_in_the_queue_shows_no_open_step():
    parent = started(SLEEPS).when(admitted, seconds_pass(20), paused, resumed)
    fork = forked(parent, len(parent.log))
    assert {step.status for step in fork.view.steps} == {"waiting"}
    steps = fork.when(seconds_pass(500), cancelled).view.steps
    assert {(it.status, it.success, it.ended_at, round(it.duration)) for it in steps} == {
        ("cancelled", False, fork.view.ended_at, 20)
    }


@pytest.mark.parametrize("at", [1, 2, 3, 5])
def test_a_fork_from_any_point_calls_nothing_until_it_is_admitted_and_can_be_cancelled(at):
    parent = started(team({"tool": "look"})).when(admitted)
    fork = forked(parent, at).when(paused, resumed, seconds_pass(1), inputs.Begin())
    assert (fork.view.status, fork.all("tool.requested")) == ("queued", [])
    assert len(fork.when(admitted).all("tool.requested")) == 1
    forked(parent, at).when(message("m"), cancelled).then("message.refused", "run.cancelled").when(
        admitted
    ).then_nothing()
