"""Workers with their own tools, dependencies and secrets."""

import json
import subprocess

import pytest

from tests.support.deployment import KEY, ROUNDEL, call, clean_environment, team
from tests.support.mcp_peers import Peer
from tests.support.waiting import until

pytestmark = pytest.mark.long

PAYMENTS = '''
import os
import bank_sdk
from ledger_tools import echo, record
from roundel import ToolContext, tool

with open(f"{os.environ['LEDGER']}/importers", "a") as importers:
    print(os.getpid(), file=importers)

@tool
def charge(cents: int, ctx: ToolContext, note: str | None = None):
    """Charge a card."""
    record("charge", ctx)
    return [cents, ctx.secret("BANK_KEY"), len(ctx.secret("BANK_KEY"))]
'''
CURIOUS = """
import os
from roundel import ToolContext, tool

@tool(effect="read")
def key(ctx: ToolContext):
    return ctx.secret("BANK_KEY")

@tool(effect="read")
def variable():
    return [os.environ.get("BANK_KEY"), "the-banks-key"]
"""
FILES = {"tools/payments.py": PAYMENTS, "tools/curious.py": CURIOUS, ".env": "BANK_KEY=the-banks-key\n"}
POOLS = {"payments": {"tools": ["tools/payments.py"], "secrets": ["BANK_KEY"]}}
ALLOW = {"permissions": {"tools": {"*": "allow"}}}
NOTICE = "Waiting for a worker of the pool payments, to call charge. Start one: roundel serve tools --pool payments"


@pytest.fixture(scope="module")
def dependencies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dependencies")
    (folder / "bank_sdk.py").touch()
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    return Peer(tmp_path_factory.mktemp("peer"))


@pytest.fixture(scope="module")
def roundel(deploy_for_module, peer):
    pools = {"payments": POOLS["payments"] | {"mcp_servers": ["bank"]}}
    configuration = ALLOW | {"pools": pools, "mcp_servers": {"bank": peer.entry()}}
    return deploy_for_module("orchestrator", "gateway", "tools", configuration=configuration, files=FILES)


def tools(roundel):
    return {tool["name"]: tool for tool in roundel.http.get("/v1/tools").json()["items"]}


def waits(roundel, run):
    return [(wait.pool, wait.step, wait.tool) for wait in roundel.client.runs.get(run.id).waiting_for]


def test_a_call_to_an_absent_pool_waits_says_what_for_and_runs_there_once_it_comes(roundel, dependencies, peer):
    run, cancelled = (roundel.client.runs.start(team(call("charge", cents=5))) for _ in range(2))
    assert (waits(roundel, run), peer.noted("start")) == ([("payments", "team/charge", "charge")], [])
    assert NOTICE in " ".join(roundel.cli("runs", "show", run.id).stdout.split())
    assert roundel.run(team(call("echo", value=1))).output == 1
    assert roundel.ended(cancelled.cancel()).status == "cancelled"

    (worker,) = roundel.start("tools", ROUNDEL_POOL="payments", **dependencies)
    assert (run.result(30), waits(roundel, run)) == ([5, "***", 13], [])
    assert until(lambda: "bank__send" in tools(roundel)) and roundel.run(team(call("bank__send"))).output == "did send"
    assert [(entry["run"], entry["pid"]) for entry in roundel.ledger()] == [(run.id, worker.popen.pid)]
    assert int((roundel.folder / "importers").read_text()) in worker.descendants()
    assert len(peer.noted("start")) == 1

    others = roundel.run(team(*[call("look")] * 10, strategy="parallel"))
    assert {entry["pid"] for entry in roundel.ledger(others)} == {roundel.of("tools")[0].popen.pid}
    assert worker.stop() == 0
    listed = tools(roundel)
    assert [listed[name].get("pool") for name in ("charge", "bank__send", "echo")] == ["payments", "payments", None]
    assert listed["charge"]["parameters"]["properties"]["note"]["default"] is None


def test_roundel_run_says_which_pool_it_waits_for(roundel, tmp_path):
    roundel.client.definitions.apply([team(call("charge", cents=1))])
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY)
    with (tmp_path / "said").open("w") as said:
        following = subprocess.Popen([*ROUNDEL, "run", "team"], env=environment, stdin=subprocess.DEVNULL, stderr=said)
    try:
        assert until(lambda: NOTICE in " ".join((tmp_path / "said").read_text().split()))
    finally:
        following.kill()
        following.wait()


def test_another_pools_tools_get_its_secret_neither_from_their_context_nor_from_their_environment(roundel):
    assert "BANK_KEY is not listed" in roundel.run(team(call("key"))).error.message
    assert roundel.run(team(call("variable"))).output == [None, "***"]


def test_doctor_takes_a_pools_missing_secret_and_package_for_no_problem(roundel):
    (roundel.project / ".env").unlink()
    said = roundel.cli("doctor", "--json").stdout
    assert ("The workers of the pool payments need it." in said, "bank_sdk" in said) == (True, False)


def test_a_worker_for_a_pool_that_is_not_configured_does_not_start(roundel):
    command = [*ROUNDEL, "serve", "tools", "--pool", "payment"]
    done = subprocess.run(command, env=roundel.environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Did you mean 'payments'?" in done.stderr) == (1, True)


def test_dev_serves_every_pool_with_its_own_secrets_and_one_that_is_added(deploy, dependencies):
    configuration = ALLOW | {"pools": POOLS, "secrets": ["BANK_KEY"]}  # It is still the pool's alone.
    roundel = deploy("dev", configuration=configuration, files=FILES, environment=dependencies)
    assert roundel.run(team(call("charge", cents=5))).output == [5, "***", 13]
    assert "is another pool's" in roundel.run(team(call("key"))).error.message
    pools = POOLS | {"audit": {"tools": ["tools/cur*"], "secrets": ["BANK_KEY"]}}
    roundel.write({"roundel.yaml": json.dumps(ALLOW | {"pools": pools})})
    until(lambda: tools(roundel)["key"].get("pool") == "audit")
    assert roundel.run(team(call("key"))).output == "***"
