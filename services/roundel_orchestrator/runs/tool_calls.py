"""Sends a run's tool requests to the workers, again and again until each is answered, and revokes them."""

from contextlib import suppress
from time import monotonic

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS
from roundel_contracts.events import Event
from roundel_contracts.events.run import ToolFailed
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CallsCancelled, RevokeCall
from roundel_contracts.tool_calls import QUEUE, CallTool
from roundel_core.run import inputs
from roundel_core.run.calls import work_for
from roundel_core.run.state import CANCELLED, Run
from roundel_orchestrator.runs.live import Live
from roundel_orchestrator.runs.owner import Owner
from roundel_service.runtime import Runtime

_FIRST_CHASE_SECONDS = 1.5
_LONGEST_CHASE_SECONDS = 10.0


class ToolCalls:
    def __init__(self, runtime: Runtime, owner: Owner) -> None:
        self._runtime = runtime
        self._owner = owner

    async def follow(self, live: Live, run: Run, events: list[Event]) -> None:
        for seq in [seq for event in events if (seq := getattr(event.data, "request_seq", None))]:
            live.chases.pop(seq, None)
        if any(event.data.TYPE == "step.interrupted" for event in events):
            stopped = [
                data.effect for e in events if isinstance(data := e.data, ToolFailed) and data.error.code == CANCELLED
            ]
            await self._tell_cancelled(stopped)
            await self.resume(live, run)
            return
        for event in events:
            if event.data.TYPE == "tool.requested" and event.seq in run.requests:
                await self._send(live, run, event.seq, _FIRST_CHASE_SECONDS)

    async def resume(self, live: Live, run: Run) -> None:
        live.chases.clear()
        for seq in [seq for seq, (_, call) in run.requests.items() if call]:
            await self._send(live, run, seq, _FIRST_CHASE_SECONDS)

    async def chase(self) -> None:
        """The queue refuses a request that it still holds, so this adds only those that it lost."""
        for live in self._owner.runs:
            if any(due <= monotonic() for due, _ in live.chases.values()):
                async with live.turn:
                    for seq, (due, waited) in list(live.chases.items()):
                        if live.run and due <= monotonic() and seq in live.run.requests:
                            await self._send(live, live.run, seq, min(waited * 2, _LONGEST_CHASE_SECONDS))

    async def _send(self, live: Live, run: Run, seq: int, chase_in: float) -> None:
        step, call = run.requests[seq]
        assert call
        work = work_for(run, step, call, workspace=live.workspace, traceparent=live.trace, epoch=live.epoch)
        if step.interrupt:
            live.chases[seq] = monotonic() + _FIRST_CHASE_SECONDS, _FIRST_CHASE_SECONDS
            self._owner.tasks.start(self._revoke(work))
            return
        live.chases[seq] = monotonic() + chase_in, chase_in
        with suppress(Refused, *NATS_ERRORS):
            await self._runtime.bus.send(subjects.work(QUEUE, f"{run.id}-{seq}-{live.epoch}"), work.to_bytes())

    async def _revoke(self, work: CallTool) -> None:
        await self._tell_cancelled([work.effect])
        if answer := (await self._runtime.asker.ask(RevokeCall(call=work))).answer:
            await self._owner.submit(work.run, inputs.ToolAnswered(work.request_seq, answer), epoch=work.epoch)

    async def _tell_cancelled(self, effects: list[str]) -> None:
        if effects:
            await self._runtime.bus.tell(subjects.CALLS_CANCELLED, CallsCancelled(effects=tuple(effects)).to_bytes())
