"""Hears of new events on NATS. That is only ever a shortcut: whatever is missed is found in Postgres."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property, partial
from math import inf
from time import monotonic

from nats.aio.subscription import Subscription
from pydantic_core import from_json

from roundel_bus import subjects
from roundel_bus.connection import Connection
from roundel_bus.wire import Message
from roundel_contracts.base import Json

POLL_SECONDS = 1.0
"""How long a reader trusts silence before it asks Postgres."""

_KEPT_BYTES = 512 * 1024
_UNDER_WAY = 1024
_A_CROWD, _LINGER_SECONDS = 100, 0.003


class Heard:
    """The messages that came together on one subject. However many readers they have, none may change them."""

    def __init__(self, watches: "set[Watch]") -> None:
        self.watches = watches
        self.messages: list[bytes] = []

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.messages))

    @cached_property
    def parsed(self) -> list[tuple[Json, bytes]]:
        return [(from_json(data), data) for data in self.messages]


class Watch:
    """One reader's news. If the reader falls behind, messages are dropped and it is only told to look."""

    def __init__(self, *, keep: bool) -> None:
        self.keep = keep
        self.closed = False
        self._kept: list[Heard] = []
        self._kept_bytes = 0
        self._missed = False
        self._news: asyncio.Future[None] | None = None
        self._look_at = 0.0
        self._timer_at = inf

    def hear(self, heard: Heard) -> None:
        if self.keep and self._kept_bytes < _KEPT_BYTES:
            self._kept.append(heard)
            self._kept_bytes += heard.size
        else:
            self._missed = True
        if self._news:
            self._wake()

    def close(self) -> None:
        """It hears no more, so nobody is left waiting on it."""
        self.closed = self._missed = True
        self._wake()

    async def news(self, seconds: float = POLL_SECONDS) -> list[Heard]:
        """The messages since the last time. None of them, if it is time to ask Postgres instead."""
        if not self._kept and not self._missed:
            news = self._news = asyncio.Future()
            self._look_at = monotonic() + seconds
            if self._look_at < self._timer_at:
                self._set_timer()
            await news
        heard = [] if self._missed else self._kept
        self._kept, self._kept_bytes, self._missed = [], 0, False
        return heard

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)
        self._news = None

    def _set_timer(self) -> None:
        """One that is set is left to ring, since setting one for each wait costs as much as passing the news on."""
        self._timer_at = self._look_at
        asyncio.get_running_loop().call_later(self._look_at - monotonic(), self._ring, self._look_at)

    def _ring(self, set_for: float) -> None:
        if set_for == self._timer_at:
            self._timer_at = inf
            self._set_timer() if self._news and self._look_at > set_for else self._wake()


class Watcher:
    def __init__(self, bus: Connection) -> None:
        self._bus = bus
        self._milestones: dict[str, set[Watch]] = {}
        self._audiences: dict[str, tuple[set[Watch], Subscription]] = {}
        self._turn = asyncio.Lock()
        self._untold: list[Heard] = []
        self._under_way: OrderedDict[str, str] = OrderedDict()

    async def start(self) -> None:
        for type in ("run.>", "review.requested"):
            await self._bus.listen(subjects.events(type=type), self._hear_milestone)

    def expect(self, workspace: str, run: str) -> None:
        """Note a run that is about to begin, so that whoever then waits for it need not read it first."""
        self._under_way[run] = workspace
        if len(self._under_way) > _UNDER_WAY:
            self._under_way.popitem(last=False)

    def is_under_way(self, workspace: str, run: str) -> bool:
        """Whether it was expected, and no milestone of it has been heard. It says so once."""
        return self._under_way.pop(run, None) == workspace

    @contextmanager
    def milestones(self, run: str) -> Iterator[Watch]:
        """Wakes when a run ends or asks a person, at the cost of no subscription of its own."""
        watch = Watch(keep=False)
        self._milestones.setdefault(run, set()).add(watch)
        try:
            yield watch
        finally:
            self._milestones[run].discard(watch)
            if not self._milestones[run]:
                del self._milestones[run]

    @asynccontextmanager
    async def events(self, *heard: str, keep: bool) -> AsyncIterator[Watch]:
        """All who hear one subject share one subscription."""
        watch = Watch(keep=keep)
        try:
            await asyncio.shield(self._join(watch, heard))
            yield watch
        finally:
            watch.close()
            await asyncio.shield(self._leave(watch, heard))

    async def _join(self, watch: Watch, heard: tuple[str, ...]) -> None:
        async with self._turn:
            for subject in heard:
                if subject not in self._audiences:
                    watches: set[Watch] = set()
                    self._audiences[subject] = watches, await self._bus.listen(subject, partial(self._gather, watches))
                self._audiences[subject][0].add(watch)

    async def _leave(self, watch: Watch, heard: tuple[str, ...]) -> None:
        async with self._turn:
            for subject in self._audiences.keys() & heard:
                watches, subscription = self._audiences[subject]
                watches.discard(watch)
                if not watches:
                    del self._audiences[subject]
                    await self._bus.stop(subscription)

    def _hear_milestone(self, message: Message) -> None:
        if not message.subject.endswith(".started"):
            run = message.subject.split(".")[3]
            self._under_way.pop(run, None)
            if watches := self._milestones.get(run):
                self._gather(watches, message)

    def _gather(self, watches: set[Watch], message: Message) -> None:
        """The events of one commit come close together. Telling a crowd twice costs far more than waiting for them."""
        if not self._untold:
            linger = _LINGER_SECONDS if len(watches) >= _A_CROWD and next(iter(watches)).keep else 0
            asyncio.get_running_loop().call_later(linger, self._tell)
        if not self._untold or self._untold[-1].watches is not watches:
            self._untold.append(Heard(watches))
        self._untold[-1].messages.append(message.data)

    def _tell(self) -> None:
        untold, self._untold = self._untold, []
        for heard in untold:
            for watch in heard.watches:
                watch.hear(heard)
