"""The list of keys that a database's rows may be encrypted with, and encrypting every row with the current one."""

import asyncio
import os
from collections.abc import Sequence

from roundel_store import encryption
from roundel_store.database import Database
from roundel_store.encryption import MARK, MissingKey, decrypt, encrypt
from roundel_store.statements import statements

SQL = statements(__file__, "encryption_keys.sql")

COLUMNS = (
    "events.payload",
    "events.salt",
    "blobs.content",
    "pieces.content",
    "attachments.content",
    "parcels.content",
    "hash_key.content",
)
"""The store's encrypted columns. Each service lists its own. A readable salt would let a guess be checked."""

ANNOUNCE_SECONDS = 1

_PAGES_AT_ONCE = 50
_BYTES_AT_ONCE = 8 * 1024 * 1024
_MAX_PASSES = 10


async def require(database: Database) -> None:
    """Raises `MissingKey` unless this process can read all that is stored. It changes nothing."""
    if await database.value(SQL["has_keys"]):
        for id in await needed(database):
            if id not in encryption.key_ids():
                raise MissingKey(id)


async def announce(database: Database) -> None:
    """Record the key that this process is about to write with. Any process that lacks that key then stops."""
    if not encryption.hash_key():
        await database.rows(SQL["add_hash_key"], encrypt(os.urandom(32)))
        encryption.use_hash_key(decrypt(await database.value(SQL["hash_key"])))
    for id in encryption.key_ids()[:1]:
        await database.rows(SQL["add_key"], id)


async def encrypt_all(database: Database, columns: Sequence[str]) -> dict[str, int]:
    """Encrypt these columns with the current key, and count the values. The other keys are then needed no more."""
    began, counts = await database.value(SQL["now"]), dict.fromkeys(columns, 0)
    for column in columns:
        for _ in range(_MAX_PASSES):  # A row that a service updates meanwhile may move to a page that was passed.
            counts[column] += (count := await _encrypt_column(database, *column.split(".")))
            if not count:
                break
        else:
            return counts
    for table in {column.partition(".")[0] for column, count in counts.items() if count}:
        await database.rows(f"ANALYZE roundel.{table}")  # The planner's statistics hold samples of the values.
    await asyncio.sleep(3 * ANNOUNCE_SECONDS)  # So that a process which still writes with another key has said so.
    await database.rows(SQL["retire"], encryption.key_ids()[0], began)
    return counts


async def needed(database: Database) -> list[bytes]:
    """The ids of the keys that some row may be encrypted with."""
    return [id for (id,) in await database.rows(SQL["keys"])]


async def _encrypt_column(database: Database, table: str, column: str) -> int:
    """Encrypt one column with the current key, a few pages at a time so that no row is locked for long."""
    digest = SQL["keep_digest"] if table == "events" else ""
    find, read, write = (SQL[it].format(table=table, column=column, digest=digest) for it in ("find", "read", "write"))
    count, current = 0, MARK + encryption.key_ids()[0]
    for page in range(0, await database.value(SQL["pages"], f"roundel.{table}"), _PAGES_AT_ONCE):
        found = await database.rows(find, (page, 0), (page + _PAGES_AT_ONCE, 0), current, _BYTES_AT_ONCE)
        for (places,) in found:
            rows = await database.rows(read, places)
            new = [encrypt(decrypt(row["content"])) for row in rows]
            await database.rows(write, [row["ctid"] for row in rows], [row["hash"] for row in rows], new)
            count += len(rows)
    return count
