"""Event streams, on two gateways."""

import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from roundel import Client
from tests.support.deployment import KEY, agent, call, script, team
from tests.support.waiting import until

STREAM = {"Accept": "text/event-stream"}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    models = {
        "busy": script(*[[call("echo")] * 3] * 60, "Done."),
        "wordy": script(*[[call("filler", size=200_000)]] * 400, "Done."),
    }
    roundel = deploy_for_module("dev", "gateway", configuration={"models": models})
    yield roundel
    assert roundel.logged("error") == []


def read_some(http, path, last_id, count, until_type=None):
    """Up to `count` (id, event) pairs from one connection, or None for a 204."""
    got = []
    with http.stream("GET", path, headers=STREAM | {"Last-Event-ID": last_id}) as response:
        if response.status_code == 204:
            return None
        for line in response.iter_lines():
            assert not line.startswith("event:")
            if line.startswith("id: "):
                id = line[4:]
            elif line.startswith("data: "):
                got.append((id, json.loads(line[6:])))
                if len(got) == count or got[-1][1]["type"] == until_type:
                    break
    return got


@pytest.mark.long
def test_a_subscriber_that_reconnects_at_random_to_either_gateway_gets_the_stored_log(roundel):
    run = roundel.client.runs.start(agent("busy", max_iterations=100))

    def subscribe(seed):
        chance, got = random.Random(seed), []
        gateways = [roundel.http_as(KEY, process.url) for process in roundel.processes]
        path = f"/v1/runs/{run.id}/events?after=5"  # Last-Event-ID wins.
        while (
            more := read_some(chance.choice(gateways), path, got[-1][0] if got else "0", chance.randint(1, 60))
        ) is not None:
            got += more
        return got

    with ThreadPoolExecutor(4) as pool:
        during = list(pool.map(subscribe, range(4)))
    stored = [(str(event["seq"]), event) for event in roundel.events(run)]
    assert stored[-1][1]["type"] == "run.succeeded"
    assert [*during, subscribe("after the end")] == [stored] * 5


def test_a_follower_of_the_whole_log_skips_nothing_while_several_processes_write(roundel):
    start = roundel.http.get("/v1/events?tail=true").json()["next"]
    gateways = [roundel.http_as(KEY, process.url) for process in roundel.processes]

    def write(n):
        gateways[1].post("/v1/keys", json={"principal": f"p{n}"})
        roundel.client.runs.start(team(*[call("echo")] * 3, strategy="parallel")).result(60)

    def follow():
        chance, got = random.Random(1), []
        while not got or got[-1][1]["type"] != "definition.stored":
            got += read_some(
                chance.choice(gateways),
                "/v1/events",
                got[-1][0] if got else start,
                chance.randint(1, 200),
                "definition.stored",
            )
        return got

    with ThreadPoolExecutor(7) as pool:
        following = pool.submit(follow)
        list(pool.map(write, range(40)))
        roundel.client.definitions.apply([team(call("echo"), name="the-end")])
    stored = roundel.http.get(f"/v1/events?after={start}&limit=10000").json()["items"]
    assert following.result() == [(event["position"], event) for event in stored]
    assert [int(event["position"]) for event in stored] == list(range(int(start) + 1, int(start) + len(stored) + 1))


def test_the_whole_log_can_be_filtered_and_its_cursor_is_never_null(roundel):
    start = roundel.http.get("/v1/events?tail=true").json()["next"]
    run = roundel.run(team({"review": "Well?"}))
    page = roundel.http.get(f"/v1/events?type=review.*&after={start}").json()
    assert [(event["type"], event["stream"]) for event in page["items"]] == [("review.requested", run.id)]
    assert roundel.http.get(f"/v1/events?after={page['next']}").json() == {"items": [], "next": page["next"]}
    assert next(roundel.client.events(start, type="review.*")).data["id"] == run.reviews[0].id


def test_the_sdk_follows_a_run_through_the_death_of_its_gateway(roundel):
    gateway = roundel.processes[1]
    run = Client(gateway.url, KEY).runs.start(team({"review": "Well?"}, call("echo")))
    got = []
    for event in run.events():
        got.append(event.id)
        if event.type == "handoff.blocked":
            gateway.kill()
            roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve")
            gateway.start()
    assert got == [event["id"] for event in roundel.events(run)]


@pytest.mark.long
def test_a_subscriber_that_stops_reading_costs_bounded_memory_and_holds_up_nobody(roundel):
    gateway = roundel.processes[1].ready()
    roundel.client.definitions.apply([agent("wordy", "filler", max_iterations=500)])
    run = roundel.run(team({"review": "Go?"}, {"agent": "agent"}))
    before = gateway.resident_mb()
    with ExitStack() as stuck:
        for path in (f"/v1/runs/{run.id}/events", "/v1/events") * 2:
            connection = stuck.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
            headers = f"Host: x\r\nAccept: text/event-stream\r\nAuthorization: Bearer {KEY}"
            connection.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        until(lambda: gateway.metric("roundel_http_requests_open") == 4)
        roundel.client.reviews.decide(run.reviews[0].id, "approve")
        assert sum(1 for _ in Client(gateway.url, KEY).runs.get(run.id).events()) == roundel.ended(run).seq
        assert gateway.resident_mb() - before < 120  # Each of the four was offered 100 MB.
    until(lambda: gateway.metric("roundel_http_requests_open") == 0)
