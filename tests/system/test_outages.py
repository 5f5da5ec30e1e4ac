import subprocess

import httpx2
import pytest

from tests.support.deployment import ROUNDEL, Process, call, clean_environment, team
from tests.support.waiting import until

ALLOW = {"permissions": {"tools": {"send_email": "allow"}}}


@pytest.mark.parametrize("server", ["postgres", "nats"])
@pytest.mark.long
def test_with_a_server_down_the_answer_is_503_and_no_accepted_run_is_lost(deploy, own_postgres, server):
    roundel = deploy("dev", database_url=own_postgres.url, configuration=ALLOW)
    victim = own_postgres if server == "postgres" else roundel.nats
    accepted = roundel.client.runs.start(team(call("send_email", gate="g"), call("echo", value="done")))
    until(lambda: roundel.ledger(accepted))
    victim.kill()
    until(lambda: roundel.http.get("/readyz").status_code == 503)
    roundel.open_gate("g")
    refused = [roundel.http.post("/v1/runs", json={"definition": team(call("send_email"))})]
    refused += [roundel.http.get(path) for path in ("/v1/runs", "/v1/reviews", "/v1/definitions")]
    assert {(each.status_code, each.headers["retry-after"]) for each in refused} == {(503, "1")}
    assert server in refused[0].json()["detail"].lower()
    assert roundel.http.get("/healthz").status_code == 200
    victim.start()
    assert accepted.result(60) == "done"
    assert ([run.id for run in roundel.client.runs.list()], len(roundel.ledger())) == ([accepted.id], 1)


@pytest.mark.long
def test_a_service_that_starts_before_its_servers_waits_and_is_not_ready(deploy, own_postgres):
    roundel = deploy(database_url=own_postgres.url)
    own_postgres.stop()
    roundel.nats.stop()
    roundel.processes.append(process := Process("review", roundel.folder, roundel.environment).start())
    for server, complaint in ((own_postgres, "waiting_for_postgres"), (roundel.nats, "nats_error")):
        until(lambda complaint=complaint: complaint in process.log.read_text())
        assert [httpx2.get(process.url + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        server.start()
    assert process.ready().stop() == 0


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "Set ROUNDEL_DATABASE_URL and ROUNDEL_NATS_URL and ROUNDEL_ADMIN_KEY."),
        ({"ROUNDEL_DRAIN_SECONDS": "soon", "ROUNDEL_LISTEN": "80"}, "ROUNDEL_DRAIN_SECONDS: Input should be"),
    ],
)
def test_a_missing_or_malformed_setting_is_named(tmp_path, variables, words):
    done = subprocess.run(
        [*ROUNDEL, "serve", "gateway"], cwd=tmp_path, env=clean_environment(**variables), capture_output=True, text=True
    )
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)
