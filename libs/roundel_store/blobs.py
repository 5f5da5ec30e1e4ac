"""Large payloads. They are committed before their events, outside the log's lock, as lists of shared pieces."""

import asyncio
from collections.abc import Iterator
from hashlib import blake2b
from itertools import count

from roundel_contracts.records import Record
from roundel_store.database import Database
from roundel_store.encryption import decrypt_pieces, encrypt, hash_key
from roundel_store.statements import SQL
from roundel_values.pieces import HUGE_BYTES, pieces_of

_PIECES_A_STATEMENT = 500
"""The driver copies a statement's bytes several times on the event loop, so larger contents take several."""
_NAMES_A_STATEMENT = 20_000


async def named_pieces(workspace: str, content: bytes) -> tuple[list[bytes], dict[bytes, bytes]]:
    """The names of the pieces of `content` in order, and each piece by its name."""

    def cut() -> tuple[list[bytes], dict[bytes, bytes]]:
        pieces, key = pieces_of(content), blake2b(workspace.encode(), key=hash_key()).digest()
        names = [blake2b(piece, digest_size=20, key=key).digest() for piece in pieces]
        return names, dict(zip(names, pieces, strict=True))

    return await asyncio.to_thread(cut) if len(content) > HUGE_BYTES else cut()


def in_batches(pieces: dict[bytes, bytes]) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Yield the names and the encrypted contents of as many pieces as one statement takes, until all are given."""
    names = list(pieces)
    for start in range(0, len(names), _PIECES_A_STATEMENT):
        yield (batch := names[start : start + _PIECES_A_STATEMENT]), [encrypt(pieces[name]) for name in batch]


async def read_in_parts(database: Database, statement: str, key: bytes | str) -> bytes | None:
    """Read and decrypt a list of pieces, a statement's worth at a time. Return None if it is deleted by then."""
    parts = []
    for first in count(1, _PIECES_A_STATEMENT):
        if (row := await database.row(statement, key, first, first + _PIECES_A_STATEMENT - 1)) is None:
            return None
        parts.append(decrypt_pieces(row[0] or b""))
        if not row[1]:
            break
    return await asyncio.to_thread(b"".join, parts) if parts[1:] else parts[0]


class BlobWriter:
    """Stores the large payloads of one append or import, in few statements. Call `flush` after the last."""

    def __init__(self, database: Database, stream: str, *, is_import: bool = False) -> None:
        """An import may be tried again with the same digests, so it stores each blob whole or not at all."""
        self._is_import = is_import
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
            batches = in_batches(self._pieces)
            first = (list(self._pieces), [*map(encrypt, self._pieces.values())]) if self._is_import else next(batches)
            await self._database.rows(SQL["put_blobs"], self._stream, *lists, *first)
            for batch in () if self._is_import else batches:  # They are the last blob's, which filled the statement.
                await self._database.rows(SQL["put_more_pieces"], self.digests[-1], *batch)
            self._lists, self._names, self._pieces = [], [], {}
