"""Ranks passages for one query: by keyword, by vector, or by both fused."""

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
"""How many results of each ranking are fused."""
_POST_FILTERED = 200
"""How many results of each ranking a wide filter is first tried on."""
_MAX_POST_FILTERED = 300
"""The upper bound on that number, since Chroma Cloud refuses to give more results."""
_TRIES = 3


class Finder:
    """The search API that a retriever is given. It keeps to one search's collections, mode and filter."""

    def __init__(
        self, database: Database, backends: Backends, collections: Sequence[CollectionRow], mode: Mode, path: str | None
    ) -> None:
        self._database = database
        self._backends = backends
        self._collections = collections
        self._mode = mode
        self._path = path
        self._vectors: dict[str, list[float]] = {}

    async def find(self, query: str, limit: int, *, within: Sequence[Hit] | None = None) -> list[Hit]:
        """Return the best passages, best first. With `within`, search only the documents of those hits."""
        documents = None if within is None else [(hit.collection, hit.document) for hit in within]
        path, hits = self._path, []
        for _ in range(_TRIES):
            rankings = await self._filtered(query, limit, path, documents)
            ranking = rankings[0] if len(rankings) == 1 else fuse([key for key, _ in each] for each in rankings)
            if len(hits := await self._hits(ranking[:limit])) == len(ranking[:limit]):
                break
            path = path or ALWAYS  # Some are deleted or not yet committed, so keep to the documents that are there.
        return hits

    async def explain_empty(self, query: str) -> str:
        """Explain an empty result, if its cause is the filter or a query of only stop words."""
        if self._path and not await scopes_of(self._database, self._collections, self._path, None, post_filter=True):
            return "No document passes the filter. Check its keys and values against the documents' metadata."
        return "" if any(terms(query, collection.language) for collection in self._collections) else NO_TERMS

    async def _filtered(self, query: str, limit: int, path: str | None, documents: Documents | None) -> list[Ranking]:
        """Rank under a filter.

        Listing what a wide filter matches is slow, so it is first tried on the best of all results.
        """
        depth = max(limit, _FUSED) if self._mode == "hybrid" else limit
        scopes = await scopes_of(self._database, self._collections, path, documents, post_filter=True)
        if path and not all(scope.passing for scope in scopes):
            reach = max(min(4 * limit, _MAX_POST_FILTERED), _POST_FILTERED, limit)
            rankings = await self._rankings(query, reach, scopes)
            filtered = [await self._post_filter(each, path) for each in rankings]
            enough = min(depth, max(limit, _FUSED // 4))
            if all(len(left) >= enough or len(each) < reach for left, each in zip(filtered, rankings, strict=True)):
                return [each[:depth] for each in filtered]
            scopes = await scopes_of(self._database, self._collections, path, documents)
        return await self._rankings(query, depth, scopes)

    async def _post_filter(self, ranking: Ranking, path: str) -> Ranking:
        passed = await filter_chunks(self._database, [key for key, _ in ranking], path)
        return [scored for scored in ranking if scored[0] in passed]

    async def _rankings(self, query: str, limit: int, scopes: Sequence[SearchScope]) -> list[Ranking]:
        if self._mode != "hybrid":
            return [await (self._by_keyword if self._mode == "keyword" else self._by_vector)(query, limit, scopes)]
        return [*await asyncio.gather(self._by_keyword(query, limit, scopes), self._by_vector(query, limit, scopes))]

    async def _by_keyword(self, query: str, limit: int, scopes: Sequence[SearchScope]) -> Ranking:
        postings = []
        for collection, _ in scopes:
            rows = await self._database.rows(
                SQL["postings"], collection.id, sorted(set(terms(query, collection.language)))
            )
            postings.append({row["term"]: row["entries"] for row in rows if row["entries"]})
        return await asyncio.to_thread(_score, scopes, postings, limit) if any(postings) else []

    async def _by_vector(self, query: str, limit: int, scopes: Sequence[SearchScope]) -> Ranking:
        found: Ranking = []
        for collection, passing in scopes:
            if collection.embedder:
                vector, store = await self._vector(query), await self._backends.store()
                collection.require_backends(self._backends, len(vector))
                with self._backends.translate_errors():
                    matches = await store.search(collection.space, vector, limit, passing.numbers if passing else None)
                    if not matches and collection.documents > collection.unembedded:
                        await _require_vectors(store, collection, vector)
                found += [((collection.id, match.id), match.score) for match in matches]
        return sorted(found, key=lambda scored: -scored[1])[:limit]

    async def _vector(self, query: str) -> list[float]:
        if query not in self._vectors:
            (self._vectors[query],) = await self._backends.embed([query], query=True)
        return self._vectors[query]

    async def _hits(self, ranking: Ranking) -> list[Hit]:
        if not ranking:
            return []
        rows = await self._database.rows(SQL["hits"], *columns([key for key, _ in ranking]))
        found = {(row["collection"], row["number"]): row for row in rows}
        names = {collection.id: collection.name for collection in self._collections}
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


async def _require_vectors(store: VectorStore, collection: CollectionRow, vector: Sequence[float]) -> None:
    """Raise if the store has none of a collection's vectors. An emptied or replaced store just returns no matches."""
    if not await store.search(collection.space, vector, 1):
        raise StoreFailed(
            f"The store ({collection.store}) has none of the vectors of {collection.name!r}. Check `memory.store`. "
            "If they are lost, drop the collection and ingest it again. Keyword search works as it is."
        )


def _score(scopes: Sequence[SearchScope], postings: Sequence[Mapping[str, bytes]], limit: int) -> Ranking:
    from roundel_memory.search import bm25  # Here, so that NumPy is imported on first use, and off the loop.

    return bm25.best(scopes, postings, limit)
