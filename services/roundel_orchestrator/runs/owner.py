"""The one writer of the runs on this orchestrator's shards: read, decide, commit, and only then act."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol, TypeVar

import structlog

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.base import Failure
from roundel_contracts.events import Event, UnknownEvent
from roundel_contracts.events.run import RunFailed
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused, Unavailable, not_found
from roundel_contracts.records import Head, Record
from roundel_core.run import inputs
from roundel_core.run.decide import advance
from roundel_core.run.evolve import evolve
from roundel_core.run.progress import ENDINGS
from roundel_core.run.state import Run
from roundel_core.timeline.replay import Replay
from roundel_orchestrator.runs.equipment import Equipment
from roundel_orchestrator.runs.live import Live, LiveRuns
from roundel_orchestrator.runs.shards import Shards
from roundel_service import tracing
from roundel_service.histories import Histories
from roundel_service.runtime import Runtime, now
from roundel_service.tasks import Tasks
from roundel_store.appending import Conflict, KeyTaken, LeaseLost, Place, StreamKey
from roundel_store.log import Stream

T = TypeVar("T")

_READS_AT_ONCE = 4

logger = structlog.get_logger()


class Effects(Protocol):
    """Carries out what a run has committed to. Called with the run's turn held, and so never waits."""

    def follow(self, live: Live, run: Run, events: list[Event]) -> None: ...
    def resume(self, live: Live, run: Run) -> None: ...


class _Erased(Exception):
    """The run has ended, and nothing more can come of any input."""


