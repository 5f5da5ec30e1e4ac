"""The values behind redaction placeholders. They are stored as attachments, and so are held and erased alike."""

from collections.abc import Sequence
from hashlib import blake2b
from secrets import token_hex

from roundel_store.attachments import SQL
from roundel_store.database import Database
from roundel_store.encryption import decrypt, encrypt, hash_key


async def put(database: Database, workspace: str, holder: str, values: Sequence[str]) -> dict[str, str]:
    """The id of each value: the one that the workspace has for it already, or a new one."""
    contents = [value.encode() for value in values]
    lookups = [blake2b(content, digest_size=20, key=hash_key()).digest() for content in contents]
    new = [token_hex(8) for _ in values], lookups, [*map(encrypt, contents)]
    ids = dict(map(tuple, await database.rows(SQL["put_values"], holder, workspace, *new)))
    return {value: ids[lookup] for value, lookup in zip(values, lookups, strict=True)}


async def get(database: Database, workspace: str, ids: Sequence[str]) -> dict[str, str]:
    rows = await database.rows(SQL["get_values"], workspace, ids)
    return {id: value.decode() for id, content in rows if (value := decrypt(content))}
