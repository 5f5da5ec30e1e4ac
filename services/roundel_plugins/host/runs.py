"""The host calls of `run_tools`, `run_skills`, `run_workflows` and `run_agents`. Each starts an ordinary run."""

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
"""The most runs that one call of a plugin may start."""


async def run_tool(context: HostContext, /, name: Name, arguments: dict[str, Json]) -> Json:
    return await _start(context, run_of_one_call({"tool": name}, arguments), "team")


async def run_skill(context: HostContext, /, name: Name, input: Json) -> Json:
    return await _start(context, NewRun(target=name, input=input), "skill")


async def run_workflow(context: HostContext, /, name: Name, input: Json) -> Json:
    return await _start(context, NewRun(target=name, input=input), "workflow", "team")


async def run_agent(context: HostContext, /, name: Name, input: Json) -> Json:
    return await _start(context, NewRun(target=name, input=input), "agent")


async def await_run(context: HostContext, /, id: str) -> Json:
    if id not in context.runs:
        raise not_found("run", id)
    return await _wait_for_status(context, id, ENDED)


async def _start(context: HostContext, new: NewRun, *kinds: DefinitionKind) -> Json:
    if len(context.runs) >= MAX_RUNS:
        raise Refused(403, "too_many_runs", f"One call may start {MAX_RUNS} runs. Use a workflow with `for_each`.")
    command = StartForPlugin(
        run=run_id(bytes.fromhex(context.key_for([kinds, new.model_dump()]))),
        caller=context.caller,
        parent=context.call.run,
        step=context.call.step,
        plugin=context.installation.manifest.id,
        new=new,
        kinds=kinds,
        only_reading=context.only_reading,
    )
    context.runs.add(command.run)
    try:
        await context.runtime.asker.ask(command, patience=10)
    except Refused as refused:
        if refused.status < 500:
            context.runs.remove(command.run)
        raise
    return await _wait_for_status(context, command.run, AT_REST)


async def _wait_for_status(context: HostContext, id: str, statuses: Container[str]) -> Json:
    """Poll a run until it has one of these statuses. The plugin call's timeout bounds the wait."""
    replay, delays = RunReader(id), Backoff(0.0075, 0.25, factor=1.5).delays()
    while True:
        async for records in context.runtime.log.pages(id, replay.run.progress.seq):
            if records[0].payload is None:
                raise Refused(410, "run_erased", f"{id} was started for this call, and has been erased since.")
            replay.take(records)
        if (run := replay.run).progress.status in statuses:
            return {"id": id, "status": run.progress.status, "output": run.output, "error": run.error}
        await asyncio.sleep(next(delays))
