"""A worker's side of a work queue.

Workers take every job as it comes, since only one that sees past a backlog can choose fairly. A job stays in the queue
until it is done. A worker whose jobs wait for a slot offers them, and passes them on to any worker that has room.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from time import monotonic, time
from typing import NamedTuple, Protocol

import structlog
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS, Connection
from roundel_bus.streams import API_SECONDS, WORK, Streams
from roundel_bus.wire import Message
from roundel_contracts.problems import Refused

ROUND_SECONDS = 1.0
"""The length of a round of pulls. All expire at its end, so credit is recounted even if the broker lost some."""
OFFER_SECONDS = 0.05

_BATCH = 128
_PASSED = "Roundel-Job"
"""The header of a job that was passed on, with the subject and the reply subject that the broker gave it."""

logger = structlog.get_logger()


class WorkItem(NamedTuple):
    body: bytes
    deliveries: int
    queued_at: float
    """When the queue took the job, in seconds since 1970 on the broker's clock."""
    aside: Callable[[], AbstractContextManager[None]]
    """A context manager that frees the job's slot while it only waits. The handler bounds how many jobs do so."""


class Slots(Protocol):
    """The scheduler that chooses which job runs next. A job is identified by its subject."""

    size: int

    def room(self) -> int: ...
    def admits(self, job: str) -> bool: ...
    def hold(self, job: str) -> None: ...
    def release(self, job: str) -> None: ...
    def wait(self, job: str) -> None: ...
    def pop(self, *, for_another: bool = False) -> str | None: ...


