"""Wires the tools service together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from roundel_bus import subjects
from roundel_bus.work import Worker
from roundel_contracts import requests
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.tool_calls import QUEUE
from roundel_contracts.views import Page
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service
from roundel_tools.calls import Calls
from roundel_tools.claims import Claims
from roundel_tools.executing import Executor
from roundel_tools.printing import scrubbed_printing
from roundel_tools.resources import Resources
from roundel_tools.toolbox import Toolbox
from roundel_tools.turns import Turns


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    settings = runtime.settings
    executor = Executor(threads=settings.tool_slots * 2)  # Room for those that outran their time.
    claims = Claims(runtime.database, settings.lease_seconds)
    resources = Resources(runtime.database, settings.lease_seconds, claims.may_take_over)
    toolbox, scrubber = Toolbox(runtime, executor), runtime.scrubber()

    async def reload() -> None:
        nonlocal scrubber
        scrubber = runtime.scrubber()
        await toolbox.load()

    async def list_tools(query: requests.ListTools) -> Page[ToolSpec]:
        return Page[ToolSpec](items=tuple(tool.spec for _, tool in sorted(toolbox.workshop.tools.items())))

    async with AsyncExitStack() as stack:
        stack.enter_context(scrubbed_printing(lambda: scrubber))
        stack.callback(executor.close)
        stack.push_async_callback(toolbox.close)
        await toolbox.load()
        runtime.on_reload.append(reload)
        calls = Calls(runtime, toolbox, claims, Turns(runtime, resources))
        worker = Worker(
            runtime.streams,
            QUEUE,
            calls.work,
            slots=settings.tool_slots,
            redelivery_seconds=settings.redelivery_seconds,
        )
        await runtime.bus.listen(subjects.CALLS_CANCELLED, calls.take_cancellation)
        beat = settings.lease_seconds / 4
        await stack.enter_async_context(periodically((beat, claims.keep_alive), (beat, resources.keep_alive)))
        await worker.start()
        async with runtime.answering("tools", {requests.ListTools: list_tools, requests.RevokeCall: calls.revoke}):
            yield
        await asyncio.gather(worker.drain(settings.drain_seconds), calls.stragglers.finish(settings.drain_seconds))
        await resources.releases.finish(1)  # Otherwise they lapse.


SERVICE = Service("tools", 7422, 1, Path(__file__).with_name("migrations"), serve)
