"""Makes a run's model calls. A call outlives the move of its shard, so rebalancing pays for none twice."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from nats.aio.subscription import Subscription

from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_contracts.base import Failure
from roundel_contracts.events import Event
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import RecordModelOutcome
from roundel_core.agent.asking import prompt
from roundel_core.agent.routing import LOST
from roundel_core.run import inputs
from roundel_core.run.state import CANCELLED, Run
from roundel_models.pool import Exchange
from roundel_orchestrator.extensions import Extensions
from roundel_orchestrator.runs.cache import CachedRun
from roundel_orchestrator.runs.deltas import DeltaPublisher
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service import tracing
from roundel_service.runtime import Runtime
from roundel_service.tasks import finish, insist, log_failure

_PROBE_SECONDS = 1.0
_STOP = b"stop"
_LOST = Failure(code=LOST, message="The orchestrator that had this call is gone.", retryable=True)
_STOPPED = Failure(code=CANCELLED, message="The call was stopped, with its step.")


class _Key(NamedTuple):
    run: str
    request_seq: int
    epoch: int


@dataclass(slots=True)
class _Call:
    exchange: Exchange
    deltas: DeltaPublisher
    inherited: bool
    """Another orchestrator began it. This one only waits to hear whether that one is still at it."""
    stopped: bool
    interruptible: bool = False
    announcement: Subscription | None = None
    task: "asyncio.Task[None]" = field(init=False)

    def stop(self) -> None:
        if self.interruptible and not self.stopped:
            self.task.cancel()
        self.stopped = True


class ModelCalls:
    def __init__(self, runtime: Runtime, host: RunHost, shards: ShardLeases, extensions: Extensions) -> None:
        self._runtime = runtime
        self._host = host
        self._shards = shards
        self._extensions = extensions
        self._open: dict[str, dict[_Key, _Call]] = {}
        """By run."""

    def follow(self, cached: CachedRun, run: Run, events: list[Event]) -> None:
        for event in events:
            if event.data.TYPE == "model.requested":
                self._begin(cached, run, event.seq, inherited=False)
            elif event.data.TYPE == "step.interrupted":
                self._stop_the_interrupted(run)

    def resume(self, cached: CachedRun, run: Run) -> None:
        for seq, (_, call) in run.requests.items():
            if call is None:
                self._begin(cached, run, seq, inherited=True)
        self._stop_the_interrupted(run)

    def republish(self, wanted: Message) -> None:
        for call in self._open.get(wanted.subject.rpartition(".")[2], {}).values():
            call.deltas.republish()

    async def announce(self, lost: Collection[int]) -> None:
        """Let the shards' next owner find out that these calls are still being made, and stop them."""
        for key, call in [each for run, calls in self._open.items() if shard_of(run) in lost for each in calls.items()]:
            if call.inherited:
                call.interruptible = False
                call.task.cancel()
            elif not call.announcement and not call.task.done():
                subject = subjects.model_call(key.run, key.request_seq)
                call.announcement = await self._runtime.bus.listen(subject, partial(self._answer_probe, call))

    async def finish(self, seconds: float) -> None:
        await finish([call.task for calls in self._open.values() for call in calls.values()], seconds)

    def _begin(self, cached: CachedRun, run: Run, seq: int, *, inherited: bool) -> None:
        key, step = _Key(run.id, seq, cached.epoch), run.requests[seq][0]
        if key in self._open.get(run.id, ()) or (self._shards.leaving and not step.interrupt):
            return
        assert step.mind and step.mind.request
        exchange = Exchange(prompt(step), seq, step.mind.request.tokens)
        deltas = DeltaPublisher(self._runtime.bus, subjects.deltas(cached.workspace, run.id), step.path, exchange)
        call = self._open.setdefault(run.id, {})[key] = _Call(exchange, deltas, inherited, bool(step.interrupt))
        call.task = asyncio.create_task(self._see_through(key, call, cached.trace, step.path))
        call.task.add_done_callback(partial(self._forget, key))

    def _stop_the_interrupted(self, run: Run) -> None:
        for key, call in self._open.get(run.id, {}).items():
            if (request := run.requests.get(key.request_seq)) and request[0].interrupt:
                call.stop()

    def _forget(self, key: _Key, task: "asyncio.Task[None]") -> None:
        log_failure(task)
        if not task.cancelled() and task.exception():  # Its request is still open. Reading the run again resumes it.
            self._host.runs.drop([shard_of(key.run)])
        call = self._open[key.run].pop(key)
        if not self._open[key.run]:
            del self._open[key.run]
        if call.announcement:
            self._host.tasks.start(self._runtime.bus.stop(call.announcement))

    async def _see_through(self, key: _Key, call: _Call, trace: str, step: str) -> None:
        tracing.enter(trace, key.run, step)
        outcome = None
        while outcome is None:
            call.interruptible = not call.stopped
            try:
                outcome = await self._outcome(key, call)
            except asyncio.CancelledError:
                if not (call.stopped and call.interruptible):
                    raise
                call.task.uncancel()
        call.interruptible = False
        await insist(partial(self._record, key, outcome))

    async def _outcome(self, key: _Key, call: _Call) -> ModelCompleted | ModelFailed:
        pool = self._extensions.pool
        if call.inherited:
            while await self._made_elsewhere(key, call):
                await asyncio.sleep(_PROBE_SECONDS)
            return pool.failed(call.exchange, _LOST, billed=True)
        if call.stopped:
            return pool.failed(call.exchange, _STOPPED, billed=call.exchange.sent)
        return await pool.call(call.exchange, call.deltas.publish)

    async def _record(self, key: _Key, outcome: ModelCompleted | ModelFailed) -> None:
        if shard_of(key.run) in self._shards.held:
            await self._host.submit(key.run, inputs.ModelAnswered(outcome), epoch=key.epoch)
        else:
            await self._runtime.asker.ask(RecordModelOutcome(run=key.run, epoch=key.epoch, outcome=outcome))

    async def _made_elsewhere(self, key: _Key, call: _Call) -> bool:
        subject = subjects.model_call(key.run, key.request_seq)
        try:
            await self._runtime.asker.exchange(subject, _STOP if call.stopped else b"", _PROBE_SECONDS)
        except Refused:
            return False
        return True

    def _answer_probe(self, call: _Call, probe: Message) -> None:
        self._runtime.bus.tell(probe.reply)
        if probe.data == _STOP:
            call.stop()
