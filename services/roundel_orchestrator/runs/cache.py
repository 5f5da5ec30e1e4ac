"""The runs in memory, and the `?wait=` requests that are answered from them. Any run can be evicted and reloaded."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from roundel_contracts.base import Instant
from roundel_contracts.events import Event
from roundel_contracts.events.run import RunStarted
from roundel_contracts.ids import shard_of
from roundel_contracts.records import Head
from roundel_contracts.requests import AwaitRun, RunAwaited
from roundel_contracts.views import RunView
from roundel_core.kernel.run import RunState
from roundel_core.timeline.views import view
from roundel_orchestrator.runs.lineages import Lineage
from roundel_service.clock import now
from roundel_store.leases import Lease
from roundel_store.log import SLICE_EVENTS
from roundel_values.pieces import LARGE_BYTES

if TYPE_CHECKING:
    from roundel_orchestrator.effects.dispatcher import Dispatch

MAX_ENDED = 2000
MAX_IDLE = 200
"""How many runs that wait for a person, a timer, a signal or their turn are kept, in case the answer is quick."""
SOON = timedelta(seconds=10)
MAX_EVENTS_DUE_SOON = 80_000
"""The most events, in all, of the runs that are kept because their timers are due `SOON`."""
MAX_WAITING = 1000
"""The most `?wait=` requests held here. Each counts towards the orchestrator's limit of open requests."""

_READ_THE_LOG, _STILL_RUNNING = RunAwaited(), RunAwaited(running=True)


@dataclass(slots=True)
class CachedRun:
    """A run in memory, with the lease, epoch and stream head under which it was loaded."""

    id: str
    workspace: str = ""
    trace: str = ""
    run: RunState | None = None
    """The run's state, or None until it is loaded. While `lock` is held, it may be ahead of what is committed."""
    head: Head = field(default_factory=Head)
    time: Instant | None = None
    """The time of the event at `head`."""
    lease: Lease | None = None
    epoch: int = 0
    lineage: Lineage | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    timer: asyncio.TimerHandle | None = None
    requested_at: dict[int, Instant] = field(default_factory=dict)
    """When each open request was made, if that was on this orchestrator."""
    dispatches: dict[int, "Dispatch"] = field(default_factory=dict)
    """The effects that the dispatcher keeps track of, by the `seq` of their request."""
    has_checks: tuple[RunStarted | None, bool] = (None, False)
    """Whether a pinned team applies a schema or a pattern, with the pins for which that was computed."""


class RunCache:
    """Keeps every run that is running or in use, and a bounded number of those that wait."""

    def __init__(self) -> None:
        self._all: dict[str, CachedRun] = {}
        self._idle: dict[str, None] = {}
        self._due_soon: dict[str, int] = {}
        """The number of events of each run that is kept for its timer."""
        self._events_due_soon = 0
        self._ended: OrderedDict[str, None] = OrderedDict()

    def knows(self, id: str) -> bool:
        """Whether the run is here, or has just ended here, which the index of runs may not show yet."""
        return id in self._all or id in self._ended

    def has_ended(self, id: str) -> bool:
        """Whether the run has just ended here."""
        return id in self._ended

    def get(self, id: str) -> CachedRun | None:
        return self._all.get(id)

    def __iter__(self) -> Iterator[CachedRun]:
        return iter(list(self._all.values()))

    @property
    def active(self) -> int:
        return len(self._all) - len(self._idle) - len(self._due_soon)

    @property
    def has_room_for_timers(self) -> bool:
        return self._events_due_soon < MAX_EVENTS_DUE_SOON

    def active_in(self, workspace: str) -> int:
        active = self._all.keys() - self._idle.keys() - self._due_soon.keys()
        return sum(self._all[id].workspace == workspace for id in active)

    def acquire(self, id: str) -> CachedRun:
        cached = self._all.get(id) or self._all.setdefault(id, CachedRun(id))
        cached.users += 1
        self._mark_active(id)
        return cached

    def release(self, cached: CachedRun) -> None:
        cached.users -= 1
        if cached.users:
            return
        if cached.run and cached.run.ended:
            self._ended[cached.id] = None
            if len(self._ended) > MAX_ENDED:
                self._ended.popitem(last=False)
        if cached.run is None or cached.run.ended:
            self.forget(cached)
        elif cached.run.progress.status == "running":
            return
        elif self.has_room_for_timers and (due := cached.run.wake_at) and due < now() + SOON:
            self._due_soon[cached.id] = cached.head.seq
            self._events_due_soon += cached.head.seq
        else:
            self._idle[cached.id] = None
            if len(self._idle) > MAX_IDLE:
                self.forget(self._all[next(iter(self._idle))])

    def drop(self, shards: Collection[int]) -> None:
        """Forget the runs of shards that are no longer held, or all of them after Postgres was restored."""
        self._ended.clear()
        for cached in self:
            if shard_of(cached.id) in shards:
                self.forget(cached)

    def forget(self, cached: CachedRun) -> None:
        cached.run = None
        if cached.timer:
            cached.timer.cancel()
        if not cached.users:
            del self._all[cached.id]
            self._mark_active(cached.id)

    def _mark_active(self, id: str) -> None:
        self._idle.pop(id, None)
        self._events_due_soon -= self._due_soon.pop(id, 0)


class RunWaiters:
    """Answers one `?wait=` for each run from memory when it ends. Any other request is told to read the log."""

    def __init__(self, runs: RunCache) -> None:
        self._runs = runs
        self._waiting: dict[str, asyncio.Future[RunAwaited]] = {}

    async def wait(self, request: AwaitRun) -> RunAwaited:
        cached = self._runs.get(request.run)
        if not (cached and cached.run and cached.workspace == request.workspace and _is_awaitable(cached.run)):
            return _READ_THE_LOG
        if request.run in self._waiting or len(self._waiting) >= MAX_WAITING:
            return _READ_THE_LOG
        reply = self._waiting[request.run] = asyncio.Future[RunAwaited]()
        timer = asyncio.get_running_loop().call_later(request.seconds, _settle, reply, _STILL_RUNNING)
        try:
            return await reply
        finally:
            timer.cancel()
            del self._waiting[request.run]

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        if (reply := self._waiting.get(run.id)) and not _is_awaitable(run):
            _settle(reply, RunAwaited(view=small_view(run)) if run.ended else _READ_THE_LOG)

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Do nothing: a wait that missed a commit ends at its timeout."""


def small_view(run: RunState) -> RunView | None:
    """Return the run's view, or None for a large run, which the gateway reads from the log in slices."""
    return view(run) if _is_small(run) else None


def _is_small(run: RunState) -> bool:
    return run.progress.seq <= SLICE_EVENTS and run.largest <= LARGE_BYTES


def _is_awaitable(run: RunState) -> bool:
    return run.progress.status == "running" and _is_small(run)


def _settle(reply: "asyncio.Future[RunAwaited]", outcome: RunAwaited) -> None:
    if not reply.done():
        reply.set_result(outcome)
