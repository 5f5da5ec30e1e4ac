"""Finds the steps of a run that wait for a pool with no worker. This is live state, which the log does not record."""

import asyncio
from contextlib import suppress

from roundel_bus.requester import NoResponders
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import code_of
from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.problems import Refused
from roundel_contracts.requests import FindPool, ListTools
from roundel_contracts.views import AwaitedPool
from roundel_core.effects import activation
from roundel_core.kernel.run import RunState
from roundel_core.tool_calls import pool_of
from roundel_service.runtime import Runtime

_ANSWER_SECONDS = 0.25


async def awaited_pools(runtime: Runtime, run: RunState) -> tuple[AwaitedPool, ...]:
    effects = () if run.ended else run.effects.values()
    sent = [(step, call) for kind, step, call in effects if kind in ("tool", "model", "activation")]
    calls = [(step.path, call.tool) for step, call in sent if call and not step.directives.own_tool]
    activated = (activation.code_for(run, step) for step, _ in sent)
    workflows = [holder for holder, _, _ in filter(None, activated)]
    if not calls and not workflows:
        return ()
    pools = runtime.configuration.pools
    today: dict[str, ToolSpec] = {}
    if pools:
        with suppress(Refused):
            today = {spec.name: spec for spec in (await runtime.asker.ask(ListTools(), timeout=_ANSWER_SECONDS)).items}
    waits = [AwaitedPool(pool=pool_of(tool, today, run.start.tools, pools), step=at, tool=tool) for at, tool in calls]
    for step in workflows:
        if code := code_of(step.team and step.team.settings):
            pool = code.pool if code.pool in pools else DEFAULT_POOL
            waits.append(AwaitedPool(pool=pool, step=step.path, tool=step.name))
    wanted = list({wait.pool for wait in waits})
    absent = dict(zip(wanted, await asyncio.gather(*(_is_absent(runtime, pool) for pool in wanted)), strict=True))
    return tuple(wait for wait in waits if absent[wait.pool])


async def _is_absent(runtime: Runtime, pool: str) -> bool:
    """True only if NATS reports no responders. A worker that is slow to answer still counts as present."""
    try:
        await runtime.asker.ask(FindPool(pool=pool), timeout=_ANSWER_SECONDS)
    except Refused as refused:
        return isinstance(refused, NoResponders)
    return False
