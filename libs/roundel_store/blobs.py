"""Large payloads. They are committed before their events, outside the log's lock, as lists of shared pieces."""

import asyncio
from hashlib import blake2b

from roundel_contracts.records import Record
from roundel_store.database import Database
from roundel_store.encryption import encrypt, hash_key
from roundel_store.statements import SQL
from roundel_values.pieces import HUGE_BYTES, pieces_of

_PIECES_A_STATEMENT = 1000
_NAMES_A_STATEMENT = 20_000


async def named_pieces(workspace: str, content: bytes) -> tuple[list[bytes], dict[bytes, bytes]]:
    """The names of the pieces of `content` in order, and each piece by its name."""

    def cut() -> tuple[list[bytes], dict[bytes, bytes]]:
        pieces, key = pieces_of(content), blake2b(workspace.encode(), key=hash_key()).digest()
        names = [blake2b(piece, digest_size=20, key=key).digest() for piece in pieces]
        return names, dict(zip(names, pieces, strict=True))

    return await asyncio.to_thread(cut) if len(content) > HUGE_BYTES else cut()


class BlobWriter:
    """Stores the large payloads of one append or import, in few statements. Call `flush` after the last."""

    def __init__(self, database: Database, stream: str) -> None:
        self.digests: list[bytes] = []
        """The digests of all the payloads that were added."""
        self._database = database
        self._stream = stream
        self._lists: list[tuple[bytes, int, int]] = []
        """Each blob that is not stored yet, with its first and last place in `_names`."""
        self._names: list[bytes] = []
        self._pieces: dict[bytes, bytes] = {}

    async def add(self, record: Record) -> None:
        assert record.payload
        names, pieces = await named_pieces(record.workspace, record.payload)
        self.digests.append(record.digest)
        self._lists.append((record.digest, len(self._names) + 1, len(self._names) + len(names)))
        self._names += names
        self._pieces |= pieces
        if len(self._pieces) > _PIECES_A_STATEMENT or len(self._names) > _NAMES_A_STATEMENT:
            await self.flush()

    async def flush(self) -> None:
        if self._lists:
            lists = (*zip(*self._lists, strict=True), self._names)
            pieces = list(self._pieces), [*map(encrypt, self._pieces.values())]
            await self._database.rows(SQL["put_blobs"], self._stream, *lists, *pieces)
            self._lists, self._names, self._pieces = [], [], {}
