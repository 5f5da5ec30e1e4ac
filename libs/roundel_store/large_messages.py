"""Stores messages that are too large for NATS, for an hour, in the table `parcels`."""

import asyncio
import re
from hashlib import sha256

from roundel_contracts.problems import Unavailable
from roundel_store.blobs import in_batches, named_pieces, read_in_parts
from roundel_store.database import Database
from roundel_store.statements import SQL
from roundel_values.pieces import HUGE_BYTES

_ERASABLE = re.compile(rb"(?:run|rev|plan)_[0-9a-f]{22,24}")
_LONGEST_ID = 29
_PUT_AT_ONCE = 2
"""The most messages stored concurrently. Each takes three times its size in memory meanwhile."""


class LargeMessages:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._slots = asyncio.Semaphore(_PUT_AT_ONCE)

    async def put(self, content: bytes) -> str:
        async with self._slots:
            names, pieces = await named_pieces("", content)
            streams = await asyncio.to_thread(_streams_named_in, content)
            key = f"{sha256(b''.join(names)).hexdigest()}-{len(content)}"
            for batch in in_batches(pieces):
                await self._database.rows(SQL["put_parcel"], key, names, *batch, streams)
        return key

    async def get(self, key: str) -> bytes:
        """Return a message. Its key has its size, since one that was erased and is being stored again lacks pieces."""
        content = await read_in_parts(self._database, SQL["read_parcel_part"], key)
        if content is None or key.partition("-")[2] not in ("", str(len(content))):
            raise Unavailable("A large message expired on its way. Send it again.", "parcel_expired")
        return content

    async def drop_old(self) -> None:
        await self._database.rows(SQL["drop_old_parcels"])


def _streams_named_in(content: bytes) -> list[str]:
    """Find the ids of erasable streams. One search of the whole content would hold the GIL for too long."""
    return list(
        {
            found[0].decode()
            for start in range(0, len(content), HUGE_BYTES)
            for found in _ERASABLE.finditer(content, start, start + HUGE_BYTES + _LONGEST_ID)
            if found.start() < start + HUGE_BYTES
        }
    )
