"""Takes documents in and deletes them.

Vectors are written first, under numbers that no chunk has yet, and a search passes over those. One commit in Postgres
then swaps the old document for the new, and the old vectors go afterwards. So no store needs a transaction.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from roundel_contracts.access import Caller
from roundel_contracts.documents import Ingested, NewDocument, Outcome, Status
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Done
from roundel_contracts.requests.documents import DeleteCollection, DeleteDocument, Ingest, Upload
from roundel_memory.backends import Backends
from roundel_memory.documents.batches import DocumentBatch, in_groups
from roundel_memory.documents.catalogue import SQL, CollectionCatalogue, CollectionRow
from roundel_memory.documents.cleanup import CollectionCleanup
from roundel_memory.documents.drafts import DocumentDraft, draft
from roundel_memory.documents.writer import CollectionWriter, collection_deleted
from roundel_memory.metrics import DOCUMENTS
from roundel_memory.parsers import CHUNK_CHARS
from roundel_memory.stores.contract import Point
from roundel_service.runtime import Runtime

_AT_ONCE, _MOST_IN_HAND = 3, 32
_VECTORS_AT_ONCE = 128
_TWICE = "A later document of this request has the same id, and was taken in its place."


class IngestionHandlers:
    def __init__(
        self, runtime: Runtime, equipment: Backends, catalogue: CollectionCatalogue, tidier: CollectionCleanup
    ) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._equipment = equipment
        self._catalogue = catalogue
        self._tidier = tidier
        self._writer = CollectionWriter(runtime.database)
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._in_hand = 0

    async def ingest(self, command: Ingest) -> Ingested:
        scrubber = self._runtime.scrubber()
        given: list[NewDocument | Upload] = [*command.documents, *command.files]
        CHUNK_CHARS.set(self._runtime.configuration.memory.chunk_chars)
        async with self._turn():
            read = await asyncio.to_thread(lambda: [draft(each, scrubber) for each in given])
            latest = {each.id: each for each in read if isinstance(each, DocumentDraft)}
            lack = await self._equipment.why_no_vectors()
            done = await self._take(command, list(latest.values()), embed=not lack) if latest else {}

        def outcome(each: DocumentDraft | Outcome) -> Outcome:
            if isinstance(each, Outcome):
                return each
            return done[each.id] if latest[each.id] is each else Outcome(id=each.id, status="failed", error=_TWICE)

        note = f"They can be found by keyword only. {lack}" if lack and latest else ""
        outcomes = tuple(map(outcome, read))
        for each in outcomes:
            DOCUMENTS.labels(each.status).inc()
        return Ingested(collection=command.collection, documents=outcomes, note=note)

    async def delete_document(self, command: DeleteDocument) -> Done:
        shelf = await self._catalogue.shelf(command.caller.workspace, command.collection)
        await self._writer.delete(shelf, command.id, command.caller)
        await self._tidier.after(shelf)
        return Done()

    async def delete_collection(self, command: DeleteCollection) -> Done:
        shelf = await self._catalogue.shelf(command.caller.workspace, command.name)
        await self._tidier.after(await self._writer.drop(shelf, command.caller))
        return Done()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        if self._in_hand >= _MOST_IN_HAND:
            raise Refused(429, "overloaded", "Too many documents are being taken in at once. Try again shortly.")
        self._in_hand += 1
        try:
            async with self._turns:
                yield
        finally:
            self._in_hand -= 1

    async def _take(self, command: Ingest, drafts: Sequence[DocumentDraft], *, embed: bool) -> dict[str, Outcome]:
        language = self._equipment.config.language
        shelf = await self._catalogue.made(command.caller.workspace, command.collection, language)
        shelf.require(self._equipment)
        rows = await self._database.rows(SQL["digests"], shelf.id, [each.id for each in drafts])
        known = {row["id"]: row["digest"] for row in rows if row["embedded"] or not embed}
        statuses: dict[str, Status] = {}
        for group in in_groups(each for each in drafts if known.get(each.id) != each.digest):
            replaced = await self._put(shelf, group, command.caller, embed)
            statuses |= {each.id: "replaced" if each.id in replaced else "created" for each in group}
        return {
            each.id: Outcome(
                id=each.id, status=statuses.get(each.id, "unchanged"), chunks=len(each.chunks), note=each.note
            )
            for each in drafts
        }

    async def _put(
        self, shelf: CollectionRow, drafts: Sequence[DocumentDraft], caller: Caller, embed: bool
    ) -> set[str]:
        first = await self._database.value(SQL["take_numbers"], shelf.id, sum(len(each.chunks) for each in drafts))
        if first is None:
            raise collection_deleted(shelf)
        batch = await asyncio.to_thread(DocumentBatch, drafts, first, shelf.language)
        for start in range(0, len(batch.chunks) if embed else 0, _VECTORS_AT_ONCE):
            shelf = await self._embed(shelf, batch, slice(start, start + _VECTORS_AT_ONCE))
        replaced = await self._writer.put(shelf, batch, caller, embedded=embed)
        await self._tidier.after(shelf)
        return replaced

    async def _embed(self, shelf: CollectionRow, batch: DocumentBatch, part: slice) -> CollectionRow:
        """Gives the collection with its embedder, which the first vectors settle."""
        equipment, store = self._equipment, await self._equipment.store()
        embedder, vectors = equipment.embedder, await equipment.embed(batch.texts[part])
        dimensions, provider = len(vectors[0]), equipment.config.store.provider
        if (row := await self._database.row(SQL["adopt_embedder"], shelf.id, embedder, dimensions, provider)) is None:
            raise collection_deleted(shelf)
        shelf = CollectionRow(**row)
        shelf.require(equipment, dimensions)
        await self._database.rows(SQL["renew_vectors" if part.start else "expect_vectors"], shelf.id, batch.numbers)
        chunks = zip(batch.chunks[part], vectors, strict=True)
        with equipment.refusing():
            if not part.start:
                await store.create(shelf.space)
            await store.upsert(shelf.space, [Point(it.number, it.document.number, vector) for it, vector in chunks])
        return shelf
