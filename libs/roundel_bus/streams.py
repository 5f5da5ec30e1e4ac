"""The JetStream streams. Whoever needs one makes it if it is missing, as it is after a wipe."""

import asyncio
from dataclasses import dataclass, replace
from secrets import token_hex

import structlog
from nats.js.api import DiscardPolicy, RetentionPolicy, StorageType, StreamConfig, StreamInfo
from nats.js.errors import APIError, NotFoundError
from nats.js.manager import JetStreamManager

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS, Connection
from roundel_bus.credentials import NatsRefused
from roundel_contracts.problems import Unavailable

EVENTS = "ROUNDEL_EVENTS"
WORK = "ROUNDEL_WORK"

API_SECONDS = 2

_NO_PEERS, _NO_MEMORY, _NO_DISK, _NO_CLUSTER = 10005, 10028, 10047, 10074
"""The codes with which JetStream refuses a stream. A cluster gives the first for want of room, or of servers."""
_MORE_DISK = "Give JetStream (max_file_store) ROUNDEL_NATS_RETENTION_BYTES of disk and 128 MiB more, or lower that."

logger = structlog.get_logger()


@dataclass(frozen=True)
class Streams:
    connection: Connection
    replicas: int = 1
    retention_seconds: float = 86400
    retention_bytes: int = 1024**3

    async def wait_for_both(self) -> None:
        """Wait until both streams exist, as during a cluster's election. Raises `NatsRefused` if they cannot."""
        last_error = ""
        while True:
            try:
                await self.ensure_work()
                await self.ensure_events()
                return
            except NatsRefused:
                raise
            except Unavailable as error:
                if str(error) != last_error:
                    logger.warning("waiting_for_jetstream", error=(last_error := str(error)))
                await asyncio.sleep(0.25)

    async def ensure_events(self) -> str:
        """Create the stream of events if it is missing. Return a tag that changes whenever it is recreated."""
        return await self._ensure_stream(
            StreamConfig(
                name=EVENTS,
                subjects=[f"{subjects.EVENTS}.>"],
                max_age=self.retention_seconds,
                max_bytes=self.retention_bytes,
                duplicate_window=min(30, self.retention_seconds),
            )
        )

    async def ensure_work(self) -> str:
        """Create the work queue if it is missing. A subject holds one message at most, so resending work is safe."""
        return await self._ensure_stream(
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

    async def _ensure_stream(self, wanted: StreamConfig) -> str:
        assert wanted.name
        self.connection.require()
        jetstream = self.connection.client.jsm(timeout=API_SECONDS)
        try:
            try:
                info = await jetstream.stream_info(wanted.name)
            except NotFoundError:
                new = replace(wanted, description=f"Made by Roundel ({token_hex(8)})", num_replicas=self.replicas)
                info = await _add(jetstream, new)
        except NATS_ERRORS as error:
            raise self._explained(wanted.name, error) from error
        return info.config.description or ""

    def _explained(self, name: str, error: Exception) -> Exception:
        if isinstance(error, APIError):
            refusal = f"JetStream refuses {name}: {error.description}."
            if _lacks_room(error):
                return NatsRefused(f"{refusal} {_MORE_DISK}")
            if error.err_code == _NO_CLUSTER:
                return NatsRefused(f"{refusal} Set ROUNDEL_NATS_REPLICAS to 1, or use a cluster.")
            if error.err_code == _NO_PEERS:  # More servers may yet start.
                remedy = f"ROUNDEL_NATS_REPLICAS is {self.replicas}: start as many servers with JetStream, or lower it."
                return Unavailable(f"{refusal} {remedy}", "bus_unavailable")
        return Unavailable(f"JetStream is not answering ({error}). Is it enabled?", "bus_unavailable")


async def _add(jetstream: JetStreamManager, stream: StreamConfig) -> StreamInfo:
    """Create a stream, on disk if JetStream has no memory for it. NATS's official chart gives it none by default."""
    try:
        return await jetstream.add_stream(stream)
    except APIError as error:
        if stream.storage != StorageType.MEMORY or not _lacks_room(error):
            raise
    made = await jetstream.add_stream(replace(stream, storage=StorageType.FILE))
    logger.info("stream_made_on_disk", stream=stream.name, cause="JetStream's max_memory_store has no room for it")
    return made


def _lacks_room(error: APIError) -> bool:
    in_a_cluster = error.err_code == _NO_PEERS and "insufficient" in (error.description or "")
    return in_a_cluster or error.err_code in (_NO_MEMORY, _NO_DISK)
