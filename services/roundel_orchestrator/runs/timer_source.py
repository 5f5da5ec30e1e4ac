"""Tells a test's clock whether runs are busy and when the next timer is due, and wakes them after time is skipped."""

from roundel_core.kernel import inputs
from roundel_orchestrator.limits.run_queues import RunQueues
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.index import RunIndex
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.runs.threads import ThreadQueue
from roundel_orchestrator.signals.delivery import SignalDelivery
from roundel_orchestrator.triggers.event_trigger_runner import EventTriggerRunner
from roundel_service.clock import PendingWork, now


class RunTimerSource:
    """The orchestrator's timers, for a test's process that holds every shard."""

    def __init__(
        self,
        host: RunHost,
        index: RunIndex,
        shards: ShardLeases,
        threads: ThreadQueue,
        queues: RunQueues,
        signals: SignalDelivery,
        triggers: EventTriggerRunner,
    ) -> None:
        self._host = host
        self._index = index
        self._shards = shards
        self._threads = threads
        self._queues = queues
        self._signals = signals
        self._triggers = triggers

    async def catch_up(self) -> PendingWork:
        self._host.reset_timers()
        await self._signals.sweep()
        await self._index.projection.catch_up()
        await self._queues.round()
        runs = await self._index.open_runs()
        await self._threads.sweep(await self._index.stalled_threads(self._shards.held))
        dues = {id: progress.wake_at for id, progress in runs.items()}
        dues |= {cached.id: cached.run.wake_at for cached in self._host.runs if cached.run}
        timers = sorted((due, id) for id, due in dues.items() if due)
        for due, id in timers:
            if due <= now():
                await self._host.submit(id, inputs.Wake())
        busy = [id for id, it in runs.items() if it.requests or (it.status == "running" and not it.retries)]
        return PendingWork([*busy, *await self._triggers.behind()], timers[0][0] if timers else None)

    def is_busy(self) -> bool:
        return any(cached.users or (cached.run and cached.run.progress.requests) for cached in self._host.runs)
