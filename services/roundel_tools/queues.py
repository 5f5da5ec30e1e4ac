"""Takes calls from the queue of each pool that this process serves, and answers at that pool's address."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack

from roundel_bus.responder import Handlers
from roundel_bus.work import Worker
from roundel_contracts.pools import address_of, queue_of
from roundel_contracts.requests import Done, FindPool, RevokeCall
from roundel_contracts.requests.workflows import ActivateWorkflow, AskFrameworkModel, EvaluateStrategy, GetCodeVersion
from roundel_service.runtime import Runtime
from roundel_tools.call_handler import CallHandler
from roundel_tools.processes.workflows import WorkflowProcesses
from roundel_tools.tool_slots import ToolSlots


class PoolWorkers:
    """One queue worker for each pool that this process serves."""

    def __init__(self, runtime: Runtime, calls: CallHandler, workflows: WorkflowProcesses) -> None:
        self._workflows = workflows
        self._runtime = runtime
        self._calls = calls
        self._workers: dict[str, Worker] = {}
        self._answering = AsyncExitStack()

    async def serve(self, pools: Iterable[str]) -> None:
        """A pool that has left the configuration is still served, so that the calls in its queue are answered."""
        runtime, settings = self._runtime, self._runtime.settings
        for pool in (pool for pool in pools if pool not in self._workers):
            worker = Worker(
                runtime.streams,
                queue_of(pool),
                self._calls.work,
                name=self._workflows.worker,
                slots=ToolSlots(settings.tool_slots),
                redelivery_seconds=settings.redelivery_seconds,
            )
            await worker.start()
            self._workers[pool] = worker
            handlers: Handlers = {
                FindPool: _found,
                RevokeCall: self._calls.revoke,
                ActivateWorkflow: self._workflows.activate,
                AskFrameworkModel: self._workflows.ask_model,
                EvaluateStrategy: self._workflows.evaluate,
                GetCodeVersion: self._workflows.code_version,
            }
            await self._answering.enter_async_context(runtime.answering(address_of(pool), handlers))

    async def drain(self, seconds: float) -> None:
        await asyncio.gather(self._answering.aclose(), *(worker.drain(seconds) for worker in self._workers.values()))


async def _found(query: FindPool) -> Done:
    return Done(changed=False)
