"""The one writer of the runs on this orchestrator's shards: read, decide, commit, and only then act."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

import structlog

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, UnknownEvent
from roundel_contracts.events.run import RunFailed
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Head, Record
from roundel_core.agent.conversation import History
from roundel_core.error_messages import not_found
from roundel_core.kernel import inputs
from roundel_core.kernel.progress import ENDINGS
from roundel_core.kernel.run import RunState
from roundel_core.run import advance, evolve, pack
from roundel_core.timeline.views import RunReader
from roundel_orchestrator.catalogs import ModelCatalog
from roundel_orchestrator.runs.cache import CachedRun, RunCache
from roundel_orchestrator.runs.decisions import FollowUpInput, decide
from roundel_orchestrator.runs.lineages import Lineages
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.signals.mailbox import Mailbox
from roundel_service import tracing
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks
from roundel_service.thread_histories import ThreadHistories, fold_slice
from roundel_service.thread_pool import run_in_thread
from roundel_store.appender import KeyTaken, LeaseLost, SeriesPosition, StreamConflict, StreamKey
from roundel_store.leases import Lease
from roundel_store.log import SLICE_EVENTS, Stream
from roundel_store.projections import Projection
from roundel_values.pieces import HUGE_BYTES, LARGE_BYTES

T = TypeVar("T")

_MAX_LONG_READS = 4
_MAX_CONCURRENT_WAKES = 500
"""How many runs are woken concurrently. They share their reads and their commits."""

logger = structlog.get_logger()


class RunListener(Protocol):
    """Notified after each commit and each load of a run. Its methods run under the run's lock, so they never wait."""

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None: ...
    def on_load(self, cached: CachedRun, run: RunState) -> None: ...


class _Erased(Exception):
    """Raised on loading an erased run. It has ended, so no input can change it."""


