"""The requests on documents, as data."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import httpx2
from pydantic import RootModel

from roundel.calls import Call, Harmless, path
from roundel_contracts.base import Json
from roundel_contracts.documents import (
    Collection,
    Document,
    Hits,
    Ingested,
    Mode,
    NewDocument,
    WholeDocument,
    seconds_to_ingest,
)
from roundel_contracts.recall import Pattern
from roundel_contracts.views import Page
from roundel_values.json_values import clean_text

Files: TypeAlias = Mapping[str, bytes] | Iterable[str | PathLike[str]] | str | PathLike[str]
"""Contents by name, or paths. The name tells the format, and is the document's id."""


class SearchOptions(TypedDict, total=False):
    collection: str | Sequence[str] | None
    limit: int
    mode: Mode
    filter: Mapping[str, Json] | None
    rerank: bool
    pattern: Pattern
    rewrites: Sequence[str]
    retriever: str | None


@dataclass(frozen=True)
class _Ingest(Harmless[Ingested]):
    files: Sequence[tuple[str, tuple[str, bytes]]] = ()

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        if self.files:
            request = http.build_request(self.method, self.path, data=self.body, files=self.files)
        else:
            request = super().request(http)
        seconds = seconds_to_ingest(int(request.headers["content-length"]), len(self.files))
        request.extensions["timeout"] = {**request.extensions["timeout"], "read": seconds + 10}
        return request


def add(documents: Iterable[NewDocument | Mapping[str, Json]], collection: str) -> Call[Ingested]:
    return _Ingest("POST", "/v1/documents", Ingested, body={"collection": collection, "documents": list(documents)})


def upload(files: Files, collection: str, metadata: Mapping[str, Json] | None) -> Call[Ingested]:
    """Blocks while it reads the paths."""
    paths: Any = [files] if isinstance(files, str | PathLike) else files
    named = files.items() if isinstance(files, Mapping) else ((Path(it).name, Path(it).read_bytes()) for it in paths)
    parts = [("file", (clean_text(name), content)) for name, content in named]
    fields = {"collection": collection, "metadata": json.dumps(metadata or {}), "id": [name for _, (name, _) in parts]}
    call = _Ingest("POST", "/v1/documents", Ingested, body=fields, files=parts)
    return call if parts else replace(call, body={"collection": collection, "documents": []})


def search(query: str, options: SearchOptions) -> Call[Hits]:
    return Harmless("POST", "/v1/search", Hits, body={"query": query, **options})


def list_documents(collection: str) -> Call[Page[Document]]:
    return Call("GET", "/v1/documents", Page[Document], {"collection": collection, "limit": 1000})


def get_document(id: str, collection: str) -> Call[WholeDocument]:
    return Call("GET", path("documents", clean_text(id)), WholeDocument, {"collection": collection})


def delete_document(id: str, collection: str) -> Call[RootModel[None]]:
    return Call("DELETE", path("documents", clean_text(id)), RootModel[None], {"collection": collection})


def list_collections() -> Call[Page[Collection]]:
    return Call("GET", "/v1/collections", Page[Collection])


def delete_collection(name: str) -> Call[RootModel[None]]:
    return Call("DELETE", path("collections", name), RootModel[None])
