"""Run tokens, CORS, and streams that end with their key."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from roundel_gateway.access.cors import with_cors
from roundel_service.settings import BadSettings
from tests.support.deployment import call, team
from tests.support.refusals import refused
from tests.support.waiting import until

STREAM = {"Accept": "text/event-stream"}
WAITS = team({"review": "Well?"})


@pytest.fixture(scope="module")
def browser(roundel):
    """Sooner than a heartbeat, a stream that should have ended fails its test."""
    return httpx2.Client(base_url=roundel.second, timeout=12)


@pytest.mark.parametrize("how", ["revoked", "removed"])
@pytest.mark.long
def test_streams_and_tokens_end_with_their_key_on_another_gateway(roundel, space, browser, how):
    run, key, other = space.client.runs.start(WAITS), space.key("ada", "viewer"), space.key("grace", "viewer")
    token = {"token": space.client_of(key).tokens.create(run.id).token}
    with (
        browser.stream("GET", "/v1/events", headers=STREAM | {"Authorization": f"Bearer {key.key}"}) as by_key,
        browser.stream("GET", f"/v1/runs/{run.id}/events", headers=STREAM, params=token) as by_token,
        browser.stream("GET", "/v1/events", headers=STREAM | {"Authorization": f"Bearer {other.key}"}) as bystander,
    ):
        space.client.keys.revoke(key.id) if how == "revoked" else space.client.members.remove("ada")
        for stream in (by_key, by_token):
            assert stream.read().startswith(b": heartbeat")
        run.cancel()
        assert any("run.cancelled" in line for line in bystander.iter_lines())
    assert browser.get(f"/v1/runs/{run.id}", params=token).json()["code"] == "invalid_token"


def test_a_stream_a_wait_and_a_token_end_when_their_key_expires(roundel, space, browser):
    run = space.client.runs.start(team(call("look_async", gate="never")))
    key = space.key("ada", "viewer", expires_at=datetime.now(UTC) + timedelta(seconds=2))
    token, headers = space.client_of(key).tokens.create(run.id), {"Authorization": f"Bearer {key.key}"}
    assert token.expires_at <= key.expires_at
    with ThreadPoolExecutor(1) as pool:
        wait = pool.submit(browser.get, f"/v1/runs/{run.id}?wait=600", headers=headers)
        assert "run.started" in browser.get("/v1/events", headers=STREAM | headers).text
        assert wait.result().json()["code"] == "invalid_key"
    until(lambda: browser.get(f"/v1/runs/{run.id}", params={"token": token.token}).status_code == 401)
    run.cancel()


def test_a_token_reads_its_own_run_alone_and_is_kept_nowhere(roundel, space, browser):
    run, other = space.client.runs.start(team(call("echo", value=1))), space.client.runs.start(WAITS)
    token = space.client.tokens.create(run.id).token
    assert "run.succeeded" in browser.get(f"/v1/runs/{run.id}/events?after=1&token={token}", headers=STREAM).text
    assert browser.get(f"/v1/runs/{other.id}?token={token}").status_code == 403
    assert browser.get(f"/v1/runs/{run.id}?token={token}", headers={"Roundel-On-Behalf-Of": "x"}).status_code == 403
    assert browser.get("/v1/runs", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert browser.get(f"/v1/runs/{run.id}?token=%00%ff").json()["code"] == "invalid_token"
    with refused(422, "invalid_request", "seconds"):
        space.client.tokens.create(run.id, seconds=86400)
    kept = [process.log.read_text() for process in roundel.processes] + [roundel.http.get("/metrics").text]
    kept += [
        str(roundel.sql("SELECT * FROM roundel.run_tokens")),
        str(roundel.sql("SELECT payload FROM roundel.events")),
    ]
    assert not any(token in text for text in kept)


def test_a_listed_origin_can_read_answers_refusals_and_streams(space, browser):
    run, origin = space.client.runs.start(team(call("echo"))), {"Origin": "https://app.example"}
    asks = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "authorization,last-event-id"}
    events = f"/v1/runs/{run.id}/events?token={space.client.tokens.create(run.id).token}"
    answers = [
        browser.options("/v1/runs", headers=origin | asks),
        browser.get(events, headers=origin | STREAM),
        browser.get("/v1/runs", headers=origin),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 401]
    assert {answer.headers["access-control-allow-origin"] for answer in answers} == {"https://app.example"}
    assert "Retry-After" in answers[2].headers["access-control-expose-headers"]
    assert "access-control-allow-origin" not in browser.get(events, headers={"Origin": "https://else.example"}).headers


@pytest.mark.parametrize("setting", ["app.example", "https://app.example/page", "https://*.example", "null"])
def test_what_no_browser_would_send_as_an_origin_is_refused(setting):
    with pytest.raises(BadSettings, match="ROUNDEL_CORS_ORIGINS"):
        with_cors(None, setting)
