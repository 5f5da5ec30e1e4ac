"""Workers that are slow, die or freeze."""

import time

import pytest

from tests.support.deployment import QUICK, call, inserts_held, team
from tests.support.waiting import until

ALLOW = {"permissions": {"tools": {"*": "allow"}}}
REDELIVERY = float(QUICK["ROUNDEL_REDELIVERY_SECONDS"])


@pytest.fixture(scope="module")
def deployment(deploy_for_module):
    services = ("orchestrator", "review", "gateway", "tools", "tools")
    return deploy_for_module(*services, configuration=ALLOW, environment=QUICK | {"ROUNDEL_TOOL_SLOTS": "2"})


@pytest.fixture
def roundel(deployment):
    """The deployment, with both workers alive."""
    for worker in [worker.start() for worker in deployment.of("tools") if worker.popen.poll() is not None]:
        worker.ready()
    yield deployment
    for worker in deployment.of("tools"):
        worker.thaw()
    assert deployment.logged("error") == []


def begun(roundel, member):
    """A run of one call, and the worker that is in the middle of it."""
    run = roundel.client.runs.start(team(member))
    pid = until(lambda: roundel.ledger(run))[0]["pid"]
    return run, next(worker for worker in roundel.of("tools") if worker.popen.pid == pid)


@pytest.mark.long
def test_a_call_that_outlasts_the_redelivery_time_runs_once_whether_it_awaits_or_blocks(roundel):
    long = {"seconds": 3 * REDELIVERY}
    members = [
        call("look_async", **long),
        call("look", **long),
        call("look_async", block=True, **long),
        call("send_email", **long),
    ]
    run = roundel.run(team(*members, strategy="parallel"))
    assert (run.status, len(roundel.ledger(run))) == ("succeeded", 4)


def test_ten_queued_calls_run_once_each_and_are_shared_between_the_workers(roundel):
    run = roundel.run(team(*[call("look", seconds=0.9 * REDELIVERY)] * 10, strategy="parallel"))
    executions = roundel.ledger(run)
    assert (len(executions), len({entry["key"] for entry in executions})) == (10, 10)
    assert {entry["pid"] for entry in executions} == {worker.popen.pid for worker in roundel.of("tools")}


def test_a_write_whose_worker_died_is_not_run_again_until_a_person_says_so(roundel):
    run, worker = begun(roundel, call("send_email", gate="died"))
    worker.kill()
    roundel.open_gate("died")
    (review,) = roundel.pending(run)
    (first,) = roundel.ledger(run)
    assert (review.kind, review.context["idempotency_key"]) == ("unknown_outcome", first["key"])
    roundel.client.reviews.decide(review.id, "retry")
    assert (run.result(30), [entry["key"] for entry in roundel.ledger(run)]) == ("sent to someone", [first["key"]] * 2)


@pytest.mark.long
def test_an_idempotent_call_whose_worker_died_is_run_again_with_the_same_key(roundel):
    run, worker = begun(roundel, call("upsert", gate="upsert"))
    worker.kill()
    roundel.open_gate("upsert")
    assert run.result(30) == "upserted"
    first, second = roundel.ledger(run)
    assert first["key"] == second["key"]


@pytest.mark.parametrize(("gate", "result"), [("after", "found paid"), ("before", "paid")])
def test_reconcile_settles_a_write_whose_worker_died_and_it_is_paid_once(roundel, gate, result):
    run, worker = begun(roundel, call("pay", **{gate: gate}))
    worker.kill()
    roundel.open_gate(gate)
    assert (run.result(30), len(roundel.ledger(run, "pay")), roundel.ended(run).reviews) == (result, 1, ())


@pytest.mark.long
def test_a_frozen_workers_late_result_is_recorded_and_withdraws_the_review(roundel):
    run, worker = begun(roundel, call("send_email", gate="frozen"))
    worker.freeze()
    (review,) = roundel.pending(run)
    roundel.open_gate("frozen")
    worker.thaw()
    assert (run.result(30), len(roundel.ledger(run))) == ("sent to someone", 1)
    assert roundel.client.reviews.get(review.id).status == "withdrawn"


@pytest.mark.long
def test_a_worker_that_freezes_between_its_claim_and_the_call_does_not_make_it_once_it_thaws(roundel):
    with inserts_held(roundel.database_url, "roundel.claims") as waiting:
        run = roundel.client.runs.start(team(call("send_email")))
        until(waiting)
        for worker in roundel.of("tools"):
            worker.freeze()
    until(lambda: roundel.sql("SELECT FROM roundel.claims WHERE run = $1", run.id) != [])
    (third,) = roundel.start("tools")
    (review,) = roundel.pending(run)
    for worker in roundel.of("tools"):
        worker.thaw()
    until(lambda: all(worker.metric("roundel_tool_calls_in_hand") == 0 for worker in roundel.of("tools")))
    assert (roundel.ledger(run), roundel.client.reviews.get(review.id).status) == ([], "pending")
    assert third.stop() == 0
    roundel.processes.remove(third)


