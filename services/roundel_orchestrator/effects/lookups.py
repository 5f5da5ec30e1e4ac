"""Asks the memory service for a step's context. A look-up only searches, so it is safe to repeat."""

import asyncio
from time import monotonic

from roundel_contracts.base import Failure
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed
from roundel_contracts.problems import Refused
from roundel_contracts.requests.documents import Retrieve
from roundel_core.effects import lookup
from roundel_core.kernel.run import RunState
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_service import tracing
from roundel_service.runtime import Runtime

_MAX_CONCURRENT = 32


class LookupSender(Sender):
    """Sends look-ups, and retries for up to ROUNDEL_MEMORY_SECONDS while the memory service is down or busy."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT)

    def send(self, dispatch: Dispatch, run: RunState) -> None:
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
