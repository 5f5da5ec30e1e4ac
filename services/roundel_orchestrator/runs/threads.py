"""Runs that share a thread go one at a time, in order of arrival. They share a shard, and so a host."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from roundel_contracts.access import Caller
from roundel_contracts.events import Event
from roundel_contracts.ids import derived_id, thread_key
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests import Started, StartRun
from roundel_contracts.views import NewMessage
from roundel_core.kernel import inputs
from roundel_core.kernel.progress import ENDINGS
from roundel_core.kernel.run import RunState
from roundel_orchestrator.runs.cache import CachedRun, small_view
from roundel_orchestrator.runs.host import RunHost
from roundel_service.runtime import Runtime
from roundel_store.appender import SeriesPosition, SeriesPositionTaken, StreamConflict, StreamKey
from roundel_store.log import SeriesEntry

MAX_QUEUED = 100
"""The most open runs of one thread. They are always among its latest runs."""
MAX_RUNS = 100_000


class ThreadQueue:
    """Queues a thread's new run behind its open one, and begins it when that one ends."""

    def __init__(self, runtime: Runtime, host: RunHost) -> None:
        self._log = runtime.log
        self._host = host
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    async def start(self, command: StartRun, start: inputs.Start, key: StreamKey | None) -> Started:
        new, caller = command.new, command.caller
        assert new.thread
        series = thread_key(caller.workspace, new.thread)
        async with self._locks.setdefault(series, asyncio.Lock()):
            runs = await self._log.series(series, MAX_QUEUED)
            if any(run.stream == command.run for run in runs):
                raise StreamConflict
            busy = _first_open(runs)
            if busy and new.on_busy == "steer" and await self._steer(busy.stream, command, key):
                return Started(run=busy.stream)
            _check_room(runs, busy, rejects=new.on_busy == "reject")
            previous, place = (runs[-1].stream, runs[-1].nth + 1) if runs else (None, 1)
            first = start.start.model_copy(update={"previous": previous})
            history = None if busy else await self._host.histories.at_start(caller.workspace, first)
            start = replace(start, start=first, history=history)
            try:
                seen = await self._host.start(
                    command.run, start, caller, key, small_view, SeriesPosition(series, place)
                )
            except SeriesPositionTaken:
                raise Unavailable("The thread moved on meanwhile. Try again.", "shard_moving") from None
        if busy:  # The open run may have ended meanwhile.
            self._host.tasks.start(self._begin_next(series))
        return Started(run=command.run, view=seen)

    async def start_retry(self, id: str, retry: inputs.Fork, caller: Caller) -> Started:
        """Start a retry in the thread's next place. It is queued until all earlier runs have ended."""
        assert retry.start.thread
        series = thread_key(caller.workspace, retry.start.thread)
        async with self._locks.setdefault(series, asyncio.Lock()):
            runs = await self._log.series(series, MAX_QUEUED)
            _check_room(runs, _first_open(runs), rejects=False)
            previous, place = (runs[-1].stream, runs[-1].nth + 1) if runs else (None, 1)
            retry = replace(retry, start=retry.start.model_copy(update={"previous": previous}))
            try:
                await self._host.start(id, retry, caller, None, bool, SeriesPosition(series, place))
            except SeriesPositionTaken:
                raise Unavailable("The thread moved on meanwhile. Try again.", "shard_moving") from None
        with suppress(Refused):  # The sweep then begins it.
            await self._begin_next(series)
        return Started(run=id)

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        if run.ended and run.start.thread:
            if run.steps:
                self._host.histories.remember(run, cached.epoch)
            self._host.tasks.start(self._begin_next(thread_key(cached.workspace, run.start.thread)))

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Do nothing: `sweep` begins a queued run whether or not it is loaded."""

    async def sweep(self, stalled: Iterable[tuple[str, str]]) -> None:
        """Begin the next run of each stalled thread, as when an orchestrator died between two runs."""
        for workspace, thread in stalled:
            with suppress(Refused):
                await self._begin_next(thread_key(workspace, thread))

    async def _begin_next(self, series: bytes) -> None:
        first = _first_open(await self._log.series(series, MAX_QUEUED))
        if first:
            await self._host.submit(first.stream, inputs.Begin())

    async def _steer(self, run: str, command: StartRun, key: StreamKey | None) -> bool:
        id, message = derived_id("msg", command.run, "", 1), NewMessage(content=command.new.input)
        try:
            await self._host.submit(run, inputs.Steer(id, message, command.caller.actor), key=key)
        except Refused as refused:
            if refused.code != "run_ended":
                raise
            return False
        return True


def _first_open(runs: list[SeriesEntry]) -> SeriesEntry | None:
    return next((run for run in runs if run.last_type not in ENDINGS), None)


def _check_room(runs: list[SeriesEntry], busy: SeriesEntry | None, *, rejects: bool) -> None:
    if busy and rejects:
        raise Refused(409, "thread_busy", f"The thread's run {busy.stream} is open. Wait, or set on_busy to queue.")
    if busy and runs[-1].nth - busy.nth + 1 >= MAX_QUEUED:
        raise Refused(429, "overloaded", f"{MAX_QUEUED} runs are queued on this thread. Try again shortly.")
    if runs and runs[-1].nth >= MAX_RUNS:
        raise Refused(409, "thread_full", f"A thread holds {MAX_RUNS} runs. Begin another.")
