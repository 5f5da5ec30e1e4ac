"""Sends a request and waits for its reply."""

import asyncio
from contextlib import AbstractContextManager
from itertools import count
from time import monotonic
from typing import Protocol, TypeVar

from roundel_bus import subjects
from roundel_bus.connection import Connection
from roundel_bus.wire import Message
from roundel_contracts.base import Contract
from roundel_contracts.problems import Problem, Refused, Unavailable
from roundel_contracts.requests import Request

R = TypeVar("R", bound=Contract)

PROBLEM = "Roundel-Problem"
"""The header that marks a reply as a problem document."""

REPLY_SECONDS = 10.0


class Tracer(Protocol):
    def outgoing(self) -> str:
        """The `traceparent` to send with a request, if any."""

    def incoming(self, request: str, traceparent: str) -> AbstractContextManager[object]:
        """A context manager that is entered while a request is handled."""


class NoResponders(Unavailable):
    """The request reached no service, so it certainly had no effect."""


class Requester:
    def __init__(self, connection: Connection, tracer: Tracer) -> None:
        self._connection = connection
        self._tracer = tracer
        self._inbox = connection.client.new_inbox()
        self._numbers = count()
        self._waiting: dict[str, asyncio.Future[Message | None]] = {}

    async def open(self) -> None:
        await self._connection.listen(f"{self._inbox}.*", self._take)

    async def ask(
        self, request: Request[R], *, timeout: float = REPLY_SECONDS, patience: float = 0, is_long: bool = False
    ) -> R:
        """Send a request, and return its reply or raise its refusal. Retry for `patience` seconds if nobody listens.

        A request that `is_long` is encoded in a thread, and has a second more for each MiB, to be stored and read.
        """
        subject = subjects.requests(request.address, request.NAME)
        body = await asyncio.to_thread(request.to_bytes_in_parts) if is_long else request.to_bytes()
        timeout += len(body) >> 20 if is_long else 0
        give_up = monotonic() + patience
        while True:
            try:
                reply = await self.exchange(subject, body, timeout)
                break
            except NoResponders:
                if monotonic() >= give_up:
                    raise
                await asyncio.sleep(0.1)
        content = await self._connection.body_of(reply)
        if reply.headers and reply.header(PROBLEM):
            raise Refused.of(Problem.model_validate_json(content))
        return request.reply_model().from_bytes(content)

    async def exchange(self, subject: str, body: bytes, timeout: float) -> Message:
        loop = asyncio.get_running_loop()
        address = f"{self._inbox}.{next(self._numbers)}"
        self._waiting[address] = loop.create_future()
        timer = loop.call_later(timeout, self._settle, address, None)
        try:
            traceparent = self._tracer.outgoing()
            await self._connection.send(subject, body, address, traceparent and f"traceparent: {traceparent}\r\n")
            reply = await self._waiting[address]
        finally:
            timer.cancel()
            del self._waiting[address]
        if reply is None:
            detail = f"The {_service(subject)} service did not answer in time. The request may have taken effect."
            raise Unavailable(detail, "outcome_unknown")
        if reply.headers and reply.status == b"503":
            detail = f"No {_service(subject)} service is listening. Start one, or try again shortly."
            raise NoResponders(detail, "service_unavailable")
        return reply

    def _take(self, message: Message) -> None:
        self._settle(message.subject, message)

    def _settle(self, address: str, message: Message | None) -> None:
        if (answer := self._waiting.get(address)) and not answer.done():
            answer.set_result(message)


def _service(subject: str) -> str:
    address = subject.split(".")[2]
    return "orchestrator" if address.startswith("shard-") else address
