# Generated from libs/roundel/resources/documents.py by `make format`. Do not edit.
"""`client.documents`."""

from collections.abc import Iterable, Iterator, Mapping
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
    from roundel.client import Client


class Documents:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def add(
        self, documents: Iterable[NewDocument | Mapping[str, Json]], collection: str = DEFAULT_COLLECTION
    ) -> Ingested:
        """Each has `text`, and may have `id`, `title` and `metadata`. See the answer's `failed`."""
        return self._client.send(calls.add(documents, collection))

    def upload(
        self, files: calls.Files, collection: str = DEFAULT_COLLECTION, *, metadata: Mapping[str, Json] | None = None
    ) -> Ingested:
        """Paths, or contents by name. Each file's name is its id. See the answer's `failed`."""
        return self._client.send(calls.upload(files, collection, metadata))

    def search(self, query: str, **options: Unpack[calls.SearchOptions]) -> Hits:
        """By default in all collections, by keyword and vector."""
        return self._client.send(calls.search(query, options))

    def list(self, collection: str = DEFAULT_COLLECTION) -> Iterator[Document]:
        """By id."""
        return self._client.pages(calls.list_documents(collection))

    def get(self, id: str, collection: str = DEFAULT_COLLECTION) -> WholeDocument:
        return self._client.send(calls.get_document(id, collection))

    def delete(self, id: str, collection: str = DEFAULT_COLLECTION) -> None:
        self._client.send(calls.delete_document(id, collection))

    def collections(self) -> Iterator[Collection]:
        return self._client.pages(calls.list_collections())

    def delete_collection(self, name: str) -> None:
        """With all its documents."""
        self._client.send(calls.delete_collection(name))
