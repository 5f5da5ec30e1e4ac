"""Asks the memory service for a step's context. That is only a search, so a request is simply made again."""

import asyncio
from time import monotonic

from roundel_contracts.base import Failure
from roundel_contracts.events import Event
from roundel_contracts.events.outside import MemoryCompleted, MemoryFailed
from roundel_contracts.problems import Refused
from roundel_contracts.requests.documents import Retrieve
from roundel_core.run import inputs, recalling
from roundel_core.run.state import Run
from roundel_orchestrator.runs.cache import CachedRun
from roundel_orchestrator.runs.host import RunHost
from roundel_service import tracing
from roundel_service.runtime import Runtime

_AT_ONCE = 32


class MemoryCalls:
    def __init__(self, runtime: Runtime, host: RunHost) -> None:
        self._runtime = runtime
        self._host = host
        self._locks = asyncio.Semaphore(_AT_ONCE)

    def follow(self, cached: CachedRun, run: Run, events: list[Event]) -> None:
        for event in events if run.recalls else ():
            if event.seq in run.recalls:
                self._begin(cached, run, event.seq)

    def resume(self, cached: CachedRun, run: Run) -> None:
        for seq in run.recalls:
            self._begin(cached, run, seq)

    def _begin(self, cached: CachedRun, run: Run, seq: int) -> None:
        work = recalling.work_for(run, run.recalls[seq], workspace=cached.workspace, traceparent=cached.trace)
        self._host.tasks.start(self._see_through(cached, seq, cached.epoch, run.recalls[seq].path, work))

    async def _see_through(self, cached: CachedRun, seq: int, epoch: int, step: str, work: Retrieve) -> None:
        tracing.enter(tracing.derived(cached.trace, cached.id, step), cached.id, step)
        give_up = monotonic() + self._runtime.settings.memory_seconds
        while cached.run and seq in cached.run.recalls:  # Once it is dropped, whoever reads the run again asks again.
            outcome = await self._outcome(seq, work)
            passing = isinstance(outcome, MemoryFailed) and outcome.error.retryable and monotonic() < give_up
            if passing or not await self._host.offer(cached.id, inputs.Recalled(outcome), epoch):
                await asyncio.sleep(0.5)

    async def _outcome(self, seq: int, work: Retrieve) -> MemoryCompleted | MemoryFailed:
        try:
            async with self._locks:
                found = await self._runtime.asker.ask(work, timeout=self._runtime.settings.memory_seconds)
        except Refused as refused:
            error = Failure(code=refused.code, message=str(refused), retryable=refused.status in (429, 503))
            return MemoryFailed(request_seq=seq, error=error)
        return MemoryCompleted(request_seq=seq, passages=found.passages, note=found.note)
