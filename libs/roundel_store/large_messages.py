"""Stores messages that are too large for NATS, for an hour, in the table `parcels`."""

import asyncio
import re
from hashlib import sha256

from roundel_contracts.problems import Unavailable
from roundel_store.blobs import named_pieces
from roundel_store.database import Database
from roundel_store.encryption import decrypt_pieces, encrypt
from roundel_store.statements import SQL

_ERASABLE = re.compile(rb"(?:run|rev|plan)_[0-9a-f]{22,24}")
_PUT_AT_ONCE = 2
"""The most messages stored concurrently. Each takes three times its size in memory meanwhile."""


class LargeMessages:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._slots = asyncio.Semaphore(_PUT_AT_ONCE)

    async def put(self, content: bytes) -> str:
        async with self._slots:
            names, pieces = await named_pieces("", content)
            streams = list({id.decode() for id in _ERASABLE.findall(content)})
            key = sha256(b"".join(names)).hexdigest()
            await self._database.rows(
                SQL["put_parcel"], key, names, list(pieces), [*map(encrypt, pieces.values())], streams
            )
        return key

    async def get(self, key: str) -> bytes:
        content: bytes | None = await self._database.value(SQL["get_parcel"], key)
        if content is None:
            raise Unavailable("A large message expired on its way. Send it again.", "parcel_expired")
        return decrypt_pieces(content)

    async def drop_old(self) -> None:
        await self._database.rows(SQL["drop_old_parcels"])
