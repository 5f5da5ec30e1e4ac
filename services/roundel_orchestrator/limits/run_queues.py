"""Begins the queued runs that the index has given a slot. A run that waits for one is only rows in Postgres."""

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
from roundel_core.kernel.run import Run
from roundel_orchestrator.limits.concurrency import SQL, name_of
from roundel_orchestrator.runs.cache import CachedRun, small_view
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service.runtime import Runtime
from roundel_store.projections import Projection

_AT_ONCE = 500


class RunQueues:
    """Looks for runs that are due whenever one has joined or left a queue, on any orchestrator, and once a second."""

    def __init__(self, runtime: Runtime, host: RunHost, shards: ShardLeases, index: Projection) -> None:
        self._runtime = runtime
        self._host = host
        self._shards = shards
        self._index = index
        self._changed = asyncio.Event()
        self._changed_here = False

    async def require_room(self, workspace: str, queue: RunQueue) -> None:
        """As far as the index has come, so starts that race can pass the bound by their number."""
        most = self._runtime.settings.max_queued_runs
        if await self._runtime.database.value(SQL["is_full"], name_of(workspace, queue), queue.limit + most):
            detail = f"{queue.rule} {most} runs are queued behind it (ROUNDEL_MAX_QUEUED_RUNS). Try again shortly."
            raise Refused(429, "overloaded", detail)

    async def begin_if_due(self, queued: RunView) -> RunView | None:
        """So that a start which finds a slot free is answered as running. If this fails, a round begins the run."""
        id, seen = queued.id, list[RunView | None]([queued])
        with suppress(Refused):
            epoch = self._runtime.log.epoch
            await self._index.catch_up()
            if (state := await self._runtime.database.value(SQL["place_of"], id)) != "waiting":
                input = inputs.Admit() if state == "due" else inputs.Wake()  # A round may have been quicker.
                await self._host.submit(id, input, epoch=epoch, look=lambda run: seen.append(small_view(run)))
        return seen[-1]

    def on_commit(self, cached: CachedRun, run: Run, events: list[Event]) -> None:
        if run.start.queue and (run.ended or type(events[-1].data) is RunQueued):
            self._changed_here = True
            self._changed.set()

    def on_load(self, cached: CachedRun, run: Run) -> None:
        """A queued run is begun by a round, whether or not anything reads it."""

    def take_hint(self, message: Message) -> None:
        self._changed.set()

    async def on_change(self) -> None:
        await self._changed.wait()
        tells_others, self._changed_here = self._changed_here, False
        self._changed.clear()
        await self._index.catch_up()
        if await self.round() and tells_others:
            self._runtime.bus.tell(subjects.RUNS_DUE)

    async def round(self) -> bool:
        """Begin those on this orchestrator's shards, each queue's in order. True if some are due elsewhere."""
        epoch, held = self._runtime.log.epoch, self._shards.held
        rows = await self._runtime.database.rows(SQL["due_runs"], list(held), _AT_ONCE)
        queues: dict[bytes, list[str]] = {}
        for queue, run, shard in rows:
            if shard in held:
                queues.setdefault(queue, []).append(run)
        elsewhere = len(rows) > sum(map(len, queues.values()))

        async def in_order(runs: list[str]) -> None:
            for run in runs:
                with suppress(Refused):  # It is still due.
                    await self._host.submit(run, inputs.Admit(), epoch=epoch)

        await asyncio.gather(*map(in_order, queues.values()))
        return elsewhere