class Owner:
    def __init__(self, runtime: Runtime, shards: Shards, equipment: Equipment) -> None:
        self._runtime = runtime
        self._shards = shards
        self._equipment = equipment
        self.histories = Histories(runtime.log)
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)
        self.runs = LiveRuns()
        self.effects: list[Effects] = []
        self.tasks = Tasks()

    async def start(
        self,
        id: str,
        start: inputs.Start | inputs.Fork,
        caller: Caller,
        key: StreamKey | None,
        look: Callable[[Run], T],
        place: Place | None = None,
    ) -> T:
        """Begin a run, and look at it as its first commit leaves it. Raises `Conflict` if it has begun before."""
        live = self.runs.borrow(id)
        try:
            async with live.turn:
                if live.run:
                    raise Conflict
                live.lease, live.epoch = self._shards.lease(shard_of(id)), self._runtime.log.epoch
                live.workspace, live.trace, live.head = caller.workspace, caller.traceparent, Head()
                run = live.run = Run(id)
                await self._advance(live, run, start, key, place)
                return look(run)
        finally:
            self.runs.give_back(live)

    async def submit(
        self,
        id: str,
        input: inputs.Input,
        *,
        epoch: int | None = None,
        key: StreamKey | None = None,
        look: Callable[[Run], object] | None = None,
    ) -> bool:
        """Give a run an input, and say whether anything came of it. One from an earlier epoch is dropped.

        `look` is shown the run as that leaves it.
        """
        live = self.runs.borrow(id)
        try:
            async with live.turn:
                try:
                    run = self._cached(live) or await self._take_up(live)
                    if epoch is not None and epoch > live.epoch:
                        raise Conflict
                    if isinstance(input, inputs.Begin) and not run.steps:
                        run.history = await self.histories.after(run.start.previous)
                    changed = epoch in (None, live.epoch) and await self._advance(live, run, input, key)
                    if look:
                        look(run)
                    return changed
                except (Refused, KeyTaken):
                    raise
                except _Erased:
                    return False
                except Conflict:
                    live.run = None
                    raise Unavailable("The run moved on meanwhile. Try again.", "shard_moving") from None
                except UnknownEvent as error:
                    raise Unavailable(str(error), "upgrade_needed") from None
                except Exception as error:
                    return await self._halt(live, error)
        finally:
            self.runs.give_back(live)

    async def offer(self, id: str, input: inputs.Input, epoch: int) -> bool:
        """Submit an outcome, and say whether that is done with. If not, it is to be offered again."""
        try:
            await self.submit(id, input, epoch=epoch)
        except Refused:
            return False
        return True

    async def adopt(self, ids: Iterable[str]) -> None:
        """Take up runs that have work open and are not in memory: after a takeover, or a failed commit."""
        waiting = iter([id for id in ids if not self.runs.knows(id)])

        async def one_by_one() -> None:
            for id in waiting:
                with suppress(Refused):
                    await self.submit(id, inputs.Wake())

        await asyncio.gather(*(one_by_one() for _ in range(_READS_AT_ONCE)))

    def _cached(self, live: Live) -> Run | None:
        tracing.enter(live.trace, live.id)
        still_ours = live.lease == self._shards.lease(shard_of(live.id)) and live.epoch == self._runtime.log.epoch
        return live.run if still_ours else None

    async def _take_up(self, live: Live) -> Run:
        live.run, live.lease = None, self._shards.lease(shard_of(live.id))
        async with self._reading:
            run, position = await self._read(live)
        live.run = run
        if not run.ended:
            if position < live.epoch:
                restored = advance(run, inputs.Restored(), now(), self._equipment.circumstances)
                self._runtime.publisher.publish(await self._commit(live, restored))
            for effects in self.effects:
                effects.resume(live, run)
            self._set_timer(live, run)
        return run

    async def _read(self, live: Live) -> tuple[Run, int]:
        live.epoch = await self._runtime.log.check_epoch()
        run, last = Run(live.id), None
        async for records in self._runtime.log.pages(live.id):
            last = records[-1]
            live.workspace, live.trace, live.head = last.workspace, last.traceparent, last.head
            tracing.enter(live.trace, live.id)
            for record in records:
                if record.payload is None:
                    raise _Erased
                if record.type == "step.started" and not run.start.forked_from and not run.steps:
                    run.history = await self.histories.after(run.start.previous)
                evolve(run, record.event())
        if last is None:
            raise not_found("run", live.id)
        return run, last.position

    async def _advance(
        self, live: Live, run: Run, input: inputs.Input, key: StreamKey | None = None, place: Place | None = None
    ) -> bool:
        try:
            events = advance(run, input, now(), self._equipment.circumstances)
        except Refused:
            raise
        except BaseException:
            live.run = None
            raise
        if events:
            records = await self._commit(live, events, key, place)
            for effects in self.effects:
                effects.follow(live, run, events)
            self._runtime.publisher.publish(records)  # After the work, which the broker should see first.
        self._set_timer(live, run)
        return bool(events)

    async def _commit(
        self, live: Live, events: list[Event], key: StreamKey | None = None, place: Place | None = None
    ) -> list[Record]:
        stream = Stream(live.workspace, live.id)
        try:
            records = await self._runtime.log.append(
                stream, live.head, events, trace=live.trace, lease=live.lease, key=key, place=place
            )
        except BaseException as error:
            live.run = None  # It is ahead of the log, or of what is known of the log.
            if isinstance(error, LeaseLost):
                raise Unavailable("The run has moved to another orchestrator. Try again.", "shard_moving") from None
            raise
        live.head = records[-1].head
        return records

    def _set_timer(self, live: Live, run: Run) -> None:
        if live.timer:
            live.timer.cancel()
            live.timer = None
        if due := run.wake_at:
            seconds = max(0.005, (due - now()).total_seconds())
            live.timer = asyncio.get_running_loop().call_later(seconds, self._wake, live)

    def _wake(self, live: Live) -> None:
        """Again in a second, unless the input gets through and sets the timer anew."""
        live.timer = asyncio.get_running_loop().call_later(1, self._wake, live)
        self.tasks.start(self.submit(live.id, inputs.Wake()))

    async def _halt(self, live: Live, error: Exception) -> bool:
        """A fault of ours fails this run alone: in good order if it can be, or else outright. False if it had ended."""
        logger.error("run_broken", exc_info=error)
        message = f"Roundel could not go on with this run ({type(error).__name__}). See the orchestrator's log."
        cause = Failure(code="internal_error", message=message)
        live.run = None
        try:
            if await self._advance(live, await self._take_up(live), inputs.Halt(cause)):
                return True
        except Refused:
            raise
        except Exception:
            logger.exception("run_cannot_be_halted")
        replay, ended = Replay(live.id), False
        async for records in self._runtime.log.pages(live.id):
            live.head, ended = records[-1].head, records[-1].type in ENDINGS
            with suppress(Exception):
                replay.take(records)
        live.run = None
        if not ended:
            failed = RunFailed(error=cause, **replay.run.progress.totals)
            self._runtime.publisher.publish(await self._commit(live, [Event(failed, actor=RUNTIME, time=now())]))
        return not ended
