"""One ranking of passages: by keyword, by vector, or by both fused."""

import asyncio
import json
from collections.abc import Mapping, Sequence

from roundel_contracts.documents import Hit, Mode
from roundel_memory.backends import Backends
from roundel_memory.documents.catalogue import CollectionRow
from roundel_memory.ranking import fuse
from roundel_memory.search.filters import ALWAYS
from roundel_memory.search.scopes import SQL, ChunkKey, Documents, SearchScope, columns, filter_chunks, scopes_of
from roundel_memory.stores.contract import StoreFailed, VectorStore
from roundel_memory.terms import NO_TERMS, terms
from roundel_store.database import Database

Ranking = list[tuple[ChunkKey, float]]

_FUSED = 100
"""How many of each ranking are fused."""
_SIFTED = 200
"""A wide filter is first tried on so many of each ranking."""
_MOST_SIFTED = 300
"""Chroma Cloud refuses to give more."""
_TRIES = 3


class Finder:
    """What a retriever is given. It keeps to one search's collections, mode and filter."""

    def __init__(
        self, database: Database, equipment: Backends, shelves: Sequence[CollectionRow], mode: Mode, path: str | None
    ) -> None:
        self._database = database
        self._equipment = equipment
        self._shelves = shelves
        self._mode = mode
        self._path = path
        self._vectors: dict[str, list[float]] = {}

    async def find(self, query: str, limit: int, *, within: Sequence[Hit] | None = None) -> list[Hit]:
        """Best first. With `within`, only from the documents of those hits."""
        documents = None if within is None else [(hit.collection, hit.document) for hit in within]
        path, hits = self._path, []
        for _ in range(_TRIES):
            rankings = await self._filtered(query, limit, path, documents)
            ranking = rankings[0] if len(rankings) == 1 else fuse([key for key, _ in each] for each in rankings)
            if len(hits := await self._hits(ranking[:limit])) == len(ranking[:limit]):
                break
            path = path or ALWAYS  # Some are deleted or not yet committed, so keep to the documents that are there.
        return hits

    async def why_nothing(self, query: str) -> str:
        """For a search with no hits, where that is not for want of a match."""
        if self._path and not await scopes_of(self._database, self._shelves, self._path, None, sifting=True):
            return "No document passes the filter. Check its keys and values against the documents' metadata."
        return "" if any(terms(query, shelf.language) for shelf in self._shelves) else NO_TERMS

    async def _filtered(self, query: str, limit: int, path: str | None, documents: Documents | None) -> list[Ranking]:
        """Listing what passes a wide filter is slow. So the best of all are sifted, which is enough if many pass."""
        depth = max(limit, _FUSED) if self._mode == "hybrid" else limit
        scopes = await scopes_of(self._database, self._shelves, path, documents, sifting=True)
        if path and not all(scope.passing for scope in scopes):
            reach = max(min(4 * limit, _MOST_SIFTED), _SIFTED, limit)
            rankings = await self._rankings(query, reach, scopes)
            sifted = [await self._sift(each, path) for each in rankings]
            enough = min(depth, max(limit, _FUSED // 4))
            if all(len(left) >= enough or len(each) < reach for left, each in zip(sifted, rankings, strict=True)):
                return [each[:depth] for each in sifted]
            scopes = await scopes_of(self._database, self._shelves, path, documents)
        return await self._rankings(query, depth, scopes)

    async def _sift(self, ranking: Ranking, path: str) -> Ranking:
        passed = await filter_chunks(self._database, [key for key, _ in ranking], path)
        return [scored for scored in ranking if scored[0] in passed]

    async def _rankings(self, query: str, limit: int, scopes: Sequence[SearchScope]) -> list[Ranking]:
        if self._mode != "hybrid":
            return [await (self._by_keyword if self._mode == "keyword" else self._by_vector)(query, limit, scopes)]
        return [*await asyncio.gather(self._by_keyword(query, limit, scopes), self._by_vector(query, limit, scopes))]

    async def _by_keyword(self, query: str, limit: int, scopes: Sequence[SearchScope]) -> Ranking:
        postings = []
        for shelf, _ in scopes:
            rows = await self._database.rows(SQL["postings"], shelf.id, sorted(set(terms(query, shelf.language))))
            postings.append({row["term"]: row["entries"] for row in rows if row["entries"]})
        return await asyncio.to_thread(_score, scopes, postings, limit) if any(postings) else []

    async def _by_vector(self, query: str, limit: int, scopes: Sequence[SearchScope]) -> Ranking:
        found: Ranking = []
        for shelf, passing in scopes:
            if shelf.embedder:
                vector, store = await self._vector(query), await self._equipment.store()
                shelf.require(self._equipment, len(vector))
                with self._equipment.refusing():
                    matches = await store.search(shelf.space, vector, limit, passing.numbers if passing else None)
                    if not matches and shelf.documents > shelf.unembedded:
                        await _require_vectors(store, shelf, vector)
                found += [((shelf.id, match.id), match.score) for match in matches]
        return sorted(found, key=lambda scored: -scored[1])[:limit]

    async def _vector(self, query: str) -> list[float]:
        if query not in self._vectors:
            (self._vectors[query],) = await self._equipment.embed([query], query=True)
        return self._vectors[query]

    async def _hits(self, ranking: Ranking) -> list[Hit]:
        if not ranking:
            return []
        rows = await self._database.rows(SQL["hits"], *columns([key for key, _ in ranking]))
        found = {(row["collection"], row["number"]): row for row in rows}
        names = {shelf.id: shelf.name for shelf in self._shelves}
        return [
            Hit(
                document=row["id"],
                collection=names[row["collection"]],
                title=row["title"],
                place=row["place"],
                chunk=row["chunk"],
                text=row["text"],
                score=score,
                metadata=json.loads(row["metadata"]),
            )
            for key, score in ranking
            if (row := found.get(key))
        ]


async def _require_vectors(store: VectorStore, shelf: CollectionRow, vector: Sequence[float]) -> None:
    """A store that was emptied or exchanged answers as if nothing were near."""
    if not await store.search(shelf.space, vector, 1):
        raise StoreFailed(
            f"The store ({shelf.store}) has none of the vectors of {shelf.name!r}. Check `memory.store`. If they are "
            "lost, drop the collection and ingest it again. Keyword search works as it is."
        )


def _score(scopes: Sequence[SearchScope], postings: Sequence[Mapping[str, bytes]], limit: int) -> Ranking:
    from roundel_memory.search import bm25  # Here, so that NumPy is imported on first use, and off the loop.

    return bm25.best(scopes, postings, limit)
