"""A worker's side of a work queue: a standing pull for as many jobs as it has room for, and no more."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from time import monotonic, time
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
    """Keeps each job from being redelivered while `handle` runs. It is done with unless `handle` raises.

    Up to half of its slots also serve jobs that are handed to it by `name`, past the queue. It queues any more.
    """

    def __init__(
        self,
        streams: Streams,
        queue: str,
        handle: Callable[[Job], Awaitable[None]],
        *,
        name: str,
        slots: int,
        redelivery_seconds: float,
    ) -> None:
        self._streams = streams
        self._connection: Connection = streams.connection
        self._queue = queue
        self._handle = handle
        self._name = name
        self._slots = slots
        self._redelivery_seconds = redelivery_seconds
        self._inbox = self._connection.client.new_inbox()
        self._in_hand: dict[asyncio.Task[None], str] = {}
        self._handed: set[asyncio.Task[None]] = set()
        self._waiting: deque[asyncio.Future[None]] = deque()
        """Jobs that came for a pull whose slots have since gone to handed ones."""
        self._aside = 0
        self._credit = 0
        self._round_ends = 0.0
        self._heard = False
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self._subscription = await self._connection.listen(self._inbox, self._take)
        self._by_hand = await self._connection.listen(subjects.handed_work(self._queue, self._name), self._take_handed)
        await self._ensure_consumer()
        self._loops = [asyncio.create_task(self._rounds()), asyncio.create_task(self._heartbeats())]

    async def drain(self, seconds: float) -> None:
        """Take no more jobs, and give those in hand time to finish."""
        self._slots = 0
        self._loops[0].cancel()
        await asyncio.sleep(max(0, self._round_ends - monotonic()))  # What the last pulls bring is sent back.
        await self._connection.stop(self._subscription)
        await self._connection.stop(self._by_hand)
        if jobs := {*self._in_hand, *self._handed}:
            await asyncio.wait(jobs, timeout=seconds)
        for task in (*self._loops, *jobs):
            task.cancel()

    @contextmanager
    def _step_aside(self) -> Iterator[None]:
        self._aside += 1
        self._pass_slot_on()
        try:
            yield
        finally:
            self._aside -= 1

    def _room(self) -> int:
        return self._slots + self._aside - len(self._in_hand) - len(self._handed)

    def _pass_slot_on(self) -> None:
        if self._waiting and not (turn := self._waiting.popleft()).done():
            turn.set_result(None)
        self._pull()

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
        turn: asyncio.Future[None] | None = None
        if (room := self._room()) + len(self._handed) <= 0:
            self._connection.tell(message.reply, b"-NAK")
            return
        if room <= 0:  # To send it back would count as a delivery.
            self._waiting.append(turn := asyncio.Future())
        self._in_hand[asyncio.create_task(self._work(message, turn))] = message.reply

    def _take_handed(self, message: Message) -> None:
        if self._room() > 0 and len(self._handed) < self._slots // 2:
            self._handed.add(task := asyncio.create_task(self._work_handed(message.data)))
            task.add_done_callback(self._handed_done)
        else:
            self._connection.tell(subjects.work(self._queue, message.subject.rpartition(".")[2]), message.data)

    async def _work_handed(self, body: bytes) -> None:
        """If it fails, its sender finds that it is not here, and queues it."""
        try:
            with suppress(Refused):
                await self._handle(Job(body, 1, time(), self._step_aside))
        except Exception:
            logger.exception("job_failed", queue=self._queue)

    def _handed_done(self, task: "asyncio.Task[None]") -> None:
        self._handed.remove(task)
        self._pass_slot_on()

    async def _work(self, message: Message, turn: "asyncio.Future[None] | None") -> None:
        verdict = b'-NAK {"delay":1000000000}'
        try:
            if turn:
                await turn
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
        self._pass_slot_on()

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
