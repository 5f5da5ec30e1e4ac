"""The transactions that change a collection. Each holds text, postings, counts and events, so a crash parts none."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from roundel_contracts.access import Caller
from roundel_contracts.events import Payload
from roundel_contracts.events.documents import CollectionDeleted, DocumentDeleted, DocumentIngested
from roundel_contracts.problems import Refused, Unavailable
from roundel_core.error_messages import not_found
from roundel_memory.documents.batches import BLOCK, DocumentBatch
from roundel_memory.documents.catalogue import SQL, CollectionRow
from roundel_store.database import Connection, Database, Row

_TOO_SLOW = "Embedding stalled for so long that its vectors were given up. Send the documents again."


def collection_deleted(shelf: CollectionRow) -> Refused:
    return Refused(409, "collection_deleted", f"The collection {shelf.name!r} was deleted meanwhile.")


class CollectionWriter:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, shelf: CollectionRow, batch: DocumentBatch, caller: Caller, *, embedded: bool) -> set[str]:
        """Gives the ids that were replaced. If it is `embedded`, its vectors are in the store already."""
        async with self._holding(shelf) as (connection, _):
            kept = await connection.fetch(SQL["keep_vectors"], shelf.id, batch.numbers)
            if embedded and len(kept) < len(batch.documents):
                raise Unavailable(_TOO_SLOW)
            removed = await _remove(connection, shelf, [each.id for each in batch.documents])
            await _add(connection, shelf, batch, embedded)
            old = {row["id"]: row["digest"] for row in removed}
            events = [
                DocumentIngested(
                    collection=shelf.name, id=each.id, digest=each.digest, chunks=each.chunks, replaces=old.get(each.id)
                )
                for each in batch.documents
            ]
            await _record(connection, shelf, caller, events)
        return set(old)

    async def delete(self, shelf: CollectionRow, id: str, caller: Caller) -> None:
        async with self._holding(shelf) as (connection, _):
            if removed := await _remove(connection, shelf, [id]):
                event = DocumentDeleted(collection=shelf.name, id=id, digest=removed[0]["digest"])
                await _record(connection, shelf, caller, [event])
        if not removed:
            raise not_found("document", id)

    async def drop(self, shelf: CollectionRow, caller: Caller) -> CollectionRow:
        """Hides it and frees its name. Tidying removes its rows."""
        async with self._holding(shelf) as (connection, row):
            await connection.execute(SQL["mark_dropped"], shelf.id)
            event = CollectionDeleted(collection=shelf.name, documents=row["documents"])
            await _record(connection, shelf, caller, [event])
        return CollectionRow(**{**row, "dropped": True})

    @asynccontextmanager
    async def _holding(self, shelf: CollectionRow) -> AsyncIterator[tuple[Connection, Row]]:
        async with self._database.transaction() as connection:
            if (row := await connection.fetchrow(SQL["lock_collection"], shelf.id)) is None:
                raise collection_deleted(shelf)
            yield connection, row


async def _add(connection: Connection, shelf: CollectionRow, batch: DocumentBatch, embedded: bool) -> None:
    rows = await connection.fetch(SQL["add_documents"], shelf.id, embedded, *zip(*batch.documents, strict=True))
    serials = {row["id"]: row["serial"] for row in rows}
    for start in range(0, len(batch.chunks), BLOCK):
        chunks = [(it.number, serials[it.document.id], *it[2:]) for it in batch.chunks[start : start + BLOCK]]
        await connection.execute(SQL["add_chunks"], shelf.id, *zip(*chunks, strict=True))
    for block, entries in batch.postings.items():
        await connection.execute(SQL["post"], shelf.id, block, list(entries), list(entries.values()))
    length = sum(each.terms for each in batch.documents)
    await connection.execute(
        SQL["count_change"], shelf.id, len(rows), 0 if embedded else len(rows), len(batch.chunks), length
    )


async def _remove(connection: Connection, shelf: CollectionRow, ids: Sequence[str]) -> list[Row]:
    for row in await connection.fetch(SQL["blocks_of"], shelf.id, ids):
        await connection.execute(SQL["unpost"], shelf.id, row[0], ids)
    if removed := await connection.fetch(SQL["remove_documents"], shelf.id, ids):
        counts = [(1, not row["embedded"], row["chunks"], row["terms"]) for row in removed]
        await connection.execute(SQL["count_change"], shelf.id, *(-sum(each) for each in zip(*counts, strict=True)))
    return removed


async def _record(connection: Connection, shelf: CollectionRow, caller: Caller, events: Sequence[Payload]) -> None:
    """All of one type."""
    payloads = [event.to_bytes() for event in events]
    await connection.execute(
        SQL["record_changes"], shelf.id, events[0].TYPE, caller.actor, caller.traceparent, payloads
    )
