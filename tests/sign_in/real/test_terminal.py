"""The device flow of `roundel login`, and the provider's own JWTs."""

import json
import stat
import subprocess

import pytest

from roundel import Client
from tests.sign_in.project import REFUND, verdict, vote
from tests.sign_in.real.provider import confirm_device
from tests.support.deployment import ROUNDEL, clean_environment, team
from tests.support.waiting import until


@pytest.fixture
def terminal(roundel, tmp_path):
    environment = clean_environment(ROUNDEL_URL=roundel.url, XDG_CONFIG_HOME=str(tmp_path))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda *words: subprocess.Popen([*ROUNDEL, *words], env=environment, cwd=tmp_path, text=True, **pipes)


def test_a_person_logs_in_votes_once_however_they_come_and_logs_out(roundel, provider, new_page, terminal, tmp_path):
    provider.put("kai", "finance")
    login = terminal("login")
    confirm_device(new_page(), login.stderr.readline().split()[1], "kai")
    assert "You are oidc:kai@example.com" in login.communicate(timeout=60)[0]
    file = tmp_path / "roundel/logins.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    session = roundel.http_as(json.loads(file.read_text())[roundel.url], roundel.public)

    two = team({"review": "Well?", "policy": {"group": "finance", "quorum": 2}})
    (review,) = roundel.pending(roundel.client.runs.start(two))
    assert "1 of 2 votes" in "".join(terminal("reviews", "decide", review.id, "approve").communicate(timeout=60))
    token = provider.access_token(new_page(), "kai")
    assert verdict(vote(roundel.http_as(token), review)) == (409, "already_voted")

    provider.put("kai", "finance", "support")
    until(lambda: session.post("/v1/runs", json={"target": "agent", "input": "Hi"}).is_success, 10)
    (own,) = roundel.pending(Client(roundel.url, json.loads(file.read_text())[roundel.url]).runs.start(REFUND))
    assert verdict(vote(roundel.http_as(token), own)) == (403, "not_eligible")

    assert "Signed out" in terminal("logout").communicate(timeout=60)[0]
    assert verdict(session.get("/v1/runs")) == (401, "signed_out")
    assert "roundel login" in terminal("runs", "list").communicate(timeout=60)[1]


def test_a_login_that_is_refused_at_the_provider_says_so(new_page, terminal, tmp_path):
    login, page = terminal("login"), new_page()
    page.goto(login.stderr.readline().split()[1])
    page.get_by_role("button", name="Abort").click()
    assert "access_denied" in login.communicate(timeout=60)[1] and login.returncode == 1
    assert not (tmp_path / "roundel").exists()


def test_a_login_names_a_provider_that_is_down(provider, terminal):
    provider.set(down=True)
    assert f"{provider.url}, cannot be used" in terminal("login").communicate(timeout=60)[1]


@pytest.fixture
def holder(roundel, provider, new_page):
    provider.put("lou", "support")
    return lambda **options: roundel.http_as(provider.access_token(new_page(), "lou", **options))


def cause(http):
    answer = http.get("/v1/runs")
    return answer.status_code == 401 and answer.json()["detail"]


def test_a_token_for_another_audience_issuer_or_algorithm_is_refused(provider, holder):
    assert "'aud'" in cause(holder(audience="payroll"))
    assert "algorithm" in cause(holder(alg="HS256"))
    provider.set(issuer=provider.url.replace("localhost", "127.0.0.1"))
    try:
        strangers = holder()
        assert "calls itself" in until(lambda: strangers.get("/v1/runs").json()["detail"], 10)
    finally:
        provider.set(issuer=provider.url)
    assert "'iss'" in until(lambda: cause(strangers), 10)


def test_a_token_expires(holder):
    http = holder(seconds=5)
    assert http.get("/v1/runs").is_success
    assert "expired" in until(lambda: cause(http), 10)


def test_a_new_signing_key_works_at_once_and_a_withdrawn_one_stops(provider, holder):
    provider.set(keys=["old"])
    old = holder()
    provider.set(keys=["new", "old"])
    new = holder()
    assert new.get("/v1/runs").is_success and old.get("/v1/runs").is_success
    provider.set(keys=["new"])
    assert "No key" in until(lambda: cause(old), 10)
    assert new.get("/v1/runs").is_success


def test_no_token_works_while_the_provider_is_down(roundel, provider, holder):
    http = holder()
    provider.set(down=True)
    until(lambda: http.get("/v1/runs").status_code == 503, 10)
    assert roundel.run("agent", "Hi").output == "Hello."
    provider.set(down=False)
    until(lambda: http.get("/v1/runs").is_success, 10)


def test_every_protocol_takes_a_token(holder):
    http, both = holder(), {"Accept": "application/json, text/event-stream"}
    assert http.get("/openai/v1/models").json()["data"][0]["id"] == "agent"
    assert http.get("/a2a/agent/.well-known/agent-card.json").json()["name"] == "agent"
    assert '"agent"' in http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=both).text
    turn = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "Hi"}]}
    assert "RUN_FINISHED" in http.post("/ag-ui/agent", json=turn | {"tools": [], "context": []}).text
