"""Holds messages that are too large for NATS, for an hour."""

from hashlib import sha256

from roundel_contracts.problems import Unavailable
from roundel_store.database import Database
from roundel_store.statements import SQL


class Parcels:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, content: bytes) -> str:
        key = sha256(content).hexdigest()
        await self._database.rows(SQL["put_parcel"], key, content)
        return key

    async def get(self, key: str) -> bytes:
        content: bytes | None = await self._database.value(SQL["get_parcel"], key)
        if content is None:
            raise Unavailable("A large message expired on its way. Send it again.", "parcel_expired")
        return content

    async def drop_old(self) -> None:
        await self._database.rows(SQL["drop_old_parcels"])
