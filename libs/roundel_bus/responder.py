"""Takes the requests to an address, and replies with what their handlers return or refuse."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import structlog
from nats.aio.subscription import Subscription

from roundel_bus import subjects
from roundel_bus.connection import Connection
from roundel_bus.requester import PROBLEM, Tracer
from roundel_bus.wire import Message
from roundel_contracts.base import Contract
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests import REQUESTS, Request

Handlers = Mapping[type[Request[Any]], Callable[[Any], Awaitable[Contract]]]

MAX_CONCURRENT_REQUESTS = 5000

_BUSY = Refused(429, "overloaded", "The service is busy. Try again shortly.")
_REFUSAL = f"{PROBLEM}: 1\r\n"

logger = structlog.get_logger()


class Responder:
    def __init__(self, connection: Connection, handlers: Handlers, tracer: Tracer) -> None:
        self._tracer = tracer
        self._connection = connection
        self._handlers = handlers
        self._running: set[asyncio.Task[None]] = set()

    async def listen(self, address: str, *, shared: bool = True) -> Subscription:
        """Serve requests at an address. `shared` balances them over replicas, and otherwise each replica gets all."""
        return await self._connection.listen(subjects.requests(address), self._take, address if shared else "")

    async def finish(self, seconds: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)
        for task in self._running:
            task.cancel()

    def _take(self, message: Message) -> None:
        if not message.reply:  # To answer it would be a protocol error, for which NATS closes the connection.
            return
        if len(self._running) >= MAX_CONCURRENT_REQUESTS:
            self._connection.client.post(message.reply, _BUSY.problem.to_bytes(), headers=_REFUSAL)
            return
        task = asyncio.create_task(self._answer(message))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _answer(self, message: Message) -> None:
        name = message.subject.split(".", 3)[3]
        try:
            model = REQUESTS.get(name)
            if model is None or model not in self._handlers:
                raise Unavailable(f"This replica does not know the request {name}. Finish the upgrade.")
            with self._tracer.incoming(name, message.header("traceparent") if message.headers else ""):
                reply = await self._handlers[model](model.from_bytes(await self._connection.body_of(message)))
            await self._connection.send(message.reply, reply.to_bytes())
        except Refused as refused:
            await self._refuse(message, refused)
        except Exception:
            logger.exception("request_failed", request=name)
            await self._refuse(message, Refused(500, "internal_error", f"{name} failed. See the service's log."))

    async def _refuse(self, message: Message, refused: Refused) -> None:
        with suppress(Unavailable):  # The requester's timeout covers a reply that cannot be sent.
            await self._connection.send(message.reply, refused.problem.to_bytes(), headers=_REFUSAL)
