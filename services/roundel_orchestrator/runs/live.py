"""The runs that are folded in memory. Any of them can be dropped at any time, and read again."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from roundel_contracts.base import Instant
from roundel_contracts.ids import shard_of
from roundel_contracts.records import Head
from roundel_core.run.state import Run
from roundel_store.leases import Lease

MAX_ENDED = 2000
MAX_IDLE = 200
"""How many runs that wait for a person, or for their turn, are kept, in case the answer is quick."""


@dataclass(slots=True)
class Live:
    id: str
    workspace: str = ""
    trace: str = ""
    run: Run | None = None
    """None until it is read. While `turn` is held, it may be ahead of what is committed."""
    head: Head = field(default_factory=Head)
    lease: Lease | None = None
    epoch: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    timer: asyncio.TimerHandle | None = None
    requested_at: dict[int, Instant] = field(default_factory=dict)
    """Of the open requests that were made here."""
    chases: dict[int, tuple[float, float]] = field(default_factory=dict)
    """For each open tool request: when to send it again, and how long the last wait was."""


class LiveRuns:
    def __init__(self) -> None:
        self._all: dict[str, Live] = {}
        self._idle: dict[str, None] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()

    def knows(self, id: str) -> bool:
        """Whether the run is here, or has just ended here, which the index of runs may not show yet."""
        return id in self._all or id in self._ended

    def __iter__(self) -> Iterator[Live]:
        return iter(list(self._all.values()))

    @property
    def active(self) -> int:
        return len(self._all) - len(self._idle)

    def active_in(self, workspace: str) -> int:
        return sum(live.workspace == workspace and id not in self._idle for id, live in self._all.items())

    def borrow(self, id: str) -> Live:
        live = self._all.get(id) or self._all.setdefault(id, Live(id))
        live.users += 1
        self._idle.pop(id, None)
        return live

    def give_back(self, live: Live) -> None:
        live.users -= 1
        if live.users:
            return
        if live.run and live.run.ended:
            self._ended[live.id] = None
            if len(self._ended) > MAX_ENDED:
                self._ended.popitem(last=False)
        if live.run is None or live.run.ended:
            self.forget(live)
        elif live.run.progress.status != "running":
            self._idle[live.id] = None
            if len(self._idle) > MAX_IDLE:
                self.forget(self._all[next(iter(self._idle))])

    def drop(self, shards: Collection[int]) -> None:
        """They are no longer held, or Postgres was restored."""
        self._ended.clear()
        for live in self:
            if shard_of(live.id) in shards:
                self.forget(live)

    def forget(self, live: Live) -> None:
        live.run = None
        if live.timer:
            live.timer.cancel()
        if not live.users:
            del self._all[live.id]
            self._idle.pop(live.id, None)