class Worker:
    """Consumes a work queue. A job is not redelivered while `handle` runs, and is acknowledged unless that raises.

    Up to half of its slots also serve jobs that are handed to it by `name`, past the queue. It queues any more.
    """

    def __init__(
        self,
        streams: Streams,
        queue: str,
        handle: Callable[[WorkItem], Awaitable[None]],
        *,
        name: str,
        slots: Slots,
        redelivery_seconds: float,
    ) -> None:
        self._streams = streams
        self._connection: Connection = streams.connection
        self._queue = queue
        self._handle = handle
        self._name = name
        self._slots = slots
        self._redelivery_seconds = redelivery_seconds
        self._inbox, self._requests = self._connection.client.new_inbox(), self._connection.client.new_inbox()
        self._running: dict[asyncio.Task[None], str] = {}
        self._handed: set[asyncio.Task[None]] = set()
        self._waiting: dict[str, Message] = {}
        """The jobs that wait for a slot, by subject. The size of the stream bounds them."""
        self._has_backlog = asyncio.Event()
        self._credit = 0
        self._round_ends = 0.0
        self._heard = self._draining = False
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self._subscriptions = [
            await self._connection.listen(self._inbox, self._take),
            await self._connection.listen(self._requests, self._pass_on),
            await self._connection.listen(subjects.handed_work(self._queue, self._name), self._take_handed),
            await self._connection.listen(subjects.backlog(self._queue), self._take_offer),
        ]
        await self._ensure_consumer()
        self._loops = [asyncio.create_task(each) for each in (self._rounds(), self._heartbeats(), self._offers())]

    async def drain(self, seconds: float) -> None:
        """Start no more jobs, and give the running ones `seconds` to finish."""
        self._draining = True
        self._loops[0].cancel()
        await asyncio.sleep(max(0, self._round_ends - monotonic()))  # The last pulls may bring more.
        for subscription in self._subscriptions:
            await self._connection.stop(subscription)
        await self._requeue_waiting()
        if jobs := {*self._running, *self._handed}:
            await asyncio.wait(jobs, timeout=seconds)
        for task in (*self._loops, *jobs):
            task.cancel()

    async def _requeue_waiting(self) -> None:
        """Requeue the waiting jobs as new messages, since a NAK would count as a delivery. Senders resend lost ones."""
        waiting, self._waiting = self._waiting, {}
        for message in waiting.values():
            self._connection.tell(message.reply, b"+ACK")
        if waiting:
            await asyncio.sleep(OFFER_SECONDS)  # A subject takes a new message only once the old one has gone.
        for message in waiting.values():
            self._connection.client.post(message.subject, message.data, headers=message.large_message_header)

    @contextmanager
    def _slot_released(self, subject: str) -> Iterator[None]:
        self._release(subject)
        try:
            yield
        finally:
            self._slots.hold(subject)

    def _release(self, subject: str) -> None:
        self._slots.release(subject)
        while self._waiting and not self._draining and (chosen := self._slots.pop()):
            self._begin(self._waiting.pop(chosen))

    async def _rounds(self) -> None:
        while True:
            self._credit, self._round_ends, self._heard = 0, monotonic() + ROUND_SECONDS, False
            self._pull()
            await asyncio.sleep(ROUND_SECONDS)
            if not self._heard:  # A consumer that has vanished only looks idle.
                await self._ensure_consumer()

    def _pull(self) -> None:
        if self._credit <= _BATCH // 2 and not self._draining and (left := self._round_ends - monotonic()) > 0.002:
            request = b'{"batch":%d,"expires":%d}' % (_BATCH - self._credit, left * 1e9)
            self._credit = _BATCH
            self._connection.tell(f"$JS.API.CONSUMER.MSG.NEXT.{WORK}.{self._queue}", request, self._inbox)

    async def _heartbeats(self) -> None:
        while True:
            await asyncio.sleep(self._redelivery_seconds / 4)
            for nth, reply in enumerate([*self._running.values(), *(each.reply for each in self._waiting.values())], 1):
                self._connection.tell(reply, b"+WPI")
                if nth % 1000 == 0:
                    await asyncio.sleep(0)

    async def _offers(self) -> None:
        while await self._has_backlog.wait():
            if self._waiting:
                self._connection.tell(subjects.backlog(self._queue), b"%d" % len(self._waiting), self._requests)
                await asyncio.sleep(OFFER_SECONDS)
            else:
                self._has_backlog.clear()

    def _take_offer(self, offer: Message) -> None:
        if offer.reply != self._requests and not self._draining and (room := self._slots.room()) > 0:
            self._connection.tell(offer.reply, b"%d" % room, self._inbox)

    def _pass_on(self, request: Message) -> None:
        """Pass waiting jobs to a worker with room. A job lost on the way misses its heartbeats, and is redelivered."""
        for _ in range(min(int(request.data), len(self._waiting)) if request.reply else 0):
            message = self._waiting.pop(self._slots.pop(for_another=True) or "")
            headers = f"{_PASSED}: {message.subject} {message.reply}\r\n{message.large_message_header}"
            self._connection.client.post(request.reply, message.data, headers=headers)

    def _take(self, message: Message) -> None:
        if message.reply:
            self._heard, self._credit = True, max(0, self._credit - 1)
            self._pull()
        elif passed := message.header(_PASSED):
            subject, reply = passed.split()
            message = message._replace(subject=subject, reply=reply)
        else:  # A status: the pull expired, or nobody serves it.
            self._heard |= message.status == b"408"
            return
        if message.subject in self._waiting:
            self._waiting[message.subject] = message
        elif not self._draining and self._slots.admits(message.subject):
            self._begin(message)
        else:
            self._waiting[message.subject] = message
            self._slots.wait(message.subject)
            self._has_backlog.set()

    def _begin(self, message: Message) -> None:
        self._slots.hold(message.subject)
        self._running[asyncio.create_task(self._work(message))] = message.reply

    def _take_handed(self, message: Message) -> None:
        if not self._draining and len(self._handed) < self._slots.size // 2 and self._slots.admits(message.subject):
            self._slots.hold(message.subject)
            self._handed.add(task := asyncio.create_task(self._work_handed(message)))
            task.add_done_callback(self._handed.remove)
        else:
            self._connection.tell(subjects.work(self._queue, message.subject.rpartition(".")[2]), message.data)

    async def _work_handed(self, message: Message) -> None:
        """Run a job that bypassed the queue. If this fails, its sender finds it missing and queues it."""
        try:
            with suppress(Refused):
                await self._handle(WorkItem(message.data, 1, time(), partial(self._slot_released, message.subject)))
        except Exception:
            logger.exception("job_failed", queue=self._queue)
        self._release(message.subject)

    async def _work(self, message: Message) -> None:
        verdict = b'-NAK {"delay":1000000000}'
        try:
            tokens = message.reply.split(".")
            deliveries, _, _, nanoseconds = tokens[4:8] if len(tokens) == 9 else tokens[6:10]
            body, aside = await self._connection.body_of(message), partial(self._slot_released, message.subject)
            await self._handle(WorkItem(body, int(deliveries), int(nanoseconds) / 1e9, aside))
            verdict = b"+ACK"
        except Refused as refused:
            if refused.code == "parcel_expired":
                verdict = b"+ACK"  # Makes room for its sender to send it again.
        except Exception:
            logger.exception("job_failed", queue=self._queue)
        finally:
            task = asyncio.current_task()
            assert task
            del self._running[task]
        self._connection.tell(message.reply, verdict)
        self._release(message.subject)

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
