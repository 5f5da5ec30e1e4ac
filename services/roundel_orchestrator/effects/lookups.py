"""Asks the memory service for a step's context. A look-up only searches, so it is safe to make again."""

import asyncio
from time import monotonic

from roundel_contracts.base import Failure
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed
from roundel_contracts.problems import Refused
from roundel_contracts.requests.documents import Retrieve
from roundel_core.effects import lookup
from roundel_core.kernel.run import Run
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_service import tracing
from roundel_service.runtime import Runtime

_AT_ONCE = 32


class LookupSender(Sender):
    """While the memory service is away or busy, a look-up is retried for up to ROUNDEL_MEMORY_SECONDS."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._slots = asyncio.Semaphore(_AT_ONCE)

    def send(self, dispatch: Dispatch, run: Run) -> None:
        query = lookup.work_for(run, dispatch.effect.step, workspace=dispatch.workspace, traceparent=dispatch.trace)
        dispatch.start(self._look_up(dispatch, query))

    async def _look_up(self, dispatch: Dispatch, query: Retrieve) -> MemoryCompleted | MemoryFailed | None:
        step, seconds = dispatch.effect.step.path, self._runtime.settings.memory_seconds
        tracing.set_context(tracing.step_traceparent(dispatch.trace, dispatch.run, step), dispatch.run, step)
        give_up = monotonic() + seconds
        while not dispatch.abandoned:
            try:
                async with self._slots:
                    found = await self._runtime.asker.ask(query, timeout=seconds)
                return MemoryCompleted(request_seq=dispatch.seq, passages=found.passages, note=found.note)
            except Refused as refused:
                error = Failure(code=refused.code, message=str(refused), retryable=refused.status in (429, 503))
            if not error.retryable or monotonic() >= give_up:
                return MemoryFailed(request_seq=dispatch.seq, error=error)
            await asyncio.sleep(0.5)
        return None
