"""Workflows and strategies beside a pool that is not the default one."""

import pytest

from tests.support.deployment import call, team
from tests.support.waiting import until

pytestmark = pytest.mark.long

FILES = {
    "tools/payments.py": "import os\nfrom roundel import tool\n@tool(effect='read')\ndef where(): return os.getpid()\n",
    "workflows/paying.py": """
import os
from roundel import workflow

@workflow(pool="payments")
async def paying(ctx) -> list:
    return [await ctx.step(os.getpid), await ctx.call("where")]
""",
    "strategies/mine.py": """
import os
from roundel.strategies import Result, strategy

@strategy
def mine(team, task):
    return Result([os.getpid(), team.run(team.members[0], task).output])
""",
}


def test_a_workflow_waits_for_its_pool_and_says_so_and_a_strategy_stays_in_the_default_one(deploy):
    configuration = {"pools": {"payments": {"tools": ["tools/payments.py"]}}}
    roundel = deploy("orchestrator", "gateway", "tools", configuration=configuration, files=FILES)
    assert (applied := roundel.cli("apply")).returncode == 0, applied.stderr
    run = roundel.client.runs.start("paying")
    waits = until(lambda: roundel.client.runs.get(run.id).waiting_for)
    assert [(each.pool, each.step) for each in waits] == [("payments", "paying")]
    roundel.start("tools", ROUNDEL_POOL="payments")
    default, payments = roundel.of("tools")
    assert set(run.result()) <= set(payments.descendants())
    for _ in range(8):
        strategy, tool = roundel.client.runs.start(team(call("where"), strategy="mine")).result()
        assert (strategy in default.descendants(), tool in payments.descendants()) == (True, True)
