"""Hears of new events on NATS. That is only ever a shortcut: whatever is missed is found in Postgres."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from roundel_bus import subjects
from roundel_bus.connection import Connection
from roundel_bus.wire import Message

POLL_SECONDS = 1.0
"""How long a reader trusts silence before it asks Postgres."""

_KEPT_BYTES = 512 * 1024


class Watch:
    """One reader's news. If the reader falls behind, messages are dropped and it is only told to look."""

    def __init__(self, *, keep: bool) -> None:
        self._keep = keep
        self._kept: deque[bytes] = deque()
        self._kept_bytes = 0
        self._missed = False
        self._news: asyncio.Future[None] | None = None

    def hear(self, message: Message) -> None:
        if self._keep and self._kept_bytes < _KEPT_BYTES:
            self._kept.append(message.data)
            self._kept_bytes += len(message.data)
        else:
            self._missed = True
        self._wake()

    async def news(self, seconds: float = POLL_SECONDS) -> list[bytes]:
        """The messages since the last time. None of them, if it is time to ask Postgres instead."""
        if not self._kept and not self._missed:
            self._news = asyncio.Future()
            timer = asyncio.get_running_loop().call_later(seconds, self._wake)
            try:
                await self._news
            finally:
                timer.cancel()
        messages = [] if self._missed else list(self._kept)
        self._kept, self._kept_bytes, self._missed = deque(), 0, False
        return messages

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


class Watcher:
    def __init__(self, bus: Connection) -> None:
        self._bus = bus
        self._milestones: dict[str, set[Watch]] = {}

    async def start(self) -> None:
        for type in ("run.>", "review.requested"):
            await self._bus.listen(subjects.events(type=type), self._hear_milestone)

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
        watch = Watch(keep=keep)
        subscriptions = [await self._bus.listen(subject, watch.hear) for subject in heard]
        try:
            yield watch
        finally:
            await asyncio.shield(asyncio.gather(*map(self._bus.stop, subscriptions)))

    def _hear_milestone(self, message: Message) -> None:
        for watch in self._milestones.get(message.subject.split(".")[3], ()):
            watch.hear(message)
