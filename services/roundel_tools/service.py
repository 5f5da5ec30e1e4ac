"""Wires the tools service together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from roundel_bus import subjects
from roundel_bus.responder import Handlers
from roundel_contracts import requests
from roundel_contracts.pools import ALL_POOLS
from roundel_contracts.requests.workflows import (
    ActivateWorkflow,
    AskFrameworkModel,
    EvaluateStrategy,
    FindCall,
    worker_address,
)
from roundel_service.erasures import forgetting
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service
from roundel_service.tasks import retry_while_unavailable
from roundel_tools.child.startup import fork_first_child
from roundel_tools.pipeline.executor import ToolExecutor
from roundel_tools.processes.child_process import TICK_SECONDS
from roundel_tools.processes.workflows import WorkflowProcesses
from roundel_tools.worker.call_handler import CallHandler
from roundel_tools.worker.claims import Claims
from roundel_tools.worker.grants import GrantStore
from roundel_tools.worker.queues import PoolWorkers
from roundel_tools.worker.registry import PoolListings, ToolRegistry
from roundel_tools.worker.resource_locks import ResourceLeases, ResourceLocks


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    settings = runtime.settings
    queue_count = 1 + len(runtime.configuration.pools) if settings.pool == ALL_POOLS else 1
    executor = ToolExecutor(threads=settings.tool_slots * queue_count * 2)  # Room for those that outran their time.
    claims = Claims(runtime.database, settings.lease_seconds)
    resources = ResourceLeases(runtime.database, settings.lease_seconds, claims.may_take_over)
    registry = ToolRegistry(runtime, executor)
    grants = GrantStore(runtime)
    workflows = WorkflowProcesses(runtime, registry.processes)
    calls = CallHandler(runtime, registry, claims, ResourceLocks(runtime, resources), grants, workflows)
    listings, queues = PoolListings(runtime, registry), PoolWorkers(runtime, calls, workflows)

    async def load() -> None:
        await registry.load()
        await retry_while_unavailable(listings.store)
        await queues.serve(registry.pools)

    async with AsyncExitStack() as stack:
        stack.callback(executor.close)
        stack.push_async_callback(registry.close)
        await runtime.bus.listen(subjects.CALLS_CANCELLED, calls.on_cancellation)
        await runtime.bus.listen(subjects.CALLS_CANCELLED, workflows.on_cancellation)
        renew_seconds = settings.lease_seconds / 4
        await stack.enter_async_context(
            periodically((renew_seconds, claims.keep_alive), (renew_seconds, resources.keep_alive))
        )
        await load()
        await stack.enter_async_context(periodically((TICK_SECONDS, registry.processes.tick)))
        runtime.on_reload.append(load)
        handlers: Handlers = {
            requests.ListTools: listings.list,
            requests.RevokeCall: calls.revoke,
            requests.ListGrants: grants.list,
            requests.RevokeGrant: grants.revoke,
        }
        worker_handlers: Handlers = {
            ActivateWorkflow: workflows.activate,
            EvaluateStrategy: workflows.evaluate,
            FindCall: calls.find,
            AskFrameworkModel: workflows.ask_model,
        }
        async with (
            runtime.answering("tools", handlers),
            runtime.answering(worker_address(workflows.worker), worker_handlers),
            periodically((0.5, listings.store), (1, registry.processes.recover), (1, grants.projection.catch_up)),
            forgetting(runtime, "tools", claims.forget),
        ):
            yield
        await asyncio.gather(queues.drain(settings.drain_seconds), calls.overdue_writes.finish(settings.drain_seconds))
        await resources.releases.finish(1)  # Otherwise they lapse.


SERVICE = Service(
    "tools",
    7422,
    1,
    Path(__file__).with_name("migrations"),
    serve,
    projections={"grants": ("grants",)},
    prepare=fork_first_child,
    encrypted=("claims.answer",),
)
