"""Fans NATS messages out to a gateway's subscribers. This only lowers latency: missed events are read from Postgres."""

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
"""How long a subscriber waits for NATS before it polls Postgres."""

_KEPT_BYTES = 512 * 1024
_MAX_EXPECTED = 1024
_MANY_SUBSCRIBERS, _LINGER_SECONDS = 100, 0.003


class MessageBatch:
    """Messages that arrived together on one subject. Subscribers share the batch, and must not modify it."""

    def __init__(self, subscribers: "set[Subscriber]") -> None:
        self.subscribers = subscribers
        self.messages: list[bytes] = []

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.messages))

    @cached_property
    def parsed(self) -> list[tuple[Json, bytes]]:
        return [(from_json(data), data) for data in self.messages]


class Subscriber:
    """One reader's bounded queue. If it overflows, messages are dropped and the reader is told to poll Postgres."""

    def __init__(self, *, keep: bool) -> None:
        self.keep = keep
        self.closed = False
        self._kept: list[MessageBatch] = []
        self._kept_bytes = 0
        self._missed = False
        self._wakeup: asyncio.Future[None] | None = None
        self._look_at = 0.0
        self._timer_at = inf

    def on_message(self, batch: MessageBatch) -> None:
        if self.keep and self._kept_bytes < _KEPT_BYTES:
            self._kept.append(batch)
            self._kept_bytes += batch.size
        else:
            self._missed = True
        if self._wakeup:
            self._wake()

    def close(self) -> None:
        """Stop receiving, and wake any waiter."""
        self.closed = self._missed = True
        self._wake()

    async def next_batches(self, seconds: float = POLL_SECONDS) -> list[MessageBatch]:
        """Wait for messages. An empty list means that the reader should poll Postgres."""
        if not self._kept and not self._missed:
            wakeup = self._wakeup = asyncio.Future()
            self._look_at = monotonic() + seconds
            if self._look_at < self._timer_at:
                self._set_timer()
            await wakeup
        batch = [] if self._missed else self._kept
        self._kept, self._kept_bytes, self._missed = [], 0, False
        return batch

    def _wake(self) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)
        self._wakeup = None

    def _set_timer(self) -> None:
        """Set the poll timer.

        Timers are never cancelled, since one for each wait costs as much as forwarding a message.
        """
        self._timer_at = self._look_at
        asyncio.get_running_loop().call_later(self._look_at - monotonic(), self._on_timer, self._look_at)

    def _on_timer(self, set_for: float) -> None:
        if set_for == self._timer_at:
            self._timer_at = inf
            self._set_timer() if self._wakeup and self._look_at > set_for else self._wake()


class EventHub:
    def __init__(self, bus: Connection) -> None:
        self._bus = bus
        self._milestones: dict[str, set[Subscriber]] = {}
        self._subscriptions: dict[str, tuple[set[Subscriber], Subscription]] = {}
        self._lock = asyncio.Lock()
        self._pending: list[MessageBatch] = []
        self._expected: OrderedDict[str, str] = OrderedDict()

    async def start(self) -> None:
        for type in ("run.>", "review.requested"):
            await self._bus.listen(subjects.events(type=type), self._on_milestone)

    def expect(self, workspace: str, run: str) -> None:
        """Record a run that is about to start, so that the first wait for it need not replay it."""
        self._expected[run] = workspace
        if len(self._expected) > _MAX_EXPECTED:
            self._expected.popitem(last=False)

    def pop_expected(self, workspace: str, run: str) -> bool:
        """True, once, if this gateway started the run and has not yet heard that it ended or waits."""
        return self._expected.pop(run, None) == workspace

    @contextmanager
    def milestones(self, run: str) -> Iterator[Subscriber]:
        """A subscriber that wakes when a run ends or requests a review. It needs no NATS subscription of its own."""
        subscriber = Subscriber(keep=False)
        self._milestones.setdefault(run, set()).add(subscriber)
        try:
            yield subscriber
        finally:
            self._milestones[run].discard(subscriber)
            if not self._milestones[run]:
                del self._milestones[run]

    @asynccontextmanager
    async def events(self, *batch: str, keep: bool) -> AsyncIterator[Subscriber]:
        """Subscribe to subjects. All subscribers of one subject share one NATS subscription."""
        subscriber = Subscriber(keep=keep)
        try:
            await asyncio.shield(self._join(subscriber, batch))
            yield subscriber
        finally:
            subscriber.close()
            await asyncio.shield(self._leave(subscriber, batch))

    async def _join(self, subscriber: Subscriber, batch: tuple[str, ...]) -> None:
        async with self._lock:
            for subject in batch:
                if subject not in self._subscriptions:
                    subscribers: set[Subscriber] = set()
                    self._subscriptions[subject] = (
                        subscribers,
                        await self._bus.listen(subject, partial(self._enqueue, subscribers)),
                    )
                self._subscriptions[subject][0].add(subscriber)

    async def _leave(self, subscriber: Subscriber, batch: tuple[str, ...]) -> None:
        async with self._lock:
            for subject in self._subscriptions.keys() & batch:
                subscribers, subscription = self._subscriptions[subject]
                subscribers.discard(subscriber)
                if not subscribers:
                    del self._subscriptions[subject]
                    await self._bus.stop(subscription)

    def _on_milestone(self, message: Message) -> None:
        if not message.subject.endswith(".started"):
            run = message.subject.split(".")[3]
            self._expected.pop(run, None)
            if subscribers := self._milestones.get(run):
                self._enqueue(subscribers, message)

    def _enqueue(self, subscribers: set[Subscriber], message: Message) -> None:
        """Batch a message.

        A commit's events arrive close together, and waking many subscribers twice costs more than waiting.
        """
        if not self._pending:
            linger = _LINGER_SECONDS if len(subscribers) >= _MANY_SUBSCRIBERS and next(iter(subscribers)).keep else 0
            asyncio.get_running_loop().call_later(linger, self._flush)
        if not self._pending or self._pending[-1].subscribers is not subscribers:
            self._pending.append(MessageBatch(subscribers))
        self._pending[-1].messages.append(message.data)

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        for batch in pending:
            for subscriber in batch.subscribers:
                subscriber.on_message(batch)
