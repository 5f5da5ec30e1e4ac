"""What the clients do when a connection closes before the answer comes."""

import inspect

import httpx2
import pytest

from roundel import AsyncClient, Client, Unreachable
from tests.support.deployment import KEY, call, team
from tests.support.refusals import refused
from tests.support.waiting import until

pytestmark = pytest.mark.long

ASKING = team({"review": "Go on?"})


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev")


@pytest.fixture(params=[Client, AsyncClient])
async def client(request, roundel):
    client = request.param(roundel.url, KEY)
    yield client
    await done(client.close())


async def done(result):
    return await result if inspect.isawaitable(result) else result


@pytest.fixture
def cut(roundel, monkeypatch):
    """Closes the connection of the next request that is no GET, before or after it arrives."""
    cuts = []

    def cutting(send):
        def sent(http, request, **options):
            if not cuts or request.method == "GET":
                return send(http, request, **options)
            arrives, meanwhile = cuts.pop()
            if arrives:
                assert roundel.http.send(request).is_success
            meanwhile()
            raise httpx2.RemoteProtocolError("Server disconnected without sending a response.")

        return sent

    for kind in (httpx2.Client, httpx2.AsyncClient):
        monkeypatch.setattr(kind, "send", cutting(kind.send))
    return lambda arrives, meanwhile=lambda: None: cuts.append((arrives, meanwhile))


@pytest.mark.parametrize("arrives", [True, False])
async def test_a_pause_a_resumption_and_a_cancellation_each_happen_once(roundel, client, cut, arrives):
    run = await done(client.runs.get(roundel.run(ASKING).id))
    for tell, status in ((run.pause, "paused"), (run.resume, "waiting"), (run.cancel, "cancelled")):
        cut(arrives)
        assert (await done(tell())).status == status
    types = [event["type"] for event in roundel.events(run) if event["type"].startswith("run.")]
    assert types == ["run.started", "run.paused", "run.resumed", "run.cancelled"]
    with refused(409, "run_ended"):
        await done(run.cancel())


async def test_a_run_that_ends_because_it_was_resumed_is_no_error(roundel, client, cut):
    run = await done(client.runs.get(roundel.run(team({"review": "Go on?"}, call("echo", value=1))).id))
    (review,) = roundel.pending(run)
    await done(run.pause())
    roundel.client.reviews.decide(review.id, "approve")
    until(lambda: roundel.events(run, "review.decided"))
    cut(True, lambda: roundel.ended(run))
    assert (await done(run.resume())).status == "succeeded"


async def test_a_retried_resumption_leaves_a_pause_that_somebody_made_meanwhile(roundel, client, cut):
    run = await done(client.runs.get(roundel.run(ASKING).id))
    await done(run.pause())
    cut(True, roundel.client.runs.get(run.id).pause)
    assert (await done(run.resume())).status == "paused"
    types = [event["type"] for event in roundel.events(run) if event["type"].startswith("run.")]
    assert types == ["run.started", "run.paused", "run.resumed", "run.paused"]


@pytest.mark.parametrize("verb", ["cancel", "pause"])
async def test_a_run_that_succeeded_is_never_taken_for_stopped(roundel, client, cut, verb):
    run = await done(client.runs.get(roundel.run(team(call("echo", value=1))).id))
    cut(False)
    with refused(409, "run_ended"):
        await done(getattr(run, verb)())


async def test_a_second_key_is_never_made_unasked(roundel, client, cut):
    before = len(list(roundel.client.keys.list()))
    cut(True)
    issued = await done(client.keys.create("ada"))
    assert [key.id for key in roundel.client.keys.list()][before:] == [issued.id]


async def test_a_request_that_is_not_safe_to_repeat_is_sent_once(roundel, client, cut):
    run = roundel.run(ASKING)
    cut(True)
    with pytest.raises(Unreachable, match="may have taken effect"):
        await done(client.tokens.create(run.id))
