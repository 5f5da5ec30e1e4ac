"""Sends a run's tool requests to the workers, again and again until each is answered, and revokes them."""

from time import monotonic

from roundel_bus import subjects
from roundel_bus.asking import NobodyListens
from roundel_contracts.events import Event
from roundel_contracts.events.run import ToolFailed
from roundel_contracts.pools import queue_of
from roundel_contracts.requests import CallsCancelled, RevokeCall
from roundel_contracts.tool_calls import CallTool
from roundel_core.run import inputs
from roundel_core.run.calls import work_for
from roundel_core.run.state import Run
from roundel_orchestrator.definitions.tool_catalog import ToolCatalog
from roundel_orchestrator.runs.cache import CachedRun
from roundel_orchestrator.runs.host import RunHost
from roundel_service.runtime import Runtime

_FIRST_CHASE_SECONDS = 1.5
_LONGEST_CHASE_SECONDS = 10.0
_EFFECTS_A_MESSAGE = 1000


class ToolCalls:
    def __init__(self, runtime: Runtime, host: RunHost, catalog: ToolCatalog) -> None:
        self._runtime = runtime
        self._host = host
        self._catalog = catalog

    def follow(self, cached: CachedRun, run: Run, events: list[Event]) -> None:
        for event in events:
            if event.data.TYPE == "step.interrupted":
                self._tell_cancelled([each.data.effect for each in events if isinstance(each.data, ToolFailed)])
                self.resume(cached, run)
                return
            if event.seq in run.requests and run.requests[event.seq][1]:
                self._send(cached, run, event.seq, _FIRST_CHASE_SECONDS)

    def resume(self, cached: CachedRun, run: Run) -> None:
        for seq, (_, call) in run.requests.items():
            if call:
                self._send(cached, run, seq, _FIRST_CHASE_SECONDS)

    async def chase(self) -> None:
        """The queue refuses a request that it still holds, so this adds only those that it lost."""
        at = monotonic()
        for cached in self._host.runs:
            if due := [seq for seq, (chase_at, _) in cached.chases.items() if chase_at <= at]:
                async with cached.lock:  # Only then is all that the run shows committed.
                    for seq in due:
                        _, waited = cached.chases.pop(seq)
                        if cached.run and seq in cached.run.requests:
                            self._send(cached, cached.run, seq, min(waited * 2, _LONGEST_CHASE_SECONDS))

    def _send(self, cached: CachedRun, run: Run, seq: int, chase_in: float) -> None:
        step, call = run.requests[seq]
        assert call
        work = work_for(run, step, call, workspace=cached.workspace, traceparent=cached.trace, epoch=cached.epoch)
        pool = self._catalog.pool_of(call.tool, run.start.tools)
        if step.interrupt:
            cached.chases[seq] = monotonic() + _FIRST_CHASE_SECONDS, _FIRST_CHASE_SECONDS
            self._host.tasks.start(self._revoke(work, pool))
            return
        cached.chases[seq] = monotonic() + chase_in, chase_in
        subject = subjects.work(queue_of(pool), f"{run.id}-{seq}-{cached.epoch}")
        bus, body = self._runtime.bus, work.to_bytes()
        if len(body) > bus.inline_bytes:
            self._host.tasks.start(bus.send(subject, body))
        else:
            bus.tell(subject, body)

    async def _revoke(self, work: CallTool, pool: str) -> None:
        self._tell_cancelled([work.effect])
        try:
            revoked = await self._runtime.asker.ask(RevokeCall(call=work, pool=pool))
        except NobodyListens:  # Any worker can keep it from starting.
            revoked = await self._runtime.asker.ask(RevokeCall(call=work))
        if answer := revoked.answer:
            await self._host.submit(work.run, inputs.ToolAnswered(work.request_seq, answer), epoch=work.epoch)

    def _tell_cancelled(self, effects: list[str]) -> None:
        for start in range(0, len(effects), _EFFECTS_A_MESSAGE):
            told = CallsCancelled(effects=tuple(effects[start : start + _EFFECTS_A_MESSAGE]))
            self._runtime.bus.tell(subjects.CALLS_CANCELLED, told.to_bytes())
