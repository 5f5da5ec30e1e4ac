"""The transactions that change a collection. Each commits text, postings, counts and events atomically."""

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


def collection_deleted(collection: CollectionRow) -> Refused:
    return Refused(409, "collection_deleted", f"The collection {collection.name!r} was deleted meanwhile.")


class CollectionWriter:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, collection: CollectionRow, batch: DocumentBatch, caller: Caller, *, embedded: bool) -> set[str]:
        """Commit a batch, and return the ids that it replaced. `embedded` means that its vectors are already stored."""
        async with self._locked(collection) as (connection, _):
            kept = await connection.fetch(SQL["keep_vectors"], collection.id, batch.numbers)
            if embedded and len(kept) < len(batch.documents):
                raise Unavailable(_TOO_SLOW)
            removed = await _remove(connection, collection, [each.id for each in batch.documents])
            await _add(connection, collection, batch, embedded)
            old = {row["id"]: row["digest"] for row in removed}
            events = [
                DocumentIngested(
                    collection=collection.name,
                    id=each.id,
                    digest=each.digest,
                    chunks=each.chunks,
                    replaces=old.get(each.id),
                )
                for each in batch.documents
            ]
            await _queue_events(connection, collection, caller, events)
        return set(old)

    async def delete(self, collection: CollectionRow, id: str, caller: Caller) -> None:
        async with self._locked(collection) as (connection, _):
            if removed := await _remove(connection, collection, [id]):
                event = DocumentDeleted(collection=collection.name, id=id, digest=removed[0]["digest"])
                await _queue_events(connection, collection, caller, [event])
        if not removed:
            raise not_found("document", id)

    async def drop(self, collection: CollectionRow, caller: Caller) -> CollectionRow:
        """Hide a collection and free its name. `CollectionCleanup` deletes its rows."""
        async with self._locked(collection) as (connection, row):
            await connection.execute(SQL["mark_dropped"], collection.id)
            event = CollectionDeleted(collection=collection.name, documents=row["documents"])
            await _queue_events(connection, collection, caller, [event])
        return CollectionRow(**{**row, "dropped": True})

    @asynccontextmanager
    async def _locked(self, collection: CollectionRow) -> AsyncIterator[tuple[Connection, Row]]:
        async with self._database.transaction() as connection:
            if (row := await connection.fetchrow(SQL["lock_collection"], collection.id)) is None:
                raise collection_deleted(collection)
            yield connection, row


async def _add(connection: Connection, collection: CollectionRow, batch: DocumentBatch, embedded: bool) -> None:
    rows = await connection.fetch(SQL["add_documents"], collection.id, embedded, *zip(*batch.documents, strict=True))
    serials = {row["id"]: row["serial"] for row in rows}
    for start in range(0, len(batch.chunks), BLOCK):
        chunks = [(it.number, serials[it.document.id], *it[2:]) for it in batch.chunks[start : start + BLOCK]]
        await connection.execute(SQL["add_chunks"], collection.id, *zip(*chunks, strict=True))
    for block, entries in batch.postings.items():
        await connection.execute(SQL["post"], collection.id, block, list(entries), list(entries.values()))
    length = sum(each.terms for each in batch.documents)
    await connection.execute(
        SQL["count_change"], collection.id, len(rows), 0 if embedded else len(rows), len(batch.chunks), length
    )


async def _remove(connection: Connection, collection: CollectionRow, ids: Sequence[str]) -> list[Row]:
    for row in await connection.fetch(SQL["blocks_of"], collection.id, ids):
        await connection.execute(SQL["unpost"], collection.id, row[0], ids)
    if removed := await connection.fetch(SQL["remove_documents"], collection.id, ids):
        counts = [(1, not row["embedded"], row["chunks"], row["terms"]) for row in removed]
        await connection.execute(
            SQL["count_change"], collection.id, *(-sum(each) for each in zip(*counts, strict=True))
        )
    return removed


async def _queue_events(
    connection: Connection, collection: CollectionRow, caller: Caller, events: Sequence[Payload]
) -> None:
    """Queue events, all of one type, for `CollectionCleanup` to append."""
    payloads = [event.to_bytes() for event in events]
    await connection.execute(
        SQL["record_changes"], collection.id, events[0].TYPE, caller.actor, caller.traceparent, payloads
    )
