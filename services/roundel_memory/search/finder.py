"""One ranking of passages: by keyword, by vector, or by both fused."""

import asyncio
import json
from collections.abc import Mapping, Sequence

from roundel_contracts.documents import Hit, Mode
from roundel_memory.documents.catalogue import Shelf
from roundel_memory.equipment import Equipment
from roundel_memory.ranking import fuse
from roundel_memory.search.filters import ALWAYS
from roundel_memory.search.scopes import SQL, Key, Scope, scopes_of
from roundel_memory.terms import terms
from roundel_store.database import Database

Ranking = list[tuple[Key, float]]

_FUSED = 100
"""How many of each ranking are fused."""
_TRIES = 3


class Finder:
    """What a retriever is given. It keeps to one search's collections, mode and filter."""

    def __init__(
        self, database: Database, equipment: Equipment, shelves: Sequence[Shelf], mode: Mode, path: str | None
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
            ranking = await self._rank(query, limit, await scopes_of(self._database, self._shelves, path, documents))
            if len(hits := await self._hits(ranking)) == len(ranking):
                break
            path = path or ALWAYS  # Some are deleted or not yet committed, so list the documents that are there.
        return hits

    async def _rank(self, query: str, limit: int, scopes: Sequence[Scope]) -> Ranking:
        if self._mode != "hybrid":
            return await (self._by_keyword if self._mode == "keyword" else self._by_vector)(query, limit, scopes)
        depth = max(limit, _FUSED)
        rankings = await asyncio.gather(self._by_keyword(query, depth, scopes), self._by_vector(query, depth, scopes))
        return fuse([key for key, _ in ranking] for ranking in rankings)[:limit]

    async def _by_keyword(self, query: str, limit: int, scopes: Sequence[Scope]) -> Ranking:
        postings = []
        for shelf, _ in scopes:
            rows = await self._database.rows(SQL["postings"], shelf.id, sorted(set(terms(query, shelf.language))))
            postings.append({row["term"]: row["entries"] for row in rows if row["entries"]})
        return await asyncio.to_thread(_score, scopes, postings, limit) if any(postings) else []

    async def _by_vector(self, query: str, limit: int, scopes: Sequence[Scope]) -> Ranking:
        found: Ranking = []
        for shelf, passing in scopes:
            if shelf.embedder:
                vector, store = await self._vector(query), await self._equipment.store()
                shelf.require(self._equipment, len(vector))
                with self._equipment.refusing():
                    matches = await store.search(shelf.space, vector, limit, passing.numbers if passing else None)
                found += [((shelf.id, match.id), match.score) for match in matches]
        return sorted(found, key=lambda scored: -scored[1])[:limit]

    async def _vector(self, query: str) -> list[float]:
        if query not in self._vectors:
            (self._vectors[query],) = await self._equipment.embed([query], query=True)
        return self._vectors[query]

    async def _hits(self, ranking: Ranking) -> list[Hit]:
        if not ranking:
            return []
        rows = await self._database.rows(SQL["hits"], *zip(*(key for key, _ in ranking), strict=True))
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


def _score(scopes: Sequence[Scope], postings: Sequence[Mapping[str, bytes]], limit: int) -> Ranking:
    from roundel_memory.search import scoring  # Here, so that NumPy is imported on first use, and off the loop.

    return scoring.best(scopes, postings, limit)
