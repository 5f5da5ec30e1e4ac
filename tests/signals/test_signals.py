"""Timers and signals in the running product."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundel import Client
from roundel_testing.replay import Project
from tests.history.conftest import code_of
from tests.support.deployment import KEY, call, team
from tests.support.waiting import until


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    configuration = {"permissions": {"tools": {"*": "allow"}}}
    return deploy_for_module("dev", configuration=configuration, environment={"ROUNDEL_MAX_SIGNALS": "30"})


def asleep(roundel, *members, client=None, **keys):
    client = client or roundel.client
    run = client.runs.start(team(*members, **keys))
    return until(lambda: (now := client.runs.get(run.id)).status == "sleeping" and now)


def kept(roundel, name):
    return [each for each in roundel.client.signals.list() if each.name == name]


def test_a_run_sleeps_until_its_signal_and_replays(roundel):
    refund = call("refund", order="1", cents="${steps.wait.output.cents}")
    run = asleep(roundel, {"wait": "psp.settled", "key": 1042}, {"sleep": 0.05}, refund)
    assert run.id in [each.id for each in roundel.client.runs.list(status="sleeping")]
    sent = roundel.cli("signals", "send", "psp.settled", '{"cents": 5}', "--key", "1042")
    assert (f"was taken by {run.id}" in sent.stdout, run.result()) == (True, "refunded 5 for 1")
    assert roundel.events(run, "signal.received")[0]["actor"] == "admin"
    assert Project(roundel.project).replay(run.export()).same


def test_early_signals_are_kept_and_taken_once_and_in_order(roundel):
    for nth in range(4):
        roundel.client.signals.send("early", nth, key="k")
    run = roundel.run(team({"wait": "early", "key": "k", "for_each": [0, 1, 2]}))
    assert [each["output"] for each in run.output] == [0, 1, 2]
    (left,) = kept(roundel, "early")
    roundel.client.signals.delete(left.id)
    assert (kept(roundel, "early"), code_of(lambda: roundel.client.signals.delete(left.id))) == ([], "signal_not_found")


def test_runs_that_race_for_signals_take_one_each(roundel):
    with ThreadPoolExecutor(8) as threads:
        starting = [threads.submit(roundel.client.runs.start, team({"wait": "race", "key": "k"})) for _ in range(12)]
        list(threads.map(lambda nth: roundel.client.signals.send("race", nth, key="k"), range(12)))
    assert sorted(roundel.ended(each.result()).output for each in starting) == list(range(12))


def test_a_signal_goes_only_to_a_wait_that_it_is_for(roundel):
    roundel.http.post("/v1/workspaces", json={"id": "other"}).raise_for_status()
    other, send = Client(roundel.url, KEY, workspace="other"), roundel.client.signals.send
    keyed, keyless = asleep(roundel, {"wait": "whom", "key": "a"}), asleep(roundel, {"wait": "whom"})
    strays = [send("whom", key="b"), send("whom", key="b", run=keyed.id), send("else", key="a")]
    assert [each.taken_by for each in (*strays, other.signals.send("whom", key="a"))] == [None] * 4
    assert code_of(lambda: other.signals.send("whom", run=keyed.id)) == "run_not_found"
    assert [send("whom", run=each.id).taken_by for each in (keyed, keyless)] == [keyed.id, keyless.id]
    assert code_of(lambda: send("whom", run=keyed.id)) == "run_ended"
    assert code_of(lambda: send("whom")) == "invalid_request"
    keyed.erase()
    until(lambda: [each.run for each in kept(roundel, "whom")] == [None])


def test_an_idempotency_key_sends_once_before_and_after_the_signal_is_taken(roundel):
    def send(data="x"):
        return roundel.client.signals.send("once", data, key="k", idempotency_key="delivery-1")

    first = send()
    assert (send(), code_of(lambda: send("y"))) == (first, "idempotency_key_reused")
    run = asleep(roundel, {"wait": "once", "key": "k"}, {"wait": "once", "key": "k"})
    until(lambda: roundel.events(run, "signal.received"))
    assert ((again := send()).id, again.taken_by) == (first.id, run.id)
    assert (len(roundel.events(run, "signal.received")), kept(roundel, "once")) == (1, [])


def test_a_signal_after_the_timeout_is_kept_and_one_that_has_expired_is_not_taken(roundel):
    waits = team({"wait": "late", "key": "k", "timeout_seconds": 0.2})
    assert roundel.run(waits).error.code == "timeout"
    assert roundel.client.signals.send("late", key="k").taken_by is None
    roundel.sql("UPDATE roundel.signals SET sent_at = now() - interval '7 days' WHERE name = 'late'")
    assert (roundel.run(waits).error.code, kept(roundel, "late")) == ("timeout", [])


def test_what_is_kept_has_bounds(roundel):
    roundel.http.post("/v1/workspaces", json={"id": "full"}).raise_for_status()

    def send(data=None):
        body = {"name": "n", "key": "k", "data": data}
        return roundel.http.post("/v1/signals", content=json.dumps(body), headers={"X-Workspace-Id": "full"})

    assert send("x" * 2**20).json()["code"] == "signal_too_large"
    assert [send().status_code for _ in range(31)] == [201] * 30 + [429]
    assert roundel.client.signals.send("elsewhere", key="k").id


@pytest.mark.long
def test_timers_and_waits_outlast_a_kill_and_a_signal_that_came_in_time_beats_its_timeout(roundel):
    held = {"wait": "held", "key": "k", "timeout_seconds": 3}
    waiter, timed = asleep(roundel, {"wait": "later", "key": "k"}), asleep(roundel, held)
    sleeper = asleep(roundel, {"sleep": 2}, call("refund", order="2", cents=1))
    roundel.processes[0].kill()
    new = b'{"name": "held", "key": "k", "data": "in time"}'  # As a crash leaves one: kept, and offered to nobody.
    columns = "claim, digest, id, workspace, name, key, data, sent_by, sent_at"
    roundel.sql(
        f"INSERT INTO roundel.signals ({columns}) VALUES ('c', 'd', 's', 'default', 'held', 'k', $1, 'psp', now())", new
    )
    until(lambda: roundel.sql("SELECT now() > $1::timestamptz + interval '3.5 s'", timed.created_at)[0][0])
    roundel.restart()
    assert (roundel.ended(sleeper).status, len(roundel.events(sleeper, "timer.fired"))) == ("succeeded", 1)
    assert roundel.ended(timed).output == "in time"
    roundel.client.signals.send("later", "now", key="k")
    assert roundel.ended(waiter).output == "now"
