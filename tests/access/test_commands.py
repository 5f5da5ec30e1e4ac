import json

import pytest

from tests.support.deployment import call, team
from tests.support.waiting import until
from tests.support.web import page

pytestmark = pytest.mark.long


@pytest.fixture
def cli(roundel):
    def run(*arguments, status=0):
        done = roundel.cli(*arguments)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


def test_workspaces_are_made_and_limited(cli):
    cli("workspaces", "create", "adas", "--personal", "--owner", "ada")
    cli("workspaces", "limit", "adas", "--active-runs", "5")
    limits = cli("workspaces", "limit", "adas", "--open-requests", "9", "--json")["limits"]
    assert limits == {"active_runs": 5, "open_requests": 9, "requests_per_second": None}
    assert ["adas", "personal", "5", "9", "default"] in [
        line.split() for line in cli("workspaces", "list").splitlines()
    ]
    assert cli("workspaces", "limit", "adas", "--reset", "--json")["limits"] == dict.fromkeys(limits)


def test_members_keys_and_tokens_come_and_go(roundel, cli):
    cli("members", "set", "ada", "Reviewer")
    http = roundel.http_as(cli("keys", "create", "ada", "--expires", "90d").strip())
    run = roundel.run(team(call("echo")))
    assert http.post("/v1/presence", json={"run": run.id}).is_success
    assert "ada" in cli("presence", "list") and "reviewer" in cli("members", "list")
    assert "works until" in cli("keys", "list")
    assert "--expires" in cli("keys", "create", "ada", "--expires", "soon", status=2)
    token = cli("tokens", "create", run.id).strip()
    assert roundel.http.get(f"/v1/runs/{run.id}?token={token}", headers={"Authorization": ""}).is_success
    cli("keys", "revoke", cli("keys", "list", "--json")[0]["id"])
    assert http.get("/v1/runs").status_code == 401
    cli("members", "remove", "ada")
    assert "no member 'ada'" in cli("members", "remove", "ada", status=1)


def test_webhooks_come_and_go(roundel, cli, site):
    site.pages["/cli"] = page(status=503)
    assert cli("webhooks", "create", f"{site.url}/cli", "--type", "run.started, review.*").startswith("whsec_")
    roundel.run(team(call("echo")))
    (hook,) = cli("webhooks", "list", "--json")
    until(lambda: "The endpoint answered 503." in cli("webhooks", "deliveries", hook["id"]))
    assert "failed; again" in cli("webhooks", "list")
    cli("webhooks", "delete", hook["id"])
    assert cli("webhooks", "list") == "No webhooks.\n"
