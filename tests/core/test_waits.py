"""`sleep:` and `wait:` members, in the core alone."""

from datetime import timedelta

import pytest

from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.history import NewFork
from roundel_core.agent.conversation import History
from roundel_core.kernel import inputs
from roundel_core.kernel.run import RunState
from roundel_core.run import advance
from roundel_core.timeline import forks
from roundel_core.validation import ValidationContext, check_all
from tests.core.story import BUILT_IN, TOOLS, cancelled, decided, given, paused, resumed, returns, seconds_pass, team

YEAR = 365 * 86400
PAY = {"tool": "pay", "args": {"who": "${steps.look.output}"}}


def signal(data=None, nth=-1):
    def input(story):
        awaited = [event for event in story.log if event.data.TYPE == "signal.awaited"][nth]
        told = {"id": "sig_1", "name": awaited.data.name, "sent_by": "psp", "sent_at": story.now}
        return inputs.Answered(awaited.seq, SignalReceived(request_seq=awaited.seq, data=data, **told))

    return input


def test_a_sleep_ends_when_it_is_due_and_fires_once():
    story = given(team({"sleep": YEAR}, {"tool": "pay"}))
    assert (story.view.status, story.run.wake_at) == ("sleeping", story.now + timedelta(days=365))
    story.when(seconds_pass(YEAR - 1)).then_nothing()
    story.when(seconds_pass(1)).then("timer.fired", "step.succeeded", "step.started", "tool.requested")
    story.when(seconds_pass(1)).then_nothing()


@pytest.mark.parametrize(("until", "seconds"), [("2030-01-01T02:00+01:00", 3600), ("2020-01-01T00:00Z", 0), (0, 0)])
def test_a_sleep_may_be_given_a_time(until, seconds):
    assert given(team({"sleep": "${input}"}), input=until).all("timer.started")[0].seconds == seconds


@pytest.mark.parametrize("wrong", ["2 days", "10", "2030-01-02", "2032-01-01T00:00Z", -1, 1e300, True, None, [1]])
def test_a_sleep_that_cannot_be_read_fails_and_lets_nothing_by(wrong):
    error = given(team({"sleep": "${input}"}, {"tool": "pay"}), input=wrong).view.error
    assert (error.code, "number of seconds" in error.message) == ("bad_reference", True)


@pytest.mark.parametrize("as_a_graph", [False, True])
def test_an_edit_after_a_sleep_is_of_the_step_before_it(as_a_graph):
    members = {"look": {"tool": "look"}, "nap": {"sleep": 5}, "ok": {"review": "Pay?"}, "pay": PAY}
    definition = team(*({"id": id, **each} for id, each in members.items()))
    if as_a_graph:
        nodes = [{"id": id, "type": next(iter(each)), **each} for id, each in members.items()]
        edges = [{"from": a, "to": b} for a, b in zip(["start", *members], members, strict=False)]
        definition = {"name": "flow", "nodes": [{"id": "start", "type": "trigger"}, *nodes], "edges": edges}
    story = given(definition).when(returns("look", "ann"), seconds_pass(5))
    assert story.all("review.requested")[0].context["output"] == "ann"
    assert story.when(decided("modify", value="bob")).all("tool.requested")[-1].arguments == {"who": "bob"}


def test_a_sleep_at_the_end_leaves_the_teams_output():
    assert given(team({"tool": "look"}, {"sleep": 5})).when(returns("look", 7), seconds_pass(5)).view.output == 7


def test_a_paused_run_keeps_its_timer_until_it_is_resumed():
    story = given(team({"sleep": 5})).when(paused, seconds_pass(9)).then_nothing()
    assert (story.run.wake_at, story.when(resumed).view.status) == (None, "succeeded")


def test_cancelling_ends_timers_and_waits():
    story = given(team({"sleep": 5}, {"wait": "paid"}, strategy="parallel")).when(cancelled)
    assert (story.view.status, len(story.all("timer.cancelled")), len(story.all("signal.cancelled"))) == (
        "cancelled",
        1,
        1,
    )


def test_time_asleep_is_no_work_for_a_budget():
    assert given(team({"sleep": 60}), budget={"seconds": 1}).when(seconds_pass(60)).view.status == "succeeded"


def test_a_fork_sleeps_for_what_was_left_and_waits_anew():
    members = {"sleep": 100}, {"wait": "paid", "key": 7}, {"tool": "look"}
    story = given(team(*members, strategy="parallel")).when(seconds_pass(30), returns("look"))
    fork = forks.fork(story.run.id, story.log, History(), NewFork(at=len(story.log)), story.log[0].data, "bea")
    run = RunState("run_" + "1" * 22)
    begun = {it.data.TYPE: it.data for it in advance(run, fork, story.now + timedelta(days=1), story.around)}
    assert (begun["timer.started"].seconds, begun["signal.awaited"].key, run.progress.status) == (70, "7", "sleeping")


def test_a_signals_data_is_the_output_and_it_is_taken_once():
    story = given(team({"wait": "psp.settled", "key": "${input}"}, {"review": "So?"}), input=42)
    assert (story.view.status, story.all("signal.awaited")[0].key) == ("sleeping", "42")
    assert story.when(signal({"cents": 5})).all("review.requested")[0].context["output"] == {"cents": 5}
    story.when(signal({"cents": 6})).then_nothing()


@pytest.mark.parametrize("key", [None, "", {"id": 1}, 1.5, True, "a\nb"])
def test_a_key_that_no_signal_could_have_fails_the_step(key):
    assert given(team({"wait": "paid", "key": "${input}"}), input=key).view.error.code == "bad_reference"


def test_a_signal_that_races_its_timeout_has_one_outcome():
    waits = team({"wait": "paid", "timeout_seconds": 10})
    late = given(waits).when(seconds_pass(10), signal()).then_nothing()
    in_time = given(waits).when(paused, signal("yes"), seconds_pass(10), resumed)
    assert (late.view.error.code, in_time.view.output) == ("timeout", "yes")


def test_a_retry_waits_again():
    story = given(team({"wait": "paid", "timeout_seconds": 10, "retries": 1})).when(seconds_pass(10), seconds_pass(1))
    assert story.when(signal("old", 0), signal("new")).view.output == "new"


@pytest.mark.parametrize(
    ("member", "said"),
    [
        ({"sleep": "2d"}, "number of seconds"),
        ({"sleep": 2 * YEAR}, "366 days"),
        ({"sleep": 1, "wait": "a"}, "exactly one"),
        ({"sleep": 1, "key": "a"}, "Only a `wait`"),
        ({"wait": "a b"}, "such as psp.settled"),
        ({"wait": "a", "input": 1}, "Use `key`"),
        ({"wait": "a", "key": "${steps.nobody.output}"}, "nobody"),
    ],
)
def test_a_mistake_is_named(member, said):
    ((_, flaws),) = check_all([team(member)], ValidationContext({}, TOOLS, (), strategies=BUILT_IN))
    assert said in flaws[0].message
