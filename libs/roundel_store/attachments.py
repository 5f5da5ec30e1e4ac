"""The bytes of attachments, by workspace and SHA-256. Each lasts as long as a stream that is not erased holds it."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256

from roundel_contracts.records import Record
from roundel_store.database import Database
from roundel_store.encryption import MARK, OVERHEAD, decrypt, encrypt
from roundel_store.statements import statements
from roundel_values.attachments import SCHEME, AttachmentRef, attachments_in, digests_in
from roundel_values.digits import decode
from roundel_values.pieces import HUGE_BYTES
from roundel_values.redaction import PREFIX, ids_in

SQL = statements(__file__, "attachments.sql")

_SCHEME = SCHEME.encode()
_OVERLAP_BYTES = 4096
"""More than the length of any reference."""
_ERASABLE = ("run_", "rev_", "plan_")
_FIELDS_WITH_UPLOADS = {
    "run.started": "input",
    "message.received": "content",
    "review.decided": "value",
    "tool.completed": "result",
}
_FIELDS_WITH_UPLOADS["signal.received"] = "data"


async def put(database: Database, workspace: str, holder: str, contents: Mapping[str, bytes]) -> None:
    digests = sorted(contents)
    await database.rows(SQL["put"], holder, workspace, digests, [encrypt(contents[each]) for each in digests])


async def hold(database: Database, workspace: str, holder: str, digests: Collection[str]) -> set[str]:
    """Keep these attachments for `holder`. Return the hashes of those that the workspace has."""
    return {row[0] for row in await database.rows(SQL["hold"], holder, workspace, list(digests))}


async def keep(database: Database, holder: str) -> None:
    """Make the holds of a holder that is not a stream last until they are released."""
    await database.rows(SQL["keep"], holder)


def named_in(records: Sequence[Record]) -> set[str]:
    """The attachments and redacted values that these events must hold. A stream that is never erased holds none."""
    found = set()
    for record in records:
        payload = record.payload or b""
        for start in range(0, len(payload), HUGE_BYTES):  # One search of a huge payload would hold the GIL too long.
            if _SCHEME in (part := payload[start : start + HUGE_BYTES + _OVERLAP_BYTES]) or PREFIX in part:
                found |= held_for(part)
    return found if found and records[0].stream.startswith(_ERASABLE) else set()


def held_for(encoded: bytes) -> set[str]:
    """The digests of the attachments, and the ids of the redacted values, that some JSON names."""
    return digests_in(encoded) | ids_in(encoded)


def given_in(records: Sequence[Record]) -> set[str]:
    """The digests of the files that people and tools gave a run. A reference that a model wrote may be miscopied."""
    given = []
    for record in records:
        if record.type in _FIELDS_WITH_UPLOADS and record.payload and _SCHEME in record.payload:
            with suppress(ValueError, AttributeError):  # The hash chain reports an event that is damaged.
                given.append(decode(record.payload).get(_FIELDS_WITH_UPLOADS[record.type]))
    return {found.sha256 for each in attachments_in(given) if (found := AttachmentRef.from_url(each["url"]))}


async def release(database: Database, holders: Sequence[str]) -> None:
    """Drop these holders' holds, and delete what nothing else holds. A stream that is not erased keeps its holds."""
    await database.rows(SQL["release"], list(holders))


async def release_abandoned(database: Database) -> None:
    """Drop the holds that a process took for a commit and then died before making it."""
    while holders := [row[0] for row in await database.rows(SQL["unchecked"])]:
        await release(database, holders)
        await database.rows(SQL["checked"], holders)


async def get(database: Database, workspace: str, digests: Collection[str]) -> dict[str, bytes]:
    """The attachments by hash, without those that are missing or no longer match their hash."""
    return {digest: content for digest, content in await _read(database, workspace, digests) if content is not None}


async def sizes(database: Database, workspace: str, digests: Collection[str]) -> dict[str, int]:
    return {row[0]: row[1] for row in await database.rows(SQL["sizes"], workspace, list(digests), MARK, OVERHEAD)}


async def held_by(database: Database, workspace: str, holder: str) -> set[str]:
    return {row[0] for row in await database.rows(SQL["held_by"], holder, workspace)}


async def damaged(database: Database, workspace: str, digests: Collection[str]) -> set[str]:
    return {each for each in digests for _, content in await _read(database, workspace, [each]) if content is None}


async def _read(database: Database, workspace: str, digests: Collection[str]) -> list[tuple[str, bytes | None]]:
    """Each attachment's hash and bytes, with None for bytes that no longer match the hash."""

    def checked(digest: str, stored: bytes) -> tuple[str, bytes | None]:
        content = decrypt(stored)
        return digest, content if sha256(content).hexdigest() == digest else None

    rows = await database.rows(SQL["get"], workspace, list(digests))
    return await asyncio.to_thread(lambda: [checked(*row) for row in rows]) if rows else []
