"""A worker's side of a work queue: a standing pull for as many jobs as it has room for, and no more."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from time import monotonic
from typing import NamedTuple

import structlog
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS, Connection
from roundel_bus.streams import API_SECONDS, WORK, Streams
from roundel_bus.wire import Message
from roundel_contracts.problems import Refused

ROUND_SECONDS = 1.0
"""All pulls of a round expire at its end. So credit is counted afresh, whatever the broker forgot."""

logger = structlog.get_logger()


class Job(NamedTuple):
    body: bytes
    deliveries: int
    queued_at: float
    """When the queue took the job, in seconds since 1970 on the broker's clock."""
    aside: Callable[[], AbstractContextManager[None]]
    """For a job that only waits: meanwhile another may have its slot. The handler bounds how many do."""


class Worker:
    """Keeps each job from being redelivered while `handle` runs. It is done with unless `handle` raises."""

    def __init__(
        self,
        streams: Streams,
        queue: str,
        handle: Callable[[Job], Awaitable[None]],
        *,
        slots: int,
        redelivery_seconds: float,
    ) -> None:
        self._streams = streams
        self._connection: Connection = streams.connection
        self._queue = queue
        self._handle = handle
        self._slots = slots
        self._redelivery_seconds = redelivery_seconds
        self._inbox = self._connection.client.new_inbox()
        self._in_hand: dict[asyncio.Task[None], str] = {}
        self._aside = 0
        self._credit = 0
        self._round_ends = 0.0
        self._heard = False
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self._subscription = await self._connection.listen(self._inbox, self._take)
        await self._ensure_consumer()
        self._loops = [asyncio.create_task(self._rounds()), asyncio.create_task(self._heartbeats())]

    async def drain(self, seconds: float) -> None:
        """Take no more jobs, and give those in hand time to finish."""
        self._slots = 0
        self._loops[0].cancel()
        await asyncio.sleep(max(0, self._round_ends - monotonic()))  # What the last pulls bring is sent back.
        await self._connection.stop(self._subscription)
        if self._in_hand:
            await asyncio.wait(self._in_hand, timeout=seconds)
        for task in (*self._loops, *self._in_hand):
            task.cancel()

    @contextmanager
    def _step_aside(self) -> Iterator[None]:
        self._aside += 1
        self._pull()
        try:
            yield
        finally:
            self._aside -= 1

    def _room(self) -> int:
        return self._slots + self._aside - len(self._in_hand)

    async def _rounds(self) -> None:
        while True:
            self._credit, self._round_ends, self._heard = 0, monotonic() + ROUND_SECONDS, False
            self._pull()
            await asyncio.sleep(ROUND_SECONDS)
            if not self._heard:  # A consumer that has vanished only looks idle.
                await self._ensure_consumer()

    def _pull(self) -> None:
        room = self._room() - self._credit
        left = self._round_ends - monotonic()
        if room > 0 and room >= self._credit and left > 0.002:
            self._credit += room
            request = b'{"batch":%d,"expires":%d}' % (room, left * 1e9)
            self._connection.tell(f"$JS.API.CONSUMER.MSG.NEXT.{WORK}.{self._queue}", request, self._inbox)

    async def _heartbeats(self) -> None:
        while True:
            await asyncio.sleep(self._redelivery_seconds / 4)
            for reply in list(self._in_hand.values()):
                self._connection.tell(reply, b"+WPI")

    def _take(self, message: Message) -> None:
        if not message.reply:  # A status: the pull expired, or nobody serves it.
            self._heard |= message.status == b"408"
            return
        self._heard = True
        self._credit = max(0, self._credit - 1)
        if self._room() <= 0:
            self._connection.tell(message.reply, b"-NAK")
            return
        self._in_hand[asyncio.create_task(self._work(message))] = message.reply

    async def _work(self, message: Message) -> None:
        verdict = b'-NAK {"delay":1000000000}'
        try:
            tokens = message.reply.split(".")
            deliveries, _, _, nanoseconds = tokens[4:8] if len(tokens) == 9 else tokens[6:10]
            body = await self._connection.body_of(message)
            await self._handle(Job(body, int(deliveries), int(nanoseconds) / 1e9, self._step_aside))
            verdict = b"+ACK"
        except Refused as refused:
            if refused.code == "parcel_expired":
                verdict = b"+ACK"  # Makes room for its sender to send it again.
        except Exception:
            logger.exception("job_failed", queue=self._queue)
        finally:
            task = asyncio.current_task()
            assert task
            del self._in_hand[task]
        self._connection.tell(message.reply, verdict)
        self._pull()

    async def _ensure_consumer(self) -> None:
        jetstream = self._connection.client.jsm(timeout=API_SECONDS)
        wanted = ConsumerConfig(
            durable_name=self._queue,
            filter_subject=subjects.work(self._queue),
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=self._redelivery_seconds,
            max_ack_pending=-1,
        )
        with suppress(Refused, *NATS_ERRORS):  # The next round tries again.
            await self._streams.ensure_work()
            with suppress(NotFoundError):
                if (await jetstream.consumer_info(WORK, self._queue)).config.ack_wait == wanted.ack_wait:
                    return
            await jetstream.add_consumer(WORK, wanted)