def test_a_run_that_is_cancelled_during_a_write_ends_with_its_result(roundel):
    run, _ = begun(roundel, call("send_email", gate="cancel"))
    assert run.cancel().status == "running"
    roundel.open_gate("cancel")
    assert roundel.ended(run).status == "cancelled"
    assert roundel.events(run, "tool.completed")[0]["data"]["result"] == "sent to someone, though told to stop"


def test_cancel_revokes_a_write_that_is_still_queued(roundel):
    busy = roundel.client.runs.start(team(*[call("look", gate="busy")] * 4, strategy="parallel"))
    until(lambda: len(roundel.ledger(busy)) == 4)
    run = roundel.client.runs.start(team(call("send_email")))
    assert roundel.ended(run.cancel()).status == "cancelled"
    roundel.open_gate("busy")
    roundel.run(team(*[call("look")] * 8, strategy="parallel"))  # These are behind it in the queue.
    assert roundel.ledger(run) == []


def test_when_cancel_races_a_claim_the_log_says_what_really_happened(roundel):
    for lead in range(30):
        run = roundel.client.runs.start(team(*[call("echo")] * (lead % 4), call("send_email")))
        roundel.http.post(f"/v1/runs/{run.id}/cancel")
        completed = [event["data"]["tool"] for event in roundel.events(roundel.ended(run), "tool.completed")]
        assert len(roundel.ledger(run)) == completed.count("send_email")


def test_a_cancelled_run_whose_worker_died_ends_with_the_write_recorded_as_unknown(roundel):
    run, worker = begun(roundel, call("send_email", gate="never"))
    run.cancel()
    worker.kill()
    assert roundel.ended(run).steps[1].error.code == "unknown_outcome"


@pytest.mark.long
def test_a_frozen_write_whose_team_timed_out_is_not_repeated_by_the_teams_retry(roundel):
    run = roundel.client.runs.start(team(call("pay", before="thaw"), timeout_seconds=1.5, retries=2))
    pid = until(lambda: roundel.ledger(run))[0]["pid"]
    (worker,) = [worker for worker in roundel.of("tools") if worker.popen.pid == pid]
    worker.freeze()
    ended = roundel.ended(run)
    roundel.open_gate("thaw")
    worker.thaw()
    assert (ended.error.code, len(roundel.ledger(run, "pay began"))) == ("unknown_outcome", 1)


@pytest.mark.long
def test_a_claim_that_expired_while_postgres_was_down_is_not_taken_from_its_living_worker(deploy, own_postgres):
    environment = QUICK | {"ROUNDEL_TOOL_SLOTS": "1", "ROUNDEL_LEASE_SECONDS": "4"}
    roundel = deploy(
        "orchestrator", "gateway", "tools", database_url=own_postgres.url, configuration=ALLOW, environment=environment
    )
    run, holder = begun(roundel, call("pay", before="outage"))
    (other,) = roundel.start("tools")
    roundel.nats.kill()
    roundel.nats.start()
    until(lambda: other.metric("roundel_tool_calls_in_hand") == 1)  # A copy, since the queue was lost.
    own_postgres.stop()
    expired = time.monotonic() + 4
    until(lambda: time.monotonic() > expired)
    holder.freeze()  # So that the other is the first to find Postgres back.
    own_postgres.start()
    asked = "SELECT FROM pg_stat_activity WHERE query LIKE '%SELECT answer FROM%' AND pid <> pg_backend_pid()"
    until(lambda: roundel.sql(asked) != [] or len(roundel.ledger(run)) > 1)
    holder.thaw()
    roundel.open_gate("outage")
    assert (run.result(60), len(roundel.ledger(run, "pay"))) == ("paid", 1)


def test_a_draining_worker_finishes_its_write_and_takes_no_other(roundel):
    run, worker = begun(roundel, call("send_email", gate="drain"))
    worker.popen.terminate()
    until(lambda: not worker.is_ready())
    others = roundel.run(team(*[call("look")] * 6, strategy="parallel"))
    roundel.open_gate("drain")
    assert (run.result(30), worker.popen.wait(30), roundel.ended(run).reviews) == ("sent to someone", 0, ())
    assert worker.popen.pid not in {entry["pid"] for entry in roundel.ledger(others)}


def test_a_call_that_outruns_its_time_fails_if_it_reads_and_is_unknown_if_it_writes(deploy):
    roundel = deploy("dev", configuration=ALLOW, environment={"ROUNDEL_TOOL_SECONDS": "0.3"})
    assert roundel.run(team(call("look", gate="slow"))).error.code == "tool_timeout"
    run = roundel.run(team({**call("send_email", gate="slow"), "retries": 3}))
    assert run.reviews[0].kind == "unknown_outcome"
    roundel.open_gate("slow")
    assert (run.result(30), len(roundel.ledger(run))) == ("sent to someone, though told to stop", 1)


@pytest.mark.long
def test_a_call_whose_workers_keep_dying_fails_in_the_end(deploy):
    roundel = deploy("orchestrator", "gateway", "tools", environment=QUICK)
    (worker,) = roundel.of("tools")
    run, deaths = roundel.client.runs.start(team(call("look", gate="never"))), []

    def failed():
        if len(roundel.ledger(run)) > len(deaths):
            deaths.append(worker.kill())
            worker.start()
        return roundel.client.runs.get(run.id).error

    assert until(failed, 150).code == "worker_lost"
