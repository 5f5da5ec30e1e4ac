"""The runs that plugins start. How deep one is comes from its parent's log, so nobody can say otherwise."""

from contextlib import suppress

from roundel_contracts.access import Caller
from roundel_contracts.events.run import RunStarted
from roundel_contracts.events.triggers import Cause
from roundel_contracts.plugin_requests import StartForPlugin
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Started, StartRun
from roundel_orchestrator.definitions.pinning import Pinner
from roundel_orchestrator.runs.commands import Commands
from roundel_service.runtime import Runtime
from roundel_store.appending import Conflict
from roundel_store.log import Stream


class PluginRuns:
    def __init__(self, runtime: Runtime, pinner: Pinner, commands: Commands) -> None:
        self._runtime = runtime
        self._pinner = pinner
        self._commands = commands

    async def start(self, command: StartForPlugin) -> Started:
        log, caller = self._runtime.log, command.caller
        if (await log.stream_head(Stream(caller.workspace, command.run))).seq:
            return Started(run=command.run)
        (first,) = await log.read_each([(command.parent, 1)])
        parent = first.event().data
        assert isinstance(parent, RunStarted) and first.workspace == caller.workspace
        before = parent.cause or Cause(origin=first.id, person=caller.principal)
        if len(before.plugins) >= (most := self._runtime.settings.max_nesting):
            detail = f"Runs that plugins start go at most {most} deep (ROUNDEL_MAX_NESTING)"
            raise Refused(403, "too_deep", f"{detail}: {' → '.join((*before.plugins, command.plugin))}.")
        await self._refuse_the_unfit(command, caller)
        metadata = parent.metadata | {"plugin": command.plugin, "parent_run": command.parent}
        new = command.new.model_copy(update={"metadata": metadata, "budget": parent.budget})
        cause = before.model_copy(update={"plugins": (*before.plugins, command.plugin)})
        with suppress(Conflict):  # Another execution of the same call got there first.
            await self._commands.start_caused(StartRun(run=command.run, caller=caller, new=new), cause, None)
        return Started(run=command.run)

    async def _refuse_the_unfit(self, command: StartForPlugin, caller: Caller) -> None:
        start = await self._pinner.start_of(caller.workspace, command.new)
        if (kind := start.definitions[start.target].kind) not in command.kinds:
            raise Refused(
                403, "forbidden", f"{start.target} is no {command.kinds[0]}. Run it as the {kind} that it is."
            )
        if command.only_reading and (writes := [name for name, it in start.tools.items() if it.effect != "read"]):
            raise Refused(403, "forbidden", f"This call only reads, and {writes[0]} does not. Change its `effect`.")
