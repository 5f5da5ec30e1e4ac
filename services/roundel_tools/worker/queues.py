"""Takes calls from the queue of each pool that this process serves, and shares its slots fairly between them."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack

from roundel_bus.responder import Handlers
from roundel_bus.subjects import owners_of_work
from roundel_bus.work import Worker
from roundel_contracts.pools import address_of, queue_of
from roundel_contracts.requests import Done, FindPool, RevokeCall
from roundel_contracts.requests.workflows import ActivateWorkflow, AskFrameworkModel, EvaluateStrategy, GetCodeVersion
from roundel_service.fair_queue import FairQueue
from roundel_service.runtime import Runtime
from roundel_tools.processes.workflows import WorkflowProcesses
from roundel_tools.worker.call_handler import CallHandler


class PoolWorkers:
    """One queue worker for each pool that this process serves."""

    def __init__(self, runtime: Runtime, calls: CallHandler, workflows: WorkflowProcesses) -> None:
        self._workflows = workflows
        self._runtime = runtime
        self._calls = calls
        self._workers: dict[str, Worker] = {}
        self._answering = AsyncExitStack()

    async def serve(self, pools: Iterable[str]) -> None:
        """Start a worker for each new pool.

        One that has left the configuration goes on, so that its queue is answered.
        """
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


class ToolSlots:
    """Gives a free slot to the workspace that holds the fewest, and to its run that holds the fewest.

    A newcomer need not wait for a slow call to end. The last tenth of the slots is kept for runs that hold none, and a
    workspace that holds few may borrow beyond the last slot, up to a tenth more for all workspaces together.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._unreserved = size - size // 10
        self._with_borrowed = size + max(1, size // 10)
        self._borrow_below = max(1, size // 20)
        self._used = 0
        self._workspaces = Counter[str]()
        self._runs = Counter[str]()
        self._waiting = FairQueue[str]()

    def room(self) -> int:
        """Return how many more calls could begin, whatever their runs."""
        return self._unreserved - self._used

    def admits(self, job: str) -> bool:
        if self._used < self._unreserved:
            return True
        workspace, run = owners_of_work(job)
        return (self._used < self.size and run not in self._runs) or (
            self._used < self._with_borrowed and self._workspaces[workspace] < self._borrow_below
        )

    def hold(self, job: str) -> None:
        workspace, run = owners_of_work(job)
        self._used += 1
        self._workspaces[workspace] += 1
        self._runs[run] += 1

    def release(self, job: str) -> None:
        self._used -= 1
        for held, owner in zip((self._workspaces, self._runs), owners_of_work(job), strict=True):
            if (left := held.pop(owner) - 1) > 0:
                held[owner] = left

    def wait(self, job: str) -> None:
        self._waiting.add(*owners_of_work(job), job)

    def pop(self, *, for_another: bool = False) -> str | None:
        """Remove and return the next waiting call, if it may begin here or is to be passed to another worker."""
        for workspace in sorted(self._waiting.workspaces(), key=self._workspaces.__getitem__):
            job = self._first_of(workspace)
            if for_another or self.admits(job):
                self._waiting.take(job)
                return job
        return None

    def _first_of(self, workspace: str) -> str:
        """Return the oldest call of the run that holds the fewest slots. Few runs hold any, so the search is short."""
        chosen, fewest = "", 0
        for run, job in self._waiting.firsts(workspace):
            if (held := self._runs[run]) == 0:
                return job
            if not chosen or held < fewest:
                chosen, fewest = job, held
        return chosen
