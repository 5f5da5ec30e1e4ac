"""Vectors in one Pinecone index, which the operator makes: a namespace for each space."""

from contextlib import suppress
from typing import Any

from pinecone import Index, NotFoundError

from roundel_memory.stores.contract import Match, Point, Space, StoreFailed
from roundel_memory.stores.threaded import TIMEOUT_SECONDS, ThreadedStore

_FLOATS_PER_REQUEST = 80_000
"""How many floats fit Pinecone's limit of 2 MB on a request."""


class Pinecone(ThreadedStore):
    NAME = "Pinecone"

    def _connect(self) -> Any:
        if not self.address.url or not self.address.api_key:
            raise StoreFailed("Pinecone needs its index's host as `memory.store.url`, and an `api_key_env`.")
        options = {"timeout": TIMEOUT_SECONDS, **self.address.options}
        return Index(host=self.address.url, api_key=self.address.api_key, **options)

    def _create(self, client: Any, space: Space) -> None:
        """A namespace is made by its first vector, so there is only the index to check."""
        index = client.describe_index_stats()
        if index.dimension != space.dimensions or index.metric == "euclidean":
            raise StoreFailed(
                f"The Pinecone index has {index.dimension} dimensions and the metric {index.metric}. "
                f"Make one with {space.dimensions} and cosine."
            )

    def _drop(self, client: Any, space: Space) -> None:
        with suppress(NotFoundError):
            client.delete(delete_all=True, namespace=space.name)

    def _upsert(self, client: Any, space: Space, points: list[Point]) -> None:
        vectors = [(str(point.id), list(point.vector), {"document": str(point.document)}) for point in points]
        at_once = max(1, _FLOATS_PER_REQUEST // space.dimensions)
        for start in range(0, len(vectors), at_once):
            client.upsert(vectors=vectors[start : start + at_once], namespace=space.name, show_progress=False)

    def _delete(self, client: Any, space: Space, documents: list[int]) -> None:
        with suppress(NotFoundError):
            client.delete(filter=_documents_filter(documents), namespace=space.name)

    def _search(self, client: Any, space: Space, vector: list[float], limit: int, among: list[int]) -> list[Match]:
        found = client.query(
            vector=vector, top_k=limit, namespace=space.name, filter=_documents_filter(among) if among else None
        )
        return [Match(int(match.id), match.score) for match in found.matches]


def _documents_filter(documents: list[int]) -> dict[str, Any]:
    """A filter on documents, whose numbers are text since Pinecone's numbers are floats."""
    return {"document": {"$in": [str(number) for number in documents]}}
