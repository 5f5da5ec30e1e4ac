"""NATS wiped, Postgres restored, and Postgres behind a pooler."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from roundel import AsyncClient
from tests.stack.cluster import nats_cluster
from tests.store.logs import append, opened
from tests.support.deployment import KEY, ROUNDEL, SERVICES, agent, call, new_database, script, team
from tests.support.jetstream import event_ids
from tests.support.pgbouncer import pgbouncer
from tests.support.waiting import until

ALLOW = {"tools": {"send_email": "allow"}}


def whole_log(roundel):
    return roundel.http.get("/v1/events?limit=10000").json()["items"]


def test_with_jetstream_wiped_mid_run_all_runs_and_subscribers_finish_and_it_is_filled_again(deploy):
    configuration = {
        "models": {"m": script([call("send_email", gate="g")], [call("echo")], "Done.")},
        "permissions": ALLOW,
    }
    roundel = deploy(*SERVICES, configuration=configuration, environment={"ROUNDEL_TOOL_SLOTS": "3"})
    runs = [roundel.client.runs.start(agent("m")) for _ in range(10)]
    until(lambda: len(roundel.ledger()) == 3)  # The other seven calls are in the queue.
    with ThreadPoolExecutor(10) as pool:
        followed = [pool.submit(lambda run: [event.id for event in run.events()], run) for run in runs]
        roundel.nats.kill()
        roundel.nats.wipe()
        roundel.nats.start()
        roundel.open_gate("g")
    assert [each.result() for each in followed] == [[event["id"] for event in roundel.events(run)] for run in runs]
    assert ([run.result() for run in runs], len(roundel.ledger())) == (["Done."] * 10, 10)
    stored = {event["id"] for event in whole_log(roundel)}
    assert event_ids(roundel.nats.url, stored) == stored


@pytest.mark.long
async def test_runs_and_their_events_go_on_with_one_of_three_nats_nodes_lost_for_good(deploy, tmp_path):
    def lose(node, url):
        roundel = deploy("dev", nats_url=url, environment={"ROUNDEL_NATS_REPLICAS": "3"})
        runs = [roundel.client.runs.start(team(call("look", gate="g"), call("echo", value=1))) for _ in range(5)]
        until(lambda: len(roundel.ledger()) == 5)
        node.kill()
        roundel.open_gate("g")
        assert [run.result(120) for run in runs] == [1] * 5
        stored = {event["id"] for event in whole_log(roundel)}
        assert event_ids(url, stored) == stored

    async with nats_cluster(tmp_path) as nodes:
        await asyncio.to_thread(lose, nodes[0], ",".join(node.url for node in nodes))


@pytest.mark.long
def test_what_a_writer_committed_and_did_not_live_to_publish_is_published(deploy):
    async def commit_and_die():
        async with opened(roundel.database_url) as log:
            return {record.id for record in await append(log, "orphan", 1, 2, 3)}

    roundel = deploy("dev")
    roundel.run(team(call("echo")))
    unpublished = asyncio.run(commit_and_die())
    roundel.run(team(call("echo")))
    assert unpublished <= event_ids(roundel.nats.url, unpublished)
    until(lambda: roundel.sql("SELECT FROM roundel.cursors WHERE name = 'relay' AND position = roundel.head()") != [])


@pytest.mark.parametrize(
    "where", [pytest.param("elsewhere, after a stop", marks=pytest.mark.long), "in place, under the running services"]
)
def test_after_a_restore_a_new_epoch_begins_and_open_runs_ask_before_they_write(deploy, shared_postgres, where):
    roundel = deploy("dev", configuration={"permissions": ALLOW})
    (dev,), dump = roundel.processes, roundel.folder / "dump"
    run = roundel.run(team({"review": "Go?"}, call("send_email", to="first"), call("send_email", to="second")))
    subprocess.run([shared_postgres.bin / "pg_dump", "-Fc", "-f", dump, roundel.database_url], check=True)
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    run.result(30)
    lost_run, lost = roundel.run(team(call("echo"))), whole_log(roundel)

    restore = [shared_postgres.bin / "pg_restore", "--single-transaction", dump, "-d"]
    if where.startswith("elsewhere"):
        dev.kill()
        dev.environment["ROUNDEL_DATABASE_URL"] = roundel.database_url = new_database(shared_postgres)
        subprocess.run([*restore, roundel.database_url], check=True)
        dev.start().ready()
    else:
        until(lambda: subprocess.run([*restore, roundel.database_url, "--clean"]).returncode == 0)

    assert roundel.http.get(f"/v1/runs/{lost_run.id}").status_code == 404
    until(
        lambda: roundel.http.post(f"/v1/reviews/{run.reviews[0].id}/decision", json={"decision": "approve"}).is_success
    )
    for to, decision in (("first", "approve"), ("second", "retry")):
        (review,) = roundel.pending(run)
        assert (review.kind, review.context["arguments"], len(roundel.ledger())) == ("unknown_outcome", {"to": to}, 2)
        roundel.client.reviews.decide(review.id, decision)
    assert (run.result(30), [entry["arguments"]["to"] for entry in roundel.ledger()]) == (
        "sent to second",
        ["first", "second", "second"],
    )
    refusal = roundel.http.get(f"/v1/events?after={lost[-1]['position']}").json()
    assert refusal["code"] == "cursor_from_another_epoch"
    new = roundel.http.get(f"/v1/events?{refusal['detail'].split()[-1].rstrip('.')}").json()["items"]
    assert {"run.restored", "run.succeeded"} <= {event["type"] for event in new}
    assert not {event["id"] for event in new} & {event["id"] for event in lost}
    assert {event["id"] for event in new} <= event_ids(roundel.nats.url, {event["id"] for event in new})
    until(lambda: roundel.sql("SELECT FROM roundel.cursors WHERE name = 'relay' AND position = roundel.head()") != [])
    assert roundel.run(team(call("send_email"))).status == "succeeded"  # A new run asks nothing.


@pytest.mark.long
def test_what_a_restored_run_triggers_asks_before_it_writes_and_so_does_a_fork_of_that(deploy, shared_postgres):
    def shipped():
        run = until(lambda: next(roundel.client.runs.list(target="ship"), None))
        return roundel.client.runs.get(run.id).wait(30)

    roundel = deploy("dev", configuration={"permissions": ALLOW})
    (dev,), dump = roundel.processes, roundel.folder / "dump"
    trigger = {"id": "start", "type": "trigger", "event": "run.succeeded", "when": {"data.output": "order"}}
    nodes = [trigger, {"id": "mail", "type": "tool", **call("send_email")}]
    roundel.client.definitions.apply([{"name": "ship", "nodes": nodes, "edges": [{"from": "start", "to": "mail"}]}])
    (review,) = roundel.run(team({"review": "Go?"}), "order").reviews
    subprocess.run([shared_postgres.bin / "pg_dump", "-Fc", "-f", dump, roundel.database_url], check=True)
    roundel.client.reviews.decide(review.id, "approve")
    assert shipped().status == "succeeded"

    dev.kill()
    dev.environment["ROUNDEL_DATABASE_URL"] = roundel.database_url = new_database(shared_postgres)
    subprocess.run([shared_postgres.bin / "pg_restore", dump, "-d", roundel.database_url], check=True)
    dev.start().ready()
    until(lambda: roundel.http.post(f"/v1/reviews/{review.id}/decision", json={"decision": "approve"}).is_success)
    again = shipped()
    fork = again.fork(1, repeat_writes=True).wait(30)
    roundel.client.reviews.decide(fork.reviews[0].id, "approve")  # That its parent's call is in doubt asks first.
    assert ([each.kind for each in (*again.reviews, *roundel.pending(fork))], len(roundel.ledger())) == (
        ["unknown_outcome"] * 2,
        1,
    )
    roundel.run(team(call("echo", value="order")))
    until(lambda: len(roundel.ledger()) == 2)  # What begins after the restore is not in doubt.


@pytest.mark.long
def test_a_restore_ends_the_grants_that_it_may_have_revived(deploy):
    def remembered():
        (review,) = (run := roundel.run(team(call("send_email")))).reviews
        roundel.client.reviews.decide(review.id, "approve", remember="workspace")
        run.result(30)
        assert roundel.run(team(call("send_email"))).status == "succeeded"
        return next(roundel.client.grants.list())

    roundel = deploy("dev")
    (dev,), before = roundel.processes, remembered()
    dev.kill()
    subprocess.run([*ROUNDEL, "migrate", "--restored"], env=roundel.environment, check=True)
    dev.start().ready()
    (ended,) = roundel.http.get("/v1/grants?all=true").json()["items"]
    assert (ended["id"], list(roundel.client.grants.list())) == (before.id, [])
    assert before.created_at < datetime.fromisoformat(ended["revoked_at"]) < remembered().created_at


@pytest.mark.long
def test_a_restart_is_no_restore_unless_the_operator_says_so(deploy, own_postgres):
    roundel = deploy("review", database_url=own_postgres.url)
    own_postgres.kill()
    own_postgres.start()
    for flags, new_epoch in (([], False), (["--restored"], True)):
        subprocess.run([*ROUNDEL, "migrate", *flags], env=roundel.environment, check=True)
        assert (roundel.sql("SELECT epoch FROM roundel.epoch")[0][0] > 0) == new_epoch


@pytest.mark.long
def test_200_slow_runs_and_200_subscribers_finish_on_five_connections_through_pgbouncer(deploy, database_url, tmp_path):
    async def start_and_follow(client):
        run = await client.runs.start("agent")
        return run.id, [event.seq async for event in run.events()]

    async def all_of_them():
        async with AsyncClient(roundel.url, KEY) as client:
            return await asyncio.gather(*(start_and_follow(client) for _ in range(200)))

    configuration = {
        "models": {"m": script([call("send_email")], [call("echo")], "Done.", delay=2)},
        "permissions": ALLOW,
    }
    environment = {"ROUNDEL_DATABASE_CONNECTIONS": "5", "ROUNDEL_DATABASE_STATEMENT_CACHE": "false"}
    with pgbouncer(database_url, tmp_path) as pooled:
        roundel = deploy("dev", database_url=pooled, configuration=configuration, environment=environment)
        roundel.client.definitions.apply([agent("m")])
        followed = dict(asyncio.run(all_of_them()))
        succeeded = {run.id: list(range(1, run.seq + 1)) for run in roundel.client.runs.list(status="succeeded")}
        assert (followed, len(followed), len(roundel.ledger()), roundel.logged("error")) == (succeeded, 200, 200, [])
