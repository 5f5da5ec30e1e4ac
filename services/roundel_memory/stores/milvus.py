"""Vectors in Milvus: a collection for each space."""

from pathlib import Path
from typing import Any

from pymilvus import DataType, MilvusClient

from roundel_memory.stores.contract import Match, Point, Space
from roundel_memory.stores.threaded import TIMEOUT_SECONDS, ThreadedStore


class Milvus(ThreadedStore):
    NAME = "Milvus"

    def _connect(self) -> Any:
        if self.address.path:
            Path(self.address.path).mkdir(parents=True, exist_ok=True)
            return MilvusClient(str(Path(self.address.path, "milvus.db")))
        options = {"timeout": TIMEOUT_SECONDS, **self.address.options}
        return MilvusClient(self.address.url, token=self.address.api_key or "", **options)

    def _create(self, client: Any, space: Space) -> None:
        if client.has_collection(space.name):
            return
        schema, indexes = client.create_schema(), client.prepare_index_params()
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("document", DataType.INT64)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=space.dimensions)
        indexes.add_index("vector", index_type="AUTOINDEX", metric_type="IP")  # At length 1, that is the cosine.
        client.create_collection(space.name, schema=schema, index_params=indexes, consistency_level="Strong")

    def _drop(self, client: Any, space: Space) -> None:
        if client.has_collection(space.name):
            client.drop_collection(space.name)

    def _upsert(self, client: Any, space: Space, points: list[Point]) -> None:
        client.upsert(space.name, [{"id": p.id, "document": p.document, "vector": list(p.vector)} for p in points])

    def _delete(self, client: Any, space: Space, documents: list[int]) -> None:
        if _loaded(client, space):
            client.delete(space.name, filter=f"document in {documents}")

    def _search(self, client: Any, space: Space, vector: list[float], limit: int, among: list[int]) -> list[Match]:
        if not _loaded(client, space):
            return []
        (hits,) = client.search(space.name, [vector], filter=f"document in {among}" if among else "", limit=limit)
        return [Match(hit["id"], hit["distance"]) for hit in hits]


def _loaded(client: Any, space: Space) -> bool:
    """Load a collection, which Milvus needs after a restart. Return False if it does not exist."""
    if not client.has_collection(space.name):
        return False
    if client.get_load_state(space.name)["state"].name != "Loaded":
        client.load_collection(space.name)
    return True
