"""A workflow's calls to tools of its own pool are executed in its worker, past the queue."""

import pytest

from tests.support.deployment import QUICK
from tests.support.waiting import until

FILES = {
    "workflows/looks.py": """
import os
from roundel import workflow

@workflow
async def looks(ctx, gate: str | None = None) -> int:
    for _ in range(1 if gate else 12):
        await ctx.call("look", gate=gate)
    return await ctx.step(os.getpid)

@workflow
async def pays(ctx) -> str:
    return await ctx.call("pay", after="paying")
"""
}
CONFIGURATION = {"permissions": {"tools": {"pay": "allow"}}}


@pytest.mark.long
def test_calls_stay_in_the_workflows_worker_until_it_dies(deploy):
    services = ("orchestrator", "tools", "tools", "review", "gateway")
    roundel = deploy(*services, configuration=CONFIGURATION, files=FILES, environment=QUICK)
    roundel.cli("apply")

    def worker_of(run):
        (entry,) = until(lambda: roundel.ledger(run))
        return next(each for each in roundel.of("tools") if each.popen.pid == entry["pid"])

    quick = roundel.run("looks")
    (host,) = [each for each in roundel.of("tools") if quick.output in each.descendants()]
    assert {each["pid"] for each in roundel.ledger(quick)} == {host.popen.pid}

    slow = roundel.client.runs.start("looks", "looking")
    first = worker_of(slow)
    roundel.run({"name": "nap", "strategy": "sequential", "members": [{"sleep": 3}]})  # Past the first resend.
    assert len(roundel.ledger(slow)) == 1
    first.kill()
    roundel.open_gate("looking")
    assert (roundel.ended(slow).status, len(roundel.ledger(slow))) == ("succeeded", 2)

    first.start().ready()
    paying = roundel.client.runs.start("pays")
    worker_of(paying).kill()
    assert (roundel.ended(paying).output, len(roundel.ledger(paying))) == ("found paid", 1)
