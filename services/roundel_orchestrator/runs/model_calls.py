"""Makes a run's model calls. A call outlives the move of its shard, so rebalancing pays for none twice."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from nats.aio.subscription import Subscription

from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_contracts.conversation import Prompt
from roundel_contracts.events import Event
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import RecordModelOutcome
from roundel_core.agent.conversation import prompt
from roundel_core.run import inputs
from roundel_core.run.state import Run
from roundel_models.pool import Models
from roundel_orchestrator.runs.live import Live
from roundel_orchestrator.runs.owner import Owner
from roundel_orchestrator.runs.shards import Shards
from roundel_service.runtime import Runtime
from roundel_service.tasks import finish, insist, log_failure

_PROBE_SECONDS = 1.0


class _Key(NamedTuple):
    run: str
    request_seq: int
    epoch: int


class ModelCalls:
    def __init__(self, runtime: Runtime, owner: Owner, shards: Shards) -> None:
        self._runtime = runtime
        self._owner = owner
        self._shards = shards
        self._models = Models(runtime.configuration.models, runtime.scrubber())
        self._open: dict[_Key, asyncio.Task[None]] = {}
        self._waiting: set[_Key] = set()
        """Open, but left for now to the orchestrator that began them."""
        self._announced: dict[_Key, Subscription] = {}

    async def reload(self) -> None:
        self._models = Models(self._runtime.configuration.models, self._runtime.scrubber())

    def follow(self, live: Live, run: Run, events: list[Event]) -> None:
        for event in events:
            data = event.data
            if data.TYPE == "model.requested" and event.seq in run.requests:
                self._begin(live, run, event.seq, inherited=False)
            elif data.TYPE == "model.failed" and isinstance(data, ModelFailed):  # It may have been told to stop.
                task = self._open.get(_Key(run.id, data.request_seq, live.epoch))
                if task and task is not asyncio.current_task():
                    task.cancel()

    def resume(self, live: Live, run: Run) -> None:
        for seq, (_, call) in run.requests.items():
            if call is None:
                self._begin(live, run, seq, inherited=True)

    async def announce(self, lost: Collection[int]) -> None:
        """Let the shards' next owner find out that these calls are still being made."""
        for key in [key for key in self._open if shard_of(key.run) in lost and key not in self._announced]:
            if key in self._waiting:
                self._open[key].cancel()
            elif key in self._open:
                subject = subjects.model_call(key.run, key.request_seq)
                self._announced[key] = await self._runtime.bus.listen(subject, self._still_calling)

    async def finish(self, seconds: float) -> None:
        await finish(self._open.values(), seconds)

    def _begin(self, live: Live, run: Run, seq: int, *, inherited: bool) -> None:
        key = _Key(run.id, seq, live.epoch)
        if key not in self._open and not self._shards.leaving:
            task = self._open[key] = asyncio.create_task(self._call(key, prompt(run.requests[seq][0]), inherited))
            task.add_done_callback(partial(self._forget, key))

    def _forget(self, key: _Key, task: "asyncio.Task[None]") -> None:
        log_failure(task)
        if not task.cancelled() and task.exception():  # Its request is still open. Reading the run again resumes it.
            self._owner.runs.drop([shard_of(key.run)])
        del self._open[key]
        self._waiting.discard(key)
        if subscription := self._announced.pop(key, None):
            self._owner.tasks.start(self._runtime.bus.stop(subscription))

    async def _call(self, key: _Key, prompt: Prompt, inherited: bool) -> None:
        if inherited:
            self._waiting.add(key)
            while await self._made_elsewhere(key):
                await asyncio.sleep(_PROBE_SECONDS)
            self._waiting.discard(key)
        outcome = await self._models.call(prompt, key.request_seq)
        await insist(lambda: self._record(key, outcome))

    async def _record(self, key: _Key, outcome: ModelCompleted | ModelFailed) -> None:
        if shard_of(key.run) in self._shards.held:
            await self._owner.submit(key.run, inputs.ModelAnswered(outcome), epoch=key.epoch)
        else:
            await self._runtime.asker.ask(RecordModelOutcome(run=key.run, epoch=key.epoch, outcome=outcome))

    async def _made_elsewhere(self, key: _Key) -> bool:
        try:
            await self._runtime.asker.exchange(subjects.model_call(key.run, key.request_seq), b"", _PROBE_SECONDS)
        except Refused:
            return False
        return True

    def _still_calling(self, message: Message) -> None:
        self._runtime.bus.tell(message.reply)
