"""Vectors in Chroma: a collection for each space."""

from contextlib import suppress
from typing import Any

import chromadb
from chromadb.api import ServerAPI
from chromadb.api.shared_system_client import SharedSystemClient
from chromadb.auth import ClientAuthProvider
from chromadb.errors import NotFoundError
from typing_extensions import override

from roundel_memory.stores import threaded
from roundel_memory.stores.contract import Match, Point, Space
from roundel_memory.stores.threaded import ThreadedStore


class Timeout(ClientAuthProvider):  # type: ignore[misc]
    """Gives Chroma's client a timeout, for which it has no setting.

    The client sends requests while it is being made, and a provider of credentials is the only code of ours that it
    starts before that.
    """

    @override
    def authenticate(self) -> dict[str, Any]:
        return {}

    @override
    def start(self) -> None:
        super().start()
        self._system.instance(ServerAPI)._session.timeout = threaded.TIMEOUT_SECONDS


class Chroma(ThreadedStore):
    NAME = "Chroma"

    def _connect(self) -> Any:
        address, settings = self.address, chromadb.Settings(anonymized_telemetry=False, chroma_otel_granularity="none")
        if address.path:
            SharedSystemClient.clear_system_cache()  # It would keep the remains of an attempt that failed.
            return chromadb.PersistentClient(address.path, settings, **address.options)
        headers = {"X-Chroma-Token": address.api_key} if address.api_key else None
        settings.chroma_client_auth_provider = f"{__name__}.{Timeout.__name__}"
        return chromadb.HttpClient(address.url, headers=headers, settings=settings, **address.options)

    def _create(self, client: Any, space: Space) -> None:
        client.get_or_create_collection(
            space.name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def _drop(self, client: Any, space: Space) -> None:
        with suppress(NotFoundError):
            client.delete_collection(space.name)

    def _upsert(self, client: Any, space: Space, points: list[Point]) -> None:
        _collection(client, space).upsert(
            ids=[str(point.id) for point in points],
            embeddings=[list(point.vector) for point in points],
            metadatas=[{"document": point.document} for point in points],
        )

    def _delete(self, client: Any, space: Space, documents: list[int]) -> None:
        with suppress(NotFoundError):
            _collection(client, space).delete(where=_documents_filter(documents))

    def _search(self, client: Any, space: Space, vector: list[float], limit: int, among: list[int]) -> list[Match]:
        try:
            only = _documents_filter(among) if among else None
            found = _collection(client, space).query([vector], n_results=limit, where=only, include=["distances"])
        except NotFoundError:
            return []
        return [Match(int(id), 1 - far) for id, far in zip(found["ids"][0], found["distances"][0], strict=True)]


def _collection(client: Any, space: Space) -> Any:
    """Get a collection without Chroma's default embedder, which would download a model."""
    return client.get_collection(space.name, embedding_function=None)


def _documents_filter(documents: list[int]) -> dict[str, Any]:
    return {"document": {"$in": documents}}
