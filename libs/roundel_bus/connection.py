"""One connection to NATS, which reconnects for ever and never sends a message that is too large for it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import structlog
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from roundel_contracts.problems import Unavailable

MAX_INLINE_BYTES = 256 * 1024
"""An oversized message closes the client for good, so stay far below the broker's usual 1 MiB."""

NATS_ERRORS = (errors.Error, OSError)

_HEADROOM_BYTES = 8 * 1024
_PARCEL = "Roundel-Parcel"
_PENDING_BYTES = 32 * 1024 * 1024

logger = structlog.get_logger()


class ParcelStore(Protocol):
    async def put(self, content: bytes) -> str: ...
    async def get(self, key: str) -> bytes: ...


class Connection:
    def __init__(self, url: str, parcels: ParcelStore) -> None:
        self.client = Client()
        self.last_error = ""
        self._servers = [server.strip() for server in url.split(",")]
        self._parcels = parcels

    async def open(self, name: str) -> None:
        """Waits for as long as it takes."""
        await self.client.connect(
            self._servers,
            name=name,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=5,
            pending_size=0,  # What cannot be sent now must fail now, and not arrive after its sender gave up.
            skip_subject_validation=True,
            error_cb=self._note_error,
            reconnected_cb=self._note_recovery,
        )

    async def close(self) -> None:
        with suppress(*NATS_ERRORS):
            await asyncio.wait_for(self.client.close(), 2)

    @property
    def up(self) -> bool:
        return self.client.is_connected

    @property
    def inline_bytes(self) -> int:
        return min(MAX_INLINE_BYTES, self.client.max_payload - _HEADROOM_BYTES)

    def require(self) -> None:
        if not self.up:
            raise Unavailable("NATS is not answering. Try again shortly.", "bus_unavailable")

    async def send(self, subject: str, body: bytes, reply: str = "", headers: dict[str, str] | None = None) -> None:
        """Publish a body of any size."""
        if len(body) > self.inline_bytes:
            body, headers = b"", {**(headers or {}), _PARCEL: await self._parcels.put(body)}
        self.require()
        await self.client.publish(subject, body, reply, headers)

    async def tell(self, subject: str, body: bytes = b"") -> None:
        """Publish a hint that may be lost."""
        with suppress(Unavailable, *NATS_ERRORS):
            await self.send(subject, body)

    async def body_of(self, message: Msg) -> bytes:
        key = message.headers and message.headers.get(_PARCEL)
        return await self._parcels.get(key) if key else message.data

    async def listen(self, subject: str, take: Callable[[Msg], Awaitable[None]], queue: str = "") -> Subscription:
        return await self.client.subscribe(subject, queue, cb=take, pending_bytes_limit=_PENDING_BYTES)

    async def stop(self, subscription: Subscription) -> None:
        with suppress(*NATS_ERRORS):
            await subscription.unsubscribe()

    async def _note_error(self, error: Exception) -> None:
        text = str(error) or type(error).__name__
        if text != self.last_error:
            logger.warning("nats_error", error=text)
        self.last_error = text

    async def _note_recovery(self) -> None:
        self.last_error = ""
        logger.info("nats_reconnected")
