"""Takes the ticks of the schedules on this orchestrator's shards: commit the tick, start its run, commit the outcome.

Whoever holds the shard next goes on from the last commit. The run's id is in the tick, so it can begin only once.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime

import structlog
from prometheus_client import Counter

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.base import Failure
from roundel_contracts.events import Event, Payload
from roundel_contracts.events.schedules import ScheduleFailed, ScheduleFired
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests import Started, StartRun
from roundel_contracts.views import NewRun
from roundel_core.kernel.progress import ENDINGS
from roundel_orchestrator.limits.workspaces import AuthorCheck
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.triggers.schedule_state import PendingTick, evolve, shard_of_schedule
from roundel_orchestrator.triggers.schedule_store import ScheduleEntry, ScheduleStore
from roundel_orchestrator.triggers.ticks import (
    TickClock,
    after_failure,
    metadata_of,
    reason_not_to_start,
    sync_with_trigger,
    take_due,
)
from roundel_service import spans, tracing
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime
from roundel_store.appender import LeaseLost, StreamConflict
from roundel_store.leases import Lease
from roundel_store.log import Stream

_MAX_CONCURRENT = 8

INFRASTRUCTURE_ERRORS = ("draining", "shard_moving", "database_unavailable", "outcome_unknown")
"""Refusals that say nothing about the tick, whose run may even have begun. The next round finds out."""

_EVENTS = Counter("roundel_schedule_events", "What became of schedules' ticks on this orchestrator", ["type"])

logger = structlog.get_logger()


class ScheduleRunner:
    """Once a second, starts the runs of the schedules that are due."""

    def __init__(
        self,
        runtime: Runtime,
        schedule_store: ScheduleStore,
        shards: ShardLeases,
        start: Callable[[StartRun, Lease], Awaitable[Started]],
    ) -> None:
        self._runtime = runtime
        self._schedule_store = schedule_store
        self._shards = shards
        self._start = start
        self._authors = AuthorCheck(runtime)

    async def round(self) -> None:
        """Wait for the next whole second, on which ticks fall, and then process every due schedule."""
        await self._runtime.started.wait()
        await asyncio.sleep(1.005 - wall_time().microsecond / 1e6)
        due = iter(await self._schedule_store.due(self._shards.held, wall_time()))

        async def worker() -> None:
            for stream in due:
                try:
                    await self._process(stream)
                except (StreamConflict, LeaseLost, Unavailable):
                    continue  # The next round retries.
                except Exception:
                    logger.exception("schedule_broken", stream=stream)

        await asyncio.gather(*(worker() for _ in range(_MAX_CONCURRENT)))

    async def _process(self, stream: str) -> None:
        """Process a schedule under one lease, so that nobody else can start a run that this one found missing."""
        lease = self._shards.lease(shard_of_schedule(stream))
        if entry := await self._schedule_store.entry(stream):
            await self._commit(entry, lease, sync_with_trigger(entry.state, entry.trigger))
            await self._commit(entry, lease, await self._outcome(entry, lease))
            open_run = await self._if_open(entry, entry.state.last_run)
            if taken := take_due(stream, entry.state, self._clock(), open_run):
                await self._commit(entry, lease, taken)
                await self._commit(entry, lease, await self._outcome(entry, lease))

    async def _outcome(self, entry: ScheduleEntry, lease: Lease) -> Sequence[Payload]:
        """Start the pending tick's run, if there is one and its turn has come, and say what came of it."""
        state, pending = entry.state, entry.state.pending
        if pending is None or await self._if_open(entry, state.behind):
            return []
        if not (await self._runtime.log.stream_head(Stream(entry.stream.workspace, pending.run))).seq:
            error = reason_not_to_start(state, pending, self._clock()) or await self._try_to_start(
                entry, pending, lease
            )
            if error:
                return after_failure(state, pending, error, wall_time())
        return [ScheduleFired(name=state.name, tick=pending.tick, run=pending.run)]

    async def _try_to_start(self, entry: ScheduleEntry, pending: PendingTick, lease: Lease) -> Failure | None:
        made = entry.state.made
        assert made
        schedule, trace = made.schedule, tracing.new_traceparent(None)
        spans.send_instant(f"schedule {made.name}", trace)
        caller = Caller(workspace=entry.stream.workspace, principal=made.created_by, via=made.via, traceparent=trace)
        metadata = metadata_of(made.name, pending.tick)
        new = NewRun(target=schedule.target, input=schedule.input, budget=schedule.budget, metadata=metadata)
        try:
            await self._authors.require_author(caller.workspace, made.created_by, made.via)
            await self._start(StartRun(run=pending.run, caller=caller, new=new), lease)
        except Refused as refused:
            if refused.code in INFRASTRUCTURE_ERRORS:
                raise
            return Failure(code=refused.code, message=refused.problem.detail, retryable=refused.status in (429, 503))
        return None

    async def _if_open(self, entry: ScheduleEntry, run: str | None) -> str | None:
        """Return `run` if it is open. This reads the run's stream, since the index of runs trails the log."""
        if run is None:
            return None
        head = await self._runtime.log.stream_head(Stream(entry.stream.workspace, run))
        lasts = await self._runtime.log.read_each([(run, head.seq)])
        return run if lasts and lasts[0].type not in ENDINGS else None

    async def _commit(self, entry: ScheduleEntry, lease: Lease, payloads: Sequence[Payload]) -> None:
        if not payloads:
            return
        time = wall_time()
        events = [Event(data, actor=RUNTIME, time=time) for data in payloads]
        records = await self._runtime.log.append(entry.stream, entry.head, events, lease=lease)
        self._runtime.publisher.publish(records)
        entry.head = records[-1].head
        for event in events:
            entry.state = evolve(entry.state, event)
            _EVENTS.labels(event.data.TYPE.removeprefix("schedule.")).inc()
            if isinstance(data := event.data, ScheduleFailed):
                logger.warning("tick_failed", workspace=entry.stream.workspace, name=data.name, code=data.error.code)

    def _clock(self) -> TickClock:
        """Return the time, and that of the last restore. An epoch is the microsecond at which it began, or 0."""
        return TickClock(wall_time(), datetime.fromtimestamp(self._runtime.log.epoch / 1e6, UTC))
