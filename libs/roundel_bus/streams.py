"""The JetStream streams. Whoever needs one makes it if it is missing, as it is after a wipe."""

import asyncio
from dataclasses import dataclass, replace
from secrets import token_hex

import structlog
from nats.js.api import DiscardPolicy, RetentionPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS, Connection
from roundel_bus.credentials import NotAdmitted
from roundel_contracts.problems import Unavailable

EVENTS = "ROUNDEL_EVENTS"
WORK = "ROUNDEL_WORK"

API_SECONDS = 2

_REMEDIES = {
    10028: "Give JetStream 128 MiB of memory, on the server of ROUNDEL_NATS_URL.",
    10047: "Lower ROUNDEL_NATS_RETENTION_BYTES, or give JetStream that much disk.",
    10074: "Set ROUNDEL_NATS_REPLICAS to 1, or use a cluster.",
}
"""By the codes with which JetStream refuses a stream for good."""

logger = structlog.get_logger()


@dataclass(frozen=True)
class Streams:
    connection: Connection
    replicas: int = 1
    retention_seconds: float = 86400
    retention_bytes: int = 1024**3

    async def wait_for_both(self) -> None:
        """For as long as it takes, as while a cluster elects. Raises `NotAdmitted` if waiting will not help."""
        said = ""
        while True:
            try:
                await self.ensure_work()
                await self.ensure_events()
                return
            except NotAdmitted:
                raise
            except Unavailable as error:
                if str(error) != said:
                    logger.warning("waiting_for_jetstream", error=(said := str(error)))
                await asyncio.sleep(0.25)

    async def ensure_events(self) -> str:
        """Returns a tag that differs each time the stream is made anew."""
        return await self._ensure(
            StreamConfig(
                name=EVENTS,
                subjects=[f"{subjects.EVENTS}.>"],
                max_age=self.retention_seconds,
                max_bytes=self.retention_bytes,
                duplicate_window=min(30, self.retention_seconds),
            )
        )

    async def ensure_work(self) -> str:
        """A subject holds one message at most, so work can be sent again whenever it might have been lost."""
        return await self._ensure(
            StreamConfig(
                name=WORK,
                subjects=[f"{subjects.WORK}.>"],
                retention=RetentionPolicy.WORK_QUEUE,
                storage=StorageType.MEMORY,
                max_bytes=128 * 1024**2,
                max_msgs_per_subject=1,
                discard=DiscardPolicy.NEW,
                discard_new_per_subject=True,
            )
        )

    async def _ensure(self, wanted: StreamConfig) -> str:
        assert wanted.name
        self.connection.require()
        jetstream = self.connection.client.jsm(timeout=API_SECONDS)
        try:
            try:
                info = await jetstream.stream_info(wanted.name)
            except NotFoundError:
                new = replace(wanted, description=f"Made by Roundel ({token_hex(8)})", num_replicas=self.replicas)
                info = await jetstream.add_stream(new)
        except NATS_ERRORS as error:
            if isinstance(error, APIError) and (remedy := _REMEDIES.get(error.err_code or 0)):
                raise NotAdmitted(f"JetStream refuses {wanted.name}: {error.description}. {remedy}") from error
            raise Unavailable(f"JetStream is not answering ({error}). Is it enabled?", "bus_unavailable") from error
        return info.config.description or ""
