"""Looks up and lists a workspace's collections and their documents."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_hex

from roundel_contracts.base import Instant, Json
from roundel_contracts.documents import Collection, Document, WholeDocument
from roundel_contracts.problems import Refused
from roundel_contracts.requests.documents import GetDocument, ListCollections, ListDocuments
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_memory.backends import Backends
from roundel_memory.stores.contract import Space
from roundel_store.database import Database, Row
from roundel_store.statements import statements

SQL = statements(__file__)

MAX_SEARCHED = 100


@dataclass(frozen=True)
class CollectionRow:
    """A row of `roundel.collections`."""

    id: int
    workspace: str
    name: str
    stream: str
    language: str
    embedder: str | None
    dimensions: int | None
    store: str | None
    documents: int
    unembedded: int
    chunks: int
    terms: int
    numbered: int
    changes: int
    dropped: bool
    created_at: Instant

    @property
    def space(self) -> Space:
        """The collection's place in the vector store.

        It is named by the stream, since a collection's name can be reused.
        """
        assert self.dimensions
        return Space(self.workspace, self.stream, self.dimensions)

    def require_backends(self, backends: Backends, dimensions: int | None = None) -> None:
        """Refuse if the configured embedder or store is not the one that has this collection's vectors."""
        store = backends.config.store.provider
        if self.embedder is None:
            return
        if self.embedder != backends.embedder:
            code, fact = "embedder", f"was embedded by {self.embedder}, and now it is {backends.embedder or 'none'}"
        elif dimensions not in (None, self.dimensions):
            code, fact = "embedder", f"has vectors of {self.dimensions} dimensions, and now they have {dimensions}"
        elif self.store != store:
            code, fact = "store", f"has its vectors in {self.store}, and now the store is {store}"
        else:
            return
        remedy = f"Set `memory.{code}` back, or ingest into a new collection. Keyword search works as it is."
        raise Refused(409, f"{code}_mismatch", f"The collection {self.name!r} {fact}. {remedy}")


class CollectionCatalogue:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, workspace: str, names: Sequence[str]) -> list[CollectionRow]:
        """Return the named collections, or all if `names` is empty."""
        found = await self._page(workspace, names, "", MAX_SEARCHED + 1)
        if len(found) > MAX_SEARCHED:
            detail = f"There are more than {MAX_SEARCHED} collections. Name those to search."
            raise Refused(422, "too_many_collections", detail)
        if missing := set(names) - {collection.name for collection in found}:
            raise not_found("collection", min(missing), [collection.name for collection in await self._page(workspace)])
        return found

    async def get(self, workspace: str, name: str) -> CollectionRow:
        return (await self.find(workspace, [name]))[0]

    async def get_or_create(self, workspace: str, name: str, language: str) -> CollectionRow:
        if found := await self._page(workspace, [name]):
            return found[0]
        await self._database.rows(SQL["create_collection"], workspace, name, f"documents_{token_hex(12)}", language)
        return await self.get(workspace, name)

    async def list_collections(self, query: ListCollections) -> Page[Collection]:
        found = await self._page(query.workspace, (), query.after, query.limit + 1)
        items = tuple(Collection(**vars(collection)) for collection in found[: query.limit])
        return Page[Collection](items=items, next=items[-1].name if len(found) > query.limit else None)

    async def list_documents(self, query: ListDocuments) -> Page[Document]:
        collection = await self.get(query.workspace, query.collection)
        rows = await self._database.rows(SQL["list_documents"], collection.id, query.after, query.limit + 1)
        items = tuple(Document(**_described(collection, row)) for row in rows[: query.limit])
        return Page[Document](items=items, next=items[-1].id if len(rows) > query.limit else None)

    async def get_document(self, query: GetDocument) -> WholeDocument:
        collection = await self.get(query.workspace, query.collection)
        if (row := await self._database.row(SQL["get_document"], collection.id, query.id)) is None:
            raise not_found("document", query.id)
        passages = ({"place": place, "text": text} for place, text in row["passages"])
        return await asyncio.to_thread(
            WholeDocument.model_validate, _described(collection, row) | {"passages": passages}
        )

    async def _page(
        self, workspace: str, names: Sequence[str] = (), after: str = "", limit: int = 1000
    ) -> list[CollectionRow]:
        return [
            CollectionRow(**row)
            for row in await self._database.rows(SQL["collections"], workspace, names, after, limit)
        ]


def _described(collection: CollectionRow, row: Row) -> dict[str, Json]:
    return {**row, "collection": collection.name, "metadata": json.loads(row["metadata"])}
