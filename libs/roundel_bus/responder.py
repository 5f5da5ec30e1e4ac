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

MAX_IN_HAND = 5000

_BUSY = Refused(429, "overloaded", "The service is busy. Try again shortly.")
_REFUSAL = f"{PROBLEM}: 1\r\n"

logger = structlog.get_logger()


class Responder:
    def __init__(self, connection: Connection, handlers: Handlers, tracer: Tracer) -> None:
        self._tracer = tracer
        self._connection = connection
        self._handlers = handlers
        self._in_hand: set[asyncio.Task[None]] = set()

    async def listen(self, address: str, *, shared: bool = True) -> Subscription:
        """Replicas that share an address take turns. Otherwise all get each request, so a frozen one hides none."""
        return await self._connection.listen(subjects.requests(address), self._take, address if shared else "")

    async def finish(self, seconds: float) -> None:
        if self._in_hand:
            await asyncio.wait(self._in_hand, timeout=seconds)
        for task in self._in_hand:
            task.cancel()

    def _take(self, message: Message) -> None:
        if not message.reply:  # To answer it would be a protocol error, for which NATS closes the connection.
            return
        if len(self._in_hand) >= MAX_IN_HAND:
            self._connection.client.post(message.reply, _BUSY.problem.to_bytes(), headers=_REFUSAL)
            return
        task = asyncio.create_task(self._answer(message))
        self._in_hand.add(task)
        task.add_done_callback(self._in_hand.discard)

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
        with suppress(Unavailable):  # The asker's timeout covers a reply that cannot be sent.
            await self._connection.send(message.reply, refused.problem.to_bytes(), headers=_REFUSAL)
