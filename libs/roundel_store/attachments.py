"""The bytes of attachments, by workspace and SHA-256. Each lasts as long as a stream that is not erased holds it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from roundel_contracts.attachments import SCHEME, Reference, attachments_in, digests_in
from roundel_contracts.digits import decode
from roundel_contracts.ids import REVIEW_ID, RUN_ID
from roundel_contracts.records import Record
from roundel_store.database import Database
from roundel_store.statements import statements

SQL = statements(__file__, "attachments.sql")

_SCHEME = SCHEME.encode()
_GIVING = {"run.started": "input", "message.received": "content", "review.decided": "value", "tool.completed": "result"}
_GIVING["signal.received"] = "data"


async def put(database: Database, workspace: str, holder: str, contents: Mapping[str, bytes]) -> None:
    digests = sorted(contents)
    await database.rows(SQL["put"], holder, workspace, digests, [contents[each] for each in digests])


async def hold(database: Database, workspace: str, holder: str, digests: Collection[str]) -> set[str]:
    """Gives those that the workspace has."""
    return {row[0] for row in await database.rows(SQL["hold"], holder, workspace, list(digests))}


async def keep(database: Database, holder: str) -> None:
    """The holds of something that is no stream then last until they are released."""
    await database.rows(SQL["keep"], holder)


def named_in(records: Sequence[Record]) -> set[str]:
    """The digests that a stream's events must hold. A stream that no erasure reaches holds none."""
    found = set()
    for record in records:
        if record.payload and _SCHEME in record.payload:
            found |= digests_in(record.payload)
    return found if found and any(it.fullmatch(records[0].stream) for it in (RUN_ID, REVIEW_ID)) else set()


def given_in(records: Sequence[Record]) -> set[str]:
    """The digests of the files that people and tools gave a run. A reference that a model wrote may be miscopied."""
    given = []
    for record in records:
        if record.type in _GIVING and record.payload and _SCHEME in record.payload:
            with suppress(ValueError, AttributeError):  # The hash chain reports an event that is damaged.
                given.append(decode(record.payload).get(_GIVING[record.type]))
    return {found.sha256 for each in attachments_in(given) if (found := Reference.from_url(each["url"]))}


async def release(database: Database, holders: Sequence[str]) -> None:
    """A stream that exists and is not erased keeps its holds."""
    await database.rows(SQL["release"], list(holders))


async def release_abandoned(database: Database) -> None:
    """Drop the holds that a process took for a commit which it did not live to make."""
    while holders := [row[0] for row in await database.rows(SQL["unchecked"])]:
        await release(database, holders)
        await database.rows(SQL["checked"], holders)


async def get(database: Database, workspace: str, digests: Collection[str]) -> dict[str, bytes]:
    """Without those that are missing, or no longer match their digest."""
    return {row[0]: row[1] for row in await database.rows(SQL["get"], workspace, list(digests))}


async def sizes(database: Database, workspace: str, digests: Collection[str]) -> dict[str, int]:
    return {row[0]: row[1] for row in await database.rows(SQL["sizes"], workspace, list(digests))}


async def held_by(database: Database, workspace: str, holder: str) -> set[str]:
    return {row[0] for row in await database.rows(SQL["held_by"], holder, workspace)}


async def damaged(database: Database, workspace: str, digests: Collection[str]) -> set[str]:
    return {row[0] for row in await database.rows(SQL["damaged"], workspace, list(digests))}
