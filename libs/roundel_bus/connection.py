"""One connection to NATS, which reconnects for ever and never sends a message that is too large for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import structlog
from nats import errors
from nats.aio.subscription import Subscription

from roundel_bus.credentials import Credentials, refusal
from roundel_bus.wire import LARGE_MESSAGE, FastClient, Message, MessageHandler
from roundel_contracts.problems import Unavailable

MAX_INLINE_BYTES = 256 * 1024
"""The largest body sent over NATS. An oversized one closes the client, so this is far below the usual 1 MiB."""

NATS_ERRORS = (errors.Error, OSError)

_HEADROOM_BYTES = 16 * 1024

logger = structlog.get_logger()


class LargeMessageStore(Protocol):
    async def put(self, content: bytes) -> str: ...
    async def get(self, key: str) -> bytes: ...


class Connection:
    def __init__(self, url: str, large_messages: LargeMessageStore, credentials: Credentials) -> None:
        self.client = FastClient()
        self.last_error = ""
        self.inline_bytes = MAX_INLINE_BYTES
        self._servers = [server.strip() for server in url.split(",")]
        self._large_messages = large_messages
        self._options = credentials.options(url)
        self._admitted = False
        self._refusals = 0
        self._closing = False

    async def open(self, name: str, on_closed: Callable[[], None]) -> None:
        """Connect, retrying indefinitely. Raises `NatsRefused` if every server refuses the credentials.

        From then on, only an error that the server calls fatal ends it before `close` does.
        """

        async def closed() -> None:
            if not self._closing:
                logger.error("nats_closed_the_connection", error=str(self.client.last_error))
            on_closed()

        await self.client.connect(
            self._servers,
            name=name,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=5,
            pending_size=0,  # What cannot be sent now must fail now, and not arrive after its sender gave up.
            skip_subject_validation=True,
            error_cb=self._note_error,
            closed_cb=closed,
            reconnected_cb=self._note_recovery,
            **self._options,
        )
        self._admitted = True
        self.inline_bytes = min(MAX_INLINE_BYTES, self.client.max_payload - _HEADROOM_BYTES)

    async def close(self) -> None:
        self._closing = True
        with suppress(*NATS_ERRORS):
            await asyncio.wait_for(self.client.close(), 2)

    @property
    def up(self) -> bool:
        return self.client.is_connected

    def require(self) -> None:
        if not self.up:
            raise _unavailable()

    async def send(self, subject: str, body: bytes, reply: str = "", headers: str = "") -> None:
        """Publish a body of any size. Raises `Unavailable` if it certainly was not sent."""
        if len(body) > self.inline_bytes:
            body, headers = b"", f"{headers}{LARGE_MESSAGE}: {await self._large_messages.put(body)}\r\n"
        if not self.client.post(subject, body, reply, headers):
            raise _unavailable()

    def tell(self, subject: str, body: bytes = b"", reply: str = "") -> None:
        """Publish a small message that may be lost."""
        assert len(body) <= self.inline_bytes
        self.client.post(subject, body, reply)

    async def body_of(self, message: Message) -> bytes:
        key = message.headers and message.header(LARGE_MESSAGE)
        return await self._large_messages.get(key) if key else message.data

    async def listen(self, subject: str, take: MessageHandler, queue: str = "") -> Subscription:
        return await self.client.listen(subject, take, queue)

    async def stop(self, subscription: Subscription) -> None:
        with suppress(*NATS_ERRORS):
            await subscription.unsubscribe()

    async def _note_error(self, error: Exception) -> None:
        if not self._admitted and (refused := refusal(error)):
            self._refusals += 1
            if self._refusals >= len(self._servers):
                raise refused
        text = str(error) or type(error).__name__
        if text != self.last_error:
            logger.warning("nats_error", error=text)
        self.last_error = text

    async def _note_recovery(self) -> None:
        self.last_error = ""
        logger.info("nats_reconnected")


def _unavailable() -> Unavailable:
    return Unavailable("NATS is not answering. Try again shortly.", "bus_unavailable")
