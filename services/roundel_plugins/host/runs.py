"""`run_tools`, `run_skills`, `run_workflows` and `run_agents`. Each is a run, with all the checks of any other."""

import asyncio
from collections.abc import Container

from roundel_contracts.base import Json, Name
from roundel_contracts.definitions import DefinitionKind
from roundel_contracts.ids import run_id
from roundel_contracts.problems import Refused
from roundel_contracts.requests.plugins import StartForPlugin
from roundel_contracts.views import AT_REST, ENDED, NewRun
from roundel_core.error_messages import not_found
from roundel_core.timeline.views import RunReader
from roundel_core.tool_calls import run_of_one_call
from roundel_plugins.host.context import HostContext
from roundel_values.backoff import Backoff

MAX_RUNS = 25
"""That one call starts."""


async def run_tool(visit: HostContext, /, name: Name, arguments: dict[str, Json]) -> Json:
    return await _start(visit, run_of_one_call({"tool": name}, arguments), "team")


async def run_skill(visit: HostContext, /, name: Name, input: Json) -> Json:
    return await _start(visit, NewRun(target=name, input=input), "skill")


async def run_workflow(visit: HostContext, /, name: Name, input: Json) -> Json:
    return await _start(visit, NewRun(target=name, input=input), "workflow", "team")


async def run_agent(visit: HostContext, /, name: Name, input: Json) -> Json:
    return await _start(visit, NewRun(target=name, input=input), "agent")


async def await_run(visit: HostContext, /, id: str) -> Json:
    if id not in visit.runs:
        raise not_found("run", id)
    return await _once(visit, id, ENDED)


async def _start(visit: HostContext, new: NewRun, *kinds: DefinitionKind) -> Json:
    if len(visit.runs) >= MAX_RUNS:
        raise Refused(403, "too_many_runs", f"One call may start {MAX_RUNS} runs. Use a workflow with `for_each`.")
    command = StartForPlugin(
        run=run_id(bytes.fromhex(visit.key_for([kinds, new.model_dump()]))),
        caller=visit.caller,
        parent=visit.call.run,
        step=visit.call.step,
        plugin=visit.installation.manifest.id,
        new=new,
        kinds=kinds,
        only_reading=visit.only_reading,
    )
    visit.runs.add(command.run)
    try:
        await visit.runtime.asker.ask(command, patience=10)
    except Refused as refused:
        if refused.status < 500:
            visit.runs.remove(command.run)
        raise
    return await _once(visit, command.run, AT_REST)


async def _once(visit: HostContext, id: str, statuses: Container[str]) -> Json:
    """The call's own time is the bound."""
    replay, delays = RunReader(id), Backoff(0.0075, 0.25, factor=1.5).delays()
    while True:
        async for records in visit.runtime.log.pages(id, replay.run.progress.seq):
            if records[0].payload is None:
                raise Refused(410, "run_erased", f"{id} was started for this call, and has been erased since.")
            replay.take(records)
        if (run := replay.run).progress.status in statuses:
            return {"id": id, "status": run.progress.status, "output": run.output, "error": run.error}
        await asyncio.sleep(next(delays))
