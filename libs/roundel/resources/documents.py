"""`client.documents`."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import TYPE_CHECKING, Unpack

from roundel.resources import document_calls as calls
from roundel_contracts.base import Json
from roundel_contracts.documents import (
    DEFAULT_COLLECTION,
    Collection,
    Document,
    Hits,
    Ingested,
    NewDocument,
    WholeDocument,
)

if TYPE_CHECKING:
    from roundel.async_client import AsyncClient


class AsyncDocuments:
    def __init__(self, client: "AsyncClient") -> None:
        self._client = client

    async def add(
        self, documents: Iterable[NewDocument | Mapping[str, Json]], collection: str = DEFAULT_COLLECTION
    ) -> Ingested:
        """Each has `text`, and may have `id`, `title` and `metadata`. See the answer's `failed`."""
        return await self._client.send(calls.add(documents, collection))

    async def upload(
        self, files: calls.Files, collection: str = DEFAULT_COLLECTION, *, metadata: Mapping[str, Json] | None = None
    ) -> Ingested:
        """Paths, or contents by name. Each file's name is its id. See the answer's `failed`."""
        return await self._client.send(await to_thread(calls.upload, files, collection, metadata))

    async def search(self, query: str, **options: Unpack[calls.SearchOptions]) -> Hits:
        """By default in all collections, by keyword and vector."""
        return await self._client.send(calls.search(query, options))

    def list(self, collection: str = DEFAULT_COLLECTION) -> AsyncIterator[Document]:
        """By id."""
        return self._client.pages(calls.list_documents(collection))

    async def get(self, id: str, collection: str = DEFAULT_COLLECTION) -> WholeDocument:
        return await self._client.send(calls.get_document(id, collection))

    async def delete(self, id: str, collection: str = DEFAULT_COLLECTION) -> None:
        await self._client.send(calls.delete_document(id, collection))

    def collections(self) -> AsyncIterator[Collection]:
        return self._client.pages(calls.list_collections())

    async def delete_collection(self, name: str) -> None:
        """With all its documents."""
        await self._client.send(calls.delete_collection(name))
