"""Handles the ingestion and deletion of documents.

Vectors are written first, under numbers that no chunk has yet, so a search skips them. One Postgres commit then swaps
the old document for the new, and the old vectors are deleted afterwards. So no vector store needs transactions.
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

_CONCURRENCY, _MAX_REQUESTS = 3, 32
_VECTOR_BATCH_SIZE = 128
_DUPLICATE_ID = "A later document of this request has the same id, and was taken in its place."


class IngestionHandlers:
    def __init__(
        self, runtime: Runtime, backends: Backends, catalogue: CollectionCatalogue, cleanup: CollectionCleanup
    ) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._backends = backends
        self._catalogue = catalogue
        self._cleanup = cleanup
        self._writer = CollectionWriter(runtime.database)
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._requests = 0

    async def ingest(self, command: Ingest) -> Ingested:
        scrubber = self._runtime.scrubber()
        given: list[NewDocument | Upload] = [*command.documents, *command.files]
        CHUNK_CHARS.set(self._runtime.configuration.memory.chunk_chars)
        async with self._slot():
            parsed = await asyncio.to_thread(lambda: [draft(each, scrubber) for each in given])
            latest = {each.id: each for each in parsed if isinstance(each, DocumentDraft)}
            no_vectors = await self._backends.why_no_vectors()
            done = await self._ingest_drafts(command, list(latest.values()), embed=not no_vectors) if latest else {}

        def outcome(each: DocumentDraft | Outcome) -> Outcome:
            if isinstance(each, Outcome):
                return each
            return (
                done[each.id] if latest[each.id] is each else Outcome(id=each.id, status="failed", error=_DUPLICATE_ID)
            )

        note = f"They can be found by keyword only. {no_vectors}" if no_vectors and latest else ""
        outcomes = tuple(map(outcome, parsed))
        for each in outcomes:
            DOCUMENTS.labels(each.status).inc()
        return Ingested(collection=command.collection, documents=outcomes, note=note)

    async def delete_document(self, command: DeleteDocument) -> Done:
        collection = await self._catalogue.get(command.caller.workspace, command.collection)
        await self._writer.delete(collection, command.id, command.caller)
        await self._cleanup.after_change(collection)
        return Done()

    async def delete_collection(self, command: DeleteCollection) -> Done:
        collection = await self._catalogue.get(command.caller.workspace, command.name)
        await self._cleanup.after_change(await self._writer.drop(collection, command.caller))
        return Done()

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        if self._requests >= _MAX_REQUESTS:
            raise Refused(429, "overloaded", "Too many documents are being taken in at once. Try again shortly.")
        self._requests += 1
        try:
            async with self._slots:
                yield
        finally:
            self._requests -= 1

    async def _ingest_drafts(
        self, command: Ingest, drafts: Sequence[DocumentDraft], *, embed: bool
    ) -> dict[str, Outcome]:
        language = self._backends.config.language
        collection = await self._catalogue.get_or_create(command.caller.workspace, command.collection, language)
        collection.require_backends(self._backends)
        rows = await self._database.rows(SQL["digests"], collection.id, [each.id for each in drafts])
        known = {row["id"]: row["digest"] for row in rows if row["embedded"] or not embed}
        statuses: dict[str, Status] = {}
        for group in in_groups(each for each in drafts if known.get(each.id) != each.digest):
            replaced = await self._put(collection, group, command.caller, embed)
            statuses |= {each.id: "replaced" if each.id in replaced else "created" for each in group}
        return {
            each.id: Outcome(
                id=each.id, status=statuses.get(each.id, "unchanged"), chunks=len(each.chunks), note=each.note
            )
            for each in drafts
        }

    async def _put(
        self, collection: CollectionRow, drafts: Sequence[DocumentDraft], caller: Caller, embed: bool
    ) -> set[str]:
        first = await self._database.value(SQL["take_numbers"], collection.id, sum(len(each.chunks) for each in drafts))
        if first is None:
            raise collection_deleted(collection)
        batch = await asyncio.to_thread(DocumentBatch, drafts, first, collection.language)
        for start in range(0, len(batch.chunks) if embed else 0, _VECTOR_BATCH_SIZE):
            collection = await self._embed(collection, batch, slice(start, start + _VECTOR_BATCH_SIZE))
        replaced = await self._writer.put(collection, batch, caller, embedded=embed)
        await self._cleanup.after_change(collection)
        return replaced

    async def _embed(self, collection: CollectionRow, batch: DocumentBatch, part: slice) -> CollectionRow:
        """Embed and store part of a batch. Return the collection again, since its first vectors fix its embedder."""
        backends, store = self._backends, await self._backends.store()
        embedder, vectors = backends.embedder, await backends.embed(batch.texts[part])
        dimensions, provider = len(vectors[0]), backends.config.store.provider
        if (
            row := await self._database.row(SQL["adopt_embedder"], collection.id, embedder, dimensions, provider)
        ) is None:
            raise collection_deleted(collection)
        collection = CollectionRow(**row)
        collection.require_backends(backends, dimensions)
        await self._database.rows(
            SQL["renew_vectors" if part.start else "expect_vectors"], collection.id, batch.numbers
        )
        chunks = zip(batch.chunks[part], vectors, strict=True)
        with backends.translate_errors():
            if not part.start:
                await store.create(collection.space)
            await store.upsert(
                collection.space, [Point(it.number, it.document.number, vector) for it, vector in chunks]
            )
        return collection