class RunHost:
    """Loads runs, gives each its inputs one at a time, and commits the events that they decide."""

    def __init__(
        self, runtime: Runtime, shards: ShardLeases, models: ModelCatalog, index: Projection, mailbox: Mailbox
    ) -> None:
        self._mailbox = mailbox
        self._runtime = runtime
        self._shards = shards
        self._models = models
        self.histories = ThreadHistories(runtime.log)
        self._lineages = Lineages(runtime.log, index, self.histories)
        self._reading = asyncio.Semaphore(_MAX_LONG_READS)
        self._waking = asyncio.Semaphore(_MAX_CONCURRENT_WAKES)
        self.runs = RunCache()
        self.listeners: list[RunListener] = []
        self.tasks = Tasks()

    async def start(
        self,
        id: str,
        start: inputs.Start | inputs.Fork,
        caller: Caller,
        key: StreamKey | None,
        observe: Callable[[RunState], T],
        place: SeriesPosition | None = None,
        lease: Lease | None = None,
    ) -> T:
        """Start a run, and return `observe(run)` after its first commit. Raises `Conflict` if the run exists.

        With `lease`, start only under that lease: another holder of the shard may have given the run up in between.
        """
        cached = self.runs.acquire(id)
        try:
            async with cached.lock:
                if cached.run:
                    raise StreamConflict
                cached.lease, cached.epoch = self._shards.lease(shard_of(id)), self._runtime.log.epoch
                if lease and lease != cached.lease:
                    raise Unavailable("Another orchestrator has had the shard meanwhile.", "shard_moving")
                cached.workspace, cached.trace, cached.head = caller.workspace, caller.traceparent, Head()
                cached.lineage = await self._lineages.join(caller.workspace, id, start.start, cached.lease, is_new=True)
                run = RunState(id, start.history or History() if isinstance(start, inputs.Start) else History())
                await self._advance(cached, run, start, key, place)
                return observe(run)
        finally:
            self.runs.release(cached)

    async def submit(
        self,
        id: str,
        input: inputs.Input,
        *,
        epoch: int | None = None,
        key: StreamKey | None = None,
        observe: Callable[[RunState], object] | None = None,
        follow_up: FollowUpInput | None = None,
    ) -> bool:
        """Give a run an input, and return whether it led to events. An input from an earlier epoch is dropped.

        `observe` is called with the run afterwards.
        """
        if isinstance(input, inputs.Answered) and epoch == self._runtime.log.epoch and self.runs.has_ended(id):
            return False  # A repeated answer, for which a large run would be read whole again.
        cached = self.runs.acquire(id)
        try:
            async with cached.lock:
                try:
                    run = self._current(cached) or await self._load(cached)
                    if epoch is not None and epoch > cached.epoch:
                        raise StreamConflict
                    if isinstance(input, inputs.Begin | inputs.Admit) and _needs_thread_history(run):
                        run.history = await self.histories.at_start(cached.workspace, run.start)
                    took = isinstance(input, inputs.Wake) and await self._take_signals(cached, run)
                    is_current = epoch in (None, cached.epoch)
                    changed = (is_current and await self._advance(cached, run, input, key, follow_up=follow_up)) or took
                    if observe:
                        observe(run)
                    return changed
                except (Refused, KeyTaken):
                    raise
                except _Erased:
                    return False
                except StreamConflict:
                    cached.run = None
                    raise Unavailable("The run moved on meanwhile. Try again.", "shard_moving") from None
                except UnknownEvent as error:
                    raise Unavailable(str(error), "upgrade_needed") from None
                except Exception as error:
                    return await self._halt(cached, error)
        finally:
            self.runs.release(cached)

    async def load_due_runs(self, runs: Sequence[tuple[str, Instant | None]]) -> int:
        """Load the runs that need a host and are not in memory: after a takeover or a failed commit, or for a timer.

        Those whose timers are not yet due are read ahead while there is room. Returns how many were due.
        """
        unknown = [(id, due is None or due <= now()) for id, due in runs if not self.runs.knows(id)]
        waiting = (id for id, is_due in unknown if is_due or self.runs.has_room_for_timers)

        async def worker() -> None:
            for id in waiting:
                with suppress(Refused):
                    await self.submit(id, inputs.Wake())

        await asyncio.gather(*(worker() for _ in range(min(len(unknown), _MAX_CONCURRENT_WAKES))))
        return sum(is_due for _, is_due in unknown)

    def reset_timers(self) -> None:
        """Set every timer again. After a test skips time, they are due sooner than the event loop was told."""
        for cached in self.runs:
            if cached.run and not cached.users:
                self._set_timer(cached, cached.run)

    async def _take_signals(self, cached: CachedRun, run: RunState) -> bool:
        """Deliver pending signals. This precedes timers, so that a signal that came in time beats its timeout."""
        before = run.progress.seq
        while run.awaited and (kept := await self._mailbox.next_for(cached.workspace, run.id, run.awaited)):
            signal, key = kept
            try:
                if not await self._advance(cached, run, inputs.Answered(signal.request_seq, signal), key):
                    break
            except KeyTaken:
                raise Unavailable("Another run took the signal first. Try again.", "shard_moving") from None
            await self._mailbox.taken(key)
        return run.progress.seq > before

    def _current(self, cached: CachedRun) -> RunState | None:
        tracing.set_context(cached.trace, cached.id)
        still_ours = cached.lease == self._shards.lease(shard_of(cached.id)) and cached.epoch == self._runtime.log.epoch
        return cached.run if still_ours else None

    async def _load(self, cached: CachedRun) -> RunState:
        cached.run, cached.lease = None, self._shards.lease(shard_of(cached.id))
        run, position = await self._read(cached)
        if not run.ended:
            cached.lineage = await self._lineages.join(cached.workspace, run.id, run.start, cached.lease, is_new=False)
        cached.run = run
        if not run.ended:
            if position < cached.epoch:
                restored = advance(run, inputs.NoteRestore(), now(), self._models.decision_context)
                self._runtime.publisher.publish(await self._commit(cached, restored))
            for listener in self.listeners:
                listener.on_load(cached, run)
            self._set_timer(cached, run)
        return run

    async def _read(self, cached: CachedRun) -> tuple[RunState, int]:
        """Fold a run from the log, and return it with the position of its last event."""
        log, run = self._runtime.log, RunState(cached.id)
        cached.epoch = log.epoch
        records, more = await log.read_beginning(cached.id)
        if cached.epoch != log.epoch:
            return await self._read(cached)
        await self._fold(cached, run, records)
        if more:
            async with self._reading:
                async for records in log.pages(cached.id, run.progress.seq):
                    await self._fold(cached, run, records)
        if not records:
            raise not_found("run", cached.id)
        return run, records[-1].position

    async def _fold(self, cached: CachedRun, run: RunState, records: list[Record]) -> None:
        for last in records[-1:]:
            cached.workspace, cached.trace, cached.head = last.workspace, last.traceparent, last.head
            cached.time = last.time
            tracing.set_context(cached.trace, cached.id)
        for record in records:
            if record.payload is None:
                raise _Erased
            if record.type == "step.started" and _needs_thread_history(run):
                run.history = await self.histories.at_start(cached.workspace, run.start)
            if len(record.payload) > HUGE_BYTES:
                await run_in_thread(cached.workspace, _apply, run, record)
            else:
                _apply(run, record)

    async def _advance(
        self,
        cached: CachedRun,
        run: RunState,
        input: inputs.Input,
        key: StreamKey | None = None,
        place: SeriesPosition | None = None,
        follow_up: FollowUpInput | None = None,
    ) -> bool:
        if run.ended or not (cached.lineage and cached.lease):
            return await self._decide_and_commit(cached, run, input, key, place)
        async with cached.lineage.group.lock:
            if not cached.lineage.is_alone(run.history.failed_runs):
                start = input.start if isinstance(input, inputs.Start | inputs.Fork) else run.start
                run.relatives = await self._lineages.relatives(cached.lineage, run, start.tools, cached.lease)
            joins_others = isinstance(input, inputs.Fork) or (cached.lineage.chain and cached.lineage.others)
            if run.progress.seq or not joins_others:
                return await self._decide_and_commit(cached, run, input, key, place, follow_up)
            with self._lineages.adding_run(cached.lineage):
                return await self._decide_and_commit(cached, run, input, key, place)

    async def _decide_and_commit(
        self,
        cached: CachedRun,
        run: RunState,
        input: inputs.Input,
        key: StreamKey | None,
        place: SeriesPosition | None,
        follow_up: FollowUpInput | None = None,
    ) -> bool:
        if not run.progress.seq:
            cached.run = run
        time, context = now(), self._models.decision_context
        if follow_up and cached.time:
            time = follow_up.time_of_first(cached.time, time)
        try:
            events = await decide(cached, run, input, time, context)
            if events and follow_up and (second := follow_up.input_for(run)):
                events += await decide(cached, run, second, now(), context)
        except Refused:
            raise
        except BaseException:
            cached.run = None
            raise
        if events:
            records = await self._commit(cached, events, key, place)
            for listener in self.listeners:
                listener.on_commit(cached, run, events)
            self._set_timer(cached, run)
            await self._publish(records)  # Last, so that the broker gets the effects first.
            sizes = [record.left_out or len(record.payload or b"") for record in records]
            if (largest := max(run.largest, *sizes)) > LARGE_BYTES:
                is_much = largest * len(sizes) > HUGE_BYTES
                await run_in_thread(cached.workspace, _pack, run, events, sizes, only_if=is_much)
        else:
            self._set_timer(cached, run)
        return bool(events)

    async def _publish(self, records: list[Record]) -> None:
        for start in range(0, len(records), SLICE_EVENTS):
            if start:
                await asyncio.sleep(0)
            self._runtime.publisher.publish(records[start : start + SLICE_EVENTS])

    async def _commit(
        self, cached: CachedRun, events: list[Event], key: StreamKey | None = None, place: SeriesPosition | None = None
    ) -> list[Record]:
        stream = Stream(cached.workspace, cached.id)
        try:
            records = await self._runtime.log.append(
                stream, cached.head, events, trace=cached.trace, lease=cached.lease, key=key, place=place, lean=True
            )
        except BaseException as error:
            cached.run = None  # The cached state may now be ahead of the log.
            if isinstance(error, LeaseLost):
                raise Unavailable("The run has moved to another orchestrator. Try again.", "shard_moving") from None
            raise
        cached.head, cached.time = records[-1].head, records[-1].time
        return records

    def _set_timer(self, cached: CachedRun, run: RunState) -> None:
        if cached.timer:
            cached.timer.cancel()
            cached.timer = None
        if due := run.wake_at:
            seconds = max(0.005, (due - now()).total_seconds())
            cached.timer = asyncio.get_running_loop().call_later(seconds, self._wake, cached)

    def _wake(self, cached: CachedRun) -> None:
        self.tasks.start(self._wake_with_retry(cached, cached.timer))

    async def _wake_with_retry(self, cached: CachedRun, timer: asyncio.TimerHandle | None) -> None:
        """Wake a run, and retry in a second unless the input gets through and sets the timer again."""
        async with self._waking:
            if cached.run and cached.timer is timer:
                cached.timer = asyncio.get_running_loop().call_later(1, self._wake, cached)
                await self.submit(cached.id, inputs.Wake())

    async def _halt(self, cached: CachedRun, error: Exception) -> bool:
        """Fail a run that hit a bug in Roundel, in good order if it can be. Returns False if it had ended already."""
        logger.error("run_broken", exc_info=error)
        message = f"Roundel could not go on with this run ({type(error).__name__}). See the orchestrator's log."
        cause = Failure(code="internal_error", message=message)
        cached.run = None
        try:
            if await self._advance(cached, await self._load(cached), inputs.Halt(cause)):
                return True
        except Refused:
            raise
        except Exception:
            logger.exception("run_cannot_be_halted")
        replay, ended = RunReader(cached.id), False
        async for records in self._runtime.log.pages(cached.id):
            cached.head, ended = records[-1].head, records[-1].type in ENDINGS
            with suppress(Exception):
                await fold_slice(replay, records)
        cached.run = None
        if not ended:
            failed = RunFailed(error=cause, **replay.run.progress.totals)
            self._runtime.publisher.publish(await self._commit(cached, [Event(failed, actor=RUNTIME, time=now())]))
        return not ended


def _needs_thread_history(run: RunState) -> bool:
    """Whether the run's first step still needs its thread's conversation. A fork inherits its parent's."""
    return not run.steps and (not run.start.forked_from or run.start.thread is not None)


def _apply(run: RunState, record: Record) -> None:
    evolve(run, event := record.event())
    pack(run, event, len(record.payload or b""))


def _pack(run: RunState, events: list[Event], sizes: list[int]) -> None:
    for event, size in zip(events, sizes, strict=True):
        pack(run, event, size)
