"""Vectors in Qdrant: a collection for each space."""

from typing import Any

from qdrant_client import QdrantClient, models

from roundel_memory.stores.contract import Match, Point, Space
from roundel_memory.stores.threaded import TIMEOUT_SECONDS, ThreadedStore


class Qdrant(ThreadedStore):
    NAME = "Qdrant"

    def _connect(self) -> Any:
        if self.address.path:
            return QdrantClient(path=self.address.path, force_disable_check_same_thread=True)
        options = {"timeout": TIMEOUT_SECONDS, "check_compatibility": False, **self.address.options}
        return QdrantClient(url=self.address.url, api_key=self.address.api_key, **options)

    def _create(self, client: Any, space: Space) -> None:
        if client.collection_exists(space.name):
            return
        client.create_collection(
            space.name, models.VectorParams(size=space.dimensions, distance=models.Distance.COSINE)
        )
        if self.address.url:
            client.create_payload_index(space.name, "document", models.PayloadSchemaType.INTEGER)

    def _drop(self, client: Any, space: Space) -> None:
        if client.collection_exists(space.name):
            client.delete_collection(space.name)

    def _upsert(self, client: Any, space: Space, points: list[Point]) -> None:
        rows = [models.PointStruct(id=p.id, vector=list(p.vector), payload={"document": p.document}) for p in points]
        client.upsert(space.name, rows)

    def _delete(self, client: Any, space: Space, documents: list[int]) -> None:
        if client.collection_exists(space.name):
            client.delete(space.name, _documents_filter(documents))

    def _search(self, client: Any, space: Space, vector: list[float], limit: int, among: list[int]) -> list[Match]:
        if not client.collection_exists(space.name):
            return []
        only = _documents_filter(among) if among else None
        found = client.query_points(space.name, vector, query_filter=only, limit=limit, with_payload=False)
        return [Match(point.id, point.score) for point in found.points]


def _documents_filter(documents: list[int]) -> Any:
    return models.Filter(must=[models.FieldCondition(key="document", match=models.MatchAny(any=documents))])
