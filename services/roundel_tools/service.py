"""Wires the tools service together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import structlog

from roundel_bus import subjects
from roundel_bus.work import Worker
from roundel_contracts import requests
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.tool_calls import QUEUE
from roundel_contracts.views import Page
from roundel_project.configuration import permission_flaws
from roundel_project.tools import load_tools
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service
from roundel_tools.calls import Calls
from roundel_tools.claims import Claims
from roundel_tools.executing import Executor
from roundel_tools.pipeline import Workshop
from roundel_tools.surroundings import Surroundings

logger = structlog.get_logger()


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    settings = runtime.settings
    executor = Executor(threads=settings.tool_slots * 2)  # Room for those that outran their time.
    claims = Claims(runtime.database, settings.lease_seconds)
    calls = Calls(runtime, await _workshop(runtime, executor), claims)

    async def reload() -> None:
        calls.workshop = await _workshop(runtime, executor)

    async def list_tools(query: requests.ListTools) -> Page[ToolSpec]:
        return Page[ToolSpec](items=tuple(tool.spec for _, tool in sorted(calls.workshop.tools.items())))

    runtime.on_reload.append(reload)
    worker = Worker(
        runtime.streams, QUEUE, calls.work, slots=settings.tool_slots, redelivery_seconds=settings.redelivery_seconds
    )
    await runtime.bus.listen(subjects.CALLS_CANCELLED, calls.take_cancellation)
    async with periodically((settings.lease_seconds / 4, claims.keep_alive)):
        await worker.start()
        async with runtime.answering("tools", {requests.ListTools: list_tools, requests.RevokeCall: calls.revoke}):
            yield
        await asyncio.gather(worker.drain(settings.drain_seconds), calls.stragglers.finish(settings.drain_seconds))
    executor.close()


async def _workshop(runtime: Runtime, executor: Executor) -> Workshop:
    configuration = runtime.configuration
    tools, findings = await asyncio.to_thread(load_tools, runtime.settings.project)
    for finding in findings:
        logger.error("tool_file_skipped", problem=str(finding))
    for flaw in permission_flaws(configuration, {name: tool.spec for name, tool in tools.items()}):
        logger.warning("permission_matches_nothing", problem=str(flaw))
    surroundings = Surroundings(runtime.settings, configuration)
    return Workshop(tools, configuration.permissions, surroundings, runtime.scrubber(), runtime.settings, executor)


SERVICE = Service("tools", 7422, 1, Path(__file__).with_name("migrations"), serve)
