"""Starts the queued runs that the index has given a slot. A queued run exists only as rows in Postgres."""

import asyncio
from contextlib import suppress

from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_contracts.concurrency import RunQueue
from roundel_contracts.events import Event
from roundel_contracts.events.run import RunQueued
from roundel_contracts.problems import Refused
from roundel_contracts.views import RunView
from roundel_core.kernel import inputs
from roundel_core.kernel.run import RunState
from roundel_orchestrator.limits.concurrency import SQL, queue_name
from roundel_orchestrator.runs.cache import CachedRun, small_view
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service.runtime import Runtime
from roundel_store.projections import Projection

_MAX_CONCURRENT = 500


class RunQueues:
    """Admits due runs once a second, and whenever a run joins or leaves a queue on any orchestrator."""

    def __init__(self, runtime: Runtime, host: RunHost, shards: ShardLeases, index: Projection) -> None:
        self._runtime = runtime
        self._host = host
        self._shards = shards
        self._index = index
        self._changed = asyncio.Event()
        self._changed_here = False

    async def require_room(self, workspace: str, queue: RunQueue) -> None:
        """Refuse a run whose queue is full. The index trails the log, so concurrent starts can exceed the bound."""
        most = self._runtime.settings.max_queued_runs
        if await self._runtime.database.value(SQL["is_full"], queue_name(workspace, queue), queue.limit + most):
            detail = f"{queue.rule} {most} runs are queued behind it (ROUNDEL_MAX_QUEUED_RUNS). Try again shortly."
            raise Refused(429, "overloaded", detail)

    async def begin_if_due(self, queued: RunView) -> RunView | None:
        """Admit a new run now if a slot is free, so that its start is answered as running. `round` retries this."""
        id, seen = queued.id, list[RunView | None]([queued])
        with suppress(Refused):
            epoch = self._runtime.log.epoch
            await self._index.catch_up()
            if (state := await self._runtime.database.value(SQL["place_of"], id)) != "waiting":
                input = inputs.Admit() if state == "due" else inputs.Wake()  # A round may have been quicker.
                await self._host.submit(id, input, epoch=epoch, observe=lambda run: seen.append(small_view(run)))
        return seen[-1]

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        if run.start.queue and (run.ended or type(events[-1].data) is RunQueued):
            self._changed_here = True
            self._changed.set()

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Do nothing: `round` admits a queued run whether or not it is loaded."""

    def on_hint(self, message: Message) -> None:
        self._changed.set()

    async def on_change(self) -> None:
        await self._changed.wait()
        tells_others, self._changed_here = self._changed_here, False
        self._changed.clear()
        await self._index.catch_up()
        if await self.round() and tells_others:
            self._runtime.bus.tell(subjects.RUNS_DUE)

    async def round(self) -> bool:
        """Admit the due runs on this orchestrator's shards, in order. Return True if some are due elsewhere."""
        epoch, held = self._runtime.log.epoch, self._shards.held
        rows = await self._runtime.database.rows(SQL["due_runs"], list(held), _MAX_CONCURRENT)
        queues: dict[bytes, list[str]] = {}
        for queue, run, shard in rows:
            if shard in held:
                queues.setdefault(queue, []).append(run)
        elsewhere = len(rows) > sum(map(len, queues.values()))

        async def in_order(runs: list[str]) -> None:
            for run in runs:
                with suppress(Refused):  # The next round retries.
                    await self._host.submit(run, inputs.Admit(), epoch=epoch)

        await asyncio.gather(*map(in_order, queues.values()))
        return elsewhere
