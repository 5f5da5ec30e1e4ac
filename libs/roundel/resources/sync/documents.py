# Generated from libs/roundel/resources/documents.py by `make format`. Do not edit.
"""`client.documents`."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import httpx2
from pydantic import RootModel

from roundel.calls import ApiCall, IdempotentCall, path
from roundel.errors import IngestionFailed
from roundel.resources.options import SearchOptions
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.documents import (
    DEFAULT_COLLECTION,
    Collection,
    Document,
    Hits,
    Ingested,
    NewDocument,
    WholeDocument,
    seconds_to_ingest,
)
from roundel_contracts.views import Page
from roundel_values.json_values import clean_text

Files: TypeAlias = Mapping[str, bytes] | Iterable[str | PathLike[str]] | str | PathLike[str]
"""Contents by name, or paths. The name tells the format, and is the document's id."""


@dataclass(frozen=True)
class _IngestCall(IdempotentCall[Ingested]):
    """A call that adds documents, with a timeout that grows with their size."""

    files: Sequence[tuple[str, tuple[str, bytes]]] = ()

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        if self.files:
            request = http.build_request(self.method, self.path, data=self.body, files=self.files)
        else:
            request = super().request(http)
        seconds = seconds_to_ingest(int(request.headers["content-length"]), len(self.files))
        request.extensions["timeout"] = {**request.extensions["timeout"], "read": seconds + 10}
        return request


def _upload_call(files: Files, collection: str, metadata: Mapping[str, Json] | None) -> ApiCall[Ingested]:
    """Build the multipart request. This blocks while it reads the files."""
    paths: Any = [files] if isinstance(files, str | PathLike) else files
    named = files.items() if isinstance(files, Mapping) else ((Path(it).name, Path(it).read_bytes()) for it in paths)
    parts = [("file", (clean_text(name), content)) for name, content in named]
    fields = {"collection": collection, "metadata": json.dumps(metadata or {}), "id": [name for _, (name, _) in parts]}
    call = _IngestCall("POST", "/v1/documents", Ingested, body=fields, files=parts)
    return call if parts else replace(call, body={"collection": collection, "documents": []})


def _checked(result: Ingested, strict: bool) -> Ingested:
    if not result.ok:
        if strict:
            raise IngestionFailed(result)
        warnings.warn(IngestionFailed(result), stacklevel=3)
    return result


class DocumentsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def add(
        self,
        documents: Iterable[NewDocument | Mapping[str, Json]],
        collection: str = DEFAULT_COLLECTION,
        *,
        strict: bool = False,
    ) -> Ingested:
        """Add documents, each with `text` and perhaps `id`, `title` and `metadata`.

        If some fail, the rest are added. `IngestionFailed` is then raised with `strict`, and is otherwise a warning.
        """
        body = {"collection": collection, "documents": list(documents)}
        call = _IngestCall("POST", "/v1/documents", Ingested, body=body)
        return _checked(self._transport.send(call), strict)

    def upload(
        self,
        files: Files,
        collection: str = DEFAULT_COLLECTION,
        *,
        metadata: Mapping[str, Json] | None = None,
        strict: bool = False,
    ) -> Ingested:
        """Add files, as paths or as contents by name. Each file's name is its id.

        If some fail, the rest are added. `IngestionFailed` is then raised with `strict`, and is otherwise a warning.
        """
        call = _upload_call(files, collection, metadata)
        return _checked(self._transport.send(call), strict)

    def search(self, query: str, **options: Unpack[SearchOptions]) -> Hits:
        """Search documents: by default in all collections, by keyword and vector."""
        return self._transport.send(IdempotentCall("POST", "/v1/search", Hits, body={"query": query, **options}))

    def list(self, collection: str = DEFAULT_COLLECTION) -> Iterator[Document]:
        """List a collection's documents, by id."""
        query = {"collection": collection, "limit": 1000}
        return self._transport.pages(ApiCall("GET", "/v1/documents", Page[Document], query))

    def get(self, id: str, collection: str = DEFAULT_COLLECTION) -> WholeDocument:
        """Fetch a whole document."""
        where = path("documents", clean_text(id))
        return self._transport.send(ApiCall("GET", where, WholeDocument, {"collection": collection}))

    def delete(self, id: str, collection: str = DEFAULT_COLLECTION) -> None:
        """Delete a document."""
        where = path("documents", clean_text(id))
        self._transport.send(ApiCall("DELETE", where, RootModel[None], {"collection": collection}))

    def collections(self) -> Iterator[Collection]:
        """List the collections."""
        return self._transport.pages(ApiCall("GET", "/v1/collections", Page[Collection]))

    def delete_collection(self, name: str) -> None:
        """Delete a collection with all its documents."""
        self._transport.send(ApiCall("DELETE", path("collections", name), RootModel[None]))
