"""The fixture's clock, on the real runtime."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
import stripe

from roundel import RunFailed
from tests.support.deployment import ROUNDEL, call, clean_environment, team
from tests.support.waiting import until

DAY = 86400


def start(roundel, *members, **keys):
    return roundel.client.runs.start(team(*members, **keys))


def status(roundel, run):
    return roundel.client.runs.get(run.id).status


def days_to(run, type):
    """The days from a run's start to each event of the type, to the quarter of an hour."""
    return [round((it.time - run.created_at) / timedelta(days=1), 2) for it in run.events() if it.type == type]


def review(days):
    return {"review": "Well?", "policy": {"timeout_seconds": days * DAY}}


def test_a_week_passes_while_the_test_waits(roundel):
    run = start(roundel, {"wait": "never", "timeout_seconds": 7 * DAY})
    with pytest.raises(RunFailed, match="timeout"):
        run.result(10)
    assert days_to(run, "run.failed") == [7]


def test_timers_of_all_runs_fire_in_order_each_at_its_time(roundel):
    other = start(roundel, {"sleep": 2 * DAY}, call("echo"), {"sleep": 2 * DAY}, {"sleep": 30 * DAY})
    run = start(roundel, {"sleep": 3 * DAY}, call("echo"), {"sleep": 2 * DAY})
    assert (run.wait(10).status, status(roundel, other)) == ("succeeded", "sleeping")
    assert (days_to(run, "timer.fired"), days_to(other.cancel(), "timer.fired")) == ([3, 5], [2, 4])


def test_by_hand_a_signal_comes_between_a_reminder_and_the_timeout(roundel):
    reminder = {"strategy": "sequential", "members": [{"sleep": 2 * DAY}, call("echo")]}
    run = start(roundel, {"wait": "paid", "timeout_seconds": 7 * DAY}, reminder, strategy="parallel")
    roundel.clock.skip(timedelta(days=6))
    assert "tool.completed" in [frame.type for frame in run.timeline()]
    roundel.client.signals.send("paid", 5, run=run.id)
    assert (run.result(10)["wait"], days_to(run, "tool.completed"), days_to(run, "signal.received")) == (5, [2], [6])


def test_a_timer_that_a_skip_brought_near_fires_by_itself(roundel):
    run = start(roundel, {"sleep": DAY})
    roundel.clock.skip(DAY - 1)
    until(lambda: status(roundel, run) == "succeeded")


def test_no_time_is_skipped_while_a_call_is_under_way(roundel, tmp_path):
    looks = call("look", gate=str(tmp_path / "gate")) | {"timeout_seconds": 3600}
    run = start(roundel, looks, {"sleep": DAY}, strategy="parallel")
    with pytest.raises(TimeoutError):
        run.result(0.3)
    with pytest.raises(TimeoutError, match=run.id):
        roundel.clock.skip(DAY, timeout=0.1)
    (tmp_path / "gate").touch()
    assert (run.result(10)["look"], days_to(run, "tool.completed")) == ("seen", [0])


def test_a_review_waits_for_the_test_and_expires_only_when_it_waits_for_the_result(roundel):
    run = start(roundel, {"sleep": DAY}, review(2), review(3)).wait(10)
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    with pytest.raises(RunFailed):
        run.result(10)
    assert days_to(run, "review.decided") == [1, 4]


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_a_handler_has_its_say_before_a_review_expires(roundel, in_a_thread):
    def slowly(review):
        asked.append(review)
        time.sleep(0.2)
        return "approve"

    asked, run = [], start(roundel, review(1), {"sleep": DAY}, review(1))
    with ThreadPoolExecutor() as threads:
        threads.submit(run.handle, slowly) if in_a_thread else run.handle(slowly)
        until(lambda: asked)
        run.result(10)
    assert days_to(run, "review.decided") == [0, 1]


def test_a_paused_run_holds_up_no_other_and_its_timer_waits(roundel):
    paused = start(roundel, review(1), {"sleep": DAY}, strategy="parallel").wait(10).pause()
    roundel.client.reviews.decide(paused.reviews[0].id, "approve")
    start(roundel, {"sleep": 3 * DAY}).result(10)
    paused.resume().result(10)
    assert days_to(paused, "timer.fired") == [3]


def test_the_waits_between_retries_are_skipped(roundel):
    run = start(roundel, call("broken") | {"retries": 7})
    ended = run.wait(10)
    assert (ended.status, len(days_to(run, "tool.failed"))) == ("failed", 8)
    assert ended.ended_at - ended.created_at > timedelta(seconds=20)


def test_a_run_that_an_event_or_a_thread_starts_begins_on_time(roundel):
    nodes = [
        {"id": "on", "type": "trigger", "event": "timer.fired", "when": {"step": "first/sleep"}},
        {"id": "echo", "type": "tool", "tool": "echo", "args": {}},
    ]
    roundel.client.definitions.apply([{"name": "told", "nodes": nodes, "edges": [{"from": "on", "to": "echo"}]}])
    first, second = (roundel.client.runs.start(team({"sleep": DAY}, name=it), thread="t") for it in ("first", "second"))
    roundel.clock.skip(5 * DAY)
    (told,) = roundel.client.runs.list(target="told")
    roundel.client.definitions.delete("told")
    assert ((told.created_at - first.created_at).days, days_to(second, "timer.fired")) == (1, [2])


def test_signatures_and_schedules_keep_the_real_time(roundel):
    roundel.clock.skip(30 * DAY)
    assert roundel.clock.now() > datetime.now(UTC) + timedelta(days=29)
    body, at = json.dumps({"id": "evt_1"}), int(time.time())
    signature = stripe.WebhookSignature._compute_signature(f"{at}.{body}", "whsec_for_the_tests")
    headers = {"Stripe-Signature": f"t={at},v1={signature}", "Content-Type": "application/json"}
    assert httpx2.post(f"{roundel.client.url}/v1/hooks/bank", content=body, headers=headers).is_success
    roundel.client.definitions.apply([team(call("echo"), name="chore")])
    schedule = roundel.client.schedules.create("daily", "chore", cron="0 3 * * *")
    roundel.client.schedules.delete("daily")
    assert schedule.next_tick < datetime.now(UTC) + timedelta(days=1)


def test_skipping_can_be_turned_off_and_a_test_leaves_no_run_open(roundel):
    roundel.clock.auto_skip = False
    run = start(roundel, {"sleep": DAY})
    with pytest.raises(TimeoutError):
        run.result(0.3)
    with pytest.raises(ValueError, match="forward"):
        roundel.clock.skip(-1)
    assert (roundel.finish(), status(roundel, run), roundel.clock.auto_skip) == ([], "cancelled", True)


@pytest.mark.long
def test_the_time_of_a_database_that_was_given_cannot_be_skipped(tmp_path, database_url):
    command, environment = [*ROUNDEL, "dev", "--test-clock", "0"], clean_environment(ROUNDEL_DATABASE_URL=database_url)
    said = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert (said.returncode, "only on private servers" in said.stderr) == (1, True)
