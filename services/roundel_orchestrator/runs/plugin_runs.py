"""Starts runs for plugins. Depth and budget come from the parent's log, so a plugin cannot misstate them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from roundel_contracts.budgets import Budget
from roundel_contracts.definitions import Agent
from roundel_contracts.events.triggers import Cause
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Started, StartRun
from roundel_contracts.requests.plugins import StartForPlugin
from roundel_core.accounts import BudgetAccount
from roundel_core.error_messages import not_found
from roundel_core.kernel.run import RunState
from roundel_core.timeline.views import RunReader
from roundel_orchestrator.definitions.pins import DefinitionPinner
from roundel_orchestrator.runs.commands import RunCommands
from roundel_service import clock
from roundel_service.runtime import Runtime
from roundel_service.thread_histories import fold_slice
from roundel_store.appender import StreamConflict
from roundel_store.log import Stream

_MAX_PARENTS = 32
_PARENT_SECONDS = 10
"""How long a parent run is cached, so that the calls of a fan-out do not each read its whole log."""


@dataclass
class _Parent:
    replay: RunReader
    origin: str | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class PluginRuns:
    """Starts a run for a plugin's call, within the depth and budget of the run that made the call."""

    def __init__(self, runtime: Runtime, pinner: DefinitionPinner, commands: RunCommands) -> None:
        self._runtime = runtime
        self._pinner = pinner
        self._commands = commands
        self._parents: dict[tuple[int, str, str], _Parent] = {}

    async def start(self, command: StartForPlugin) -> Started:
        log, caller = self._runtime.log, command.caller
        if (await log.stream_head(Stream(caller.workspace, command.run))).seq:
            return Started(run=command.run)
        parent, origin = await self._parent(command)
        step = parent.steps.get(command.step)
        if parent.ended or parent.halting or step is None or step.ended:
            raise Refused(403, "run_ended", f"This call's step in {parent.id} has stopped, so it starts no more runs.")
        before = parent.start.cause or Cause(origin=origin, person=caller.principal)
        if len(before.plugins) >= (most := self._runtime.settings.max_nesting):
            detail = f"Runs that plugins start go at most {most} deep (ROUNDEL_MAX_NESTING)"
            raise Refused(403, "too_deep", f"{detail}: {' → '.join((*before.plugins, command.plugin))}.")
        budget = _remaining_budget([account for account in step.accounts if not account.is_timeout])
        await self._check_allowed(command, budget)
        metadata = parent.start.metadata | {"plugin": command.plugin, "parent_run": command.parent}
        new = command.new.model_copy(update={"metadata": metadata, "budget": budget})
        cause = before.model_copy(update={"plugins": (*before.plugins, command.plugin)})
        with suppress(StreamConflict):  # Another execution of the same call got there first.
            await self._commands.start_caused(StartRun(run=command.run, caller=caller, new=new), cause, None)
        return Started(run=command.run)

    async def _parent(self, command: StartForPlugin) -> tuple[RunState, str]:
        """Return the parent run's current state, and the id of its first event."""
        log, id, workspace = self._runtime.log, command.parent, command.caller.workspace
        parent = self._parents.get(key := (log.epoch, workspace, id)) or _Parent(RunReader(id))
        if key not in self._parents and len(self._parents) < _MAX_PARENTS:
            self._parents[key] = parent
            asyncio.get_running_loop().call_later(_PARENT_SECONDS, self._parents.pop, key)
        async with parent.lock:
            async for records in log.pages(id, parent.replay.run.progress.seq):
                if records[0].workspace != workspace:
                    break
                if any(record.payload is None for record in records):
                    raise Refused(403, "run_erased", f"{id} is erased, so its call starts no more runs.")
                parent.origin = parent.origin or records[0].id
                await fold_slice(parent.replay, records)
        if parent.origin is None:
            raise not_found("run", id)
        return parent.replay.run, parent.origin

    async def _check_allowed(self, command: StartForPlugin, budget: Budget | None) -> None:
        start = await self._pinner.start_of(command.caller.workspace, command.new)
        if (kind := start.definitions[start.target].kind) not in command.kinds:
            raise Refused(
                403, "forbidden", f"{start.target} is no {command.kinds[0]}. Run it as the {kind} that it is."
            )
        if command.only_reading and (writes := [name for name, it in start.tools.items() if it.effect != "read"]):
            raise Refused(403, "forbidden", f"This call only reads, and {writes[0]} does not. Change its `effect`.")
        spenders = [name for name, each in start.definitions.items() if isinstance(each, Agent)]
        if budget and (budget.usd or budget.tokens) and spenders:
            detail = f"{spenders[0]} uses a model, which this call's budget of usd or tokens would not count."
            raise Refused(403, "outside_budget", f"{detail} Make it a step of the run, or drop that budget.")


def _remaining_budget(accounts: Sequence[BudgetAccount]) -> Budget | None:
    """Return the tightest of the budgets around a call. Its usd and tokens only forbid models in the new run."""
    now, least = clock.now(), dict[str, float]()
    for account in accounts:
        for measure, limit in account.limits.items():
            left = limit if measure in ("usd", "tokens") else limit - account.used(measure, now)
            left = int(left) if measure in ("tokens", "steps") else left
            if left <= 0:
                detail = f"{account.name or 'The run'} has no {measure} left in its budget for another run."
                raise Refused(403, "budget_exceeded", f"{detail} Raise the budget.")
            least[measure] = min(left, least.get(measure, left))
    asks = all(account.budget.on_limit == "ask" for account in accounts)
    return Budget.model_validate({**least, "on_limit": "ask" if asks else "fail"}) if least else None
