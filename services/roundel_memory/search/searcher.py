"""Answers a search: settles how it can be done, runs its retriever, and reranks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from roundel_contracts.documents import Hit, Hits, Mode, Search
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.problems import Refused
from roundel_memory.backends import Backends, load_entry_point
from roundel_memory.documents.catalogue import CollectionCatalogue, CollectionRow
from roundel_memory.search.filters import to_jsonpath
from roundel_memory.search.finder import Finder
from roundel_store.database import Database

Retriever = Callable[[Finder, Search], Awaitable[Sequence[Hit]]]

_RERANKED = 30


class Searcher:
    def __init__(self, database: Database, equipment: Backends, catalogue: CollectionCatalogue) -> None:
        self._database = database
        self._equipment = equipment
        self._catalogue = catalogue
        self._retrievers: dict[str, Retriever] = {}

    async def search(self, workspace: str, search: Search) -> Hits:
        path = to_jsonpath(search.filter) if search.filter else None
        if search.collection == ():
            return Hits(items=(), mode=search.mode, note="The list of collections is empty, so none was searched.")
        shelves = await self._catalogue.shelves(workspace, search.collection or ())
        mode, note = await self._possible(search.mode, shelves)
        retriever = await self._retriever(search.retriever or search.pattern)
        wanted = search.model_copy(update={"limit": max(search.limit, _RERANKED)}) if search.rerank else search
        finder = Finder(self._database, self._equipment, shelves, mode, path)
        hits = await retriever(finder, wanted)
        if not hits and any(shelf.documents for shelf in shelves):
            note = f"{await finder.why_nothing(search.query)} {note}".strip()
        if search.rerank:
            hits = await self._reranked(search.query, hits)
        return Hits(items=tuple(hits[: search.limit]), mode=mode, note=note)

    async def _possible(self, mode: Mode, shelves: Sequence[CollectionRow]) -> tuple[Mode, str]:
        """What is not set up makes a hybrid search one by keyword. What is set up and fails, fails the search."""
        empty = "" if any(shelf.documents for shelf in shelves) else "There are no documents to search. "
        if mode == "keyword":
            return mode, empty.strip()
        bare = ", ".join(f"{shelf.unembedded} of {shelf.name!r}" for shelf in shelves if shelf.unembedded)
        partly = bare and f"Some documents have no vectors ({bare}). Ingest them again."
        lack = await self._equipment.why_no_vectors()
        if not lack and all(shelf.unembedded == shelf.documents for shelf in shelves):
            lack = partly
        if lack and mode == "vector":
            raise Refused(409, "no_vectors", f"Vector search is not possible. {lack}")
        if lack:
            return "keyword", f"{empty}The search was by keyword only. {lack}"
        for shelf in shelves:
            shelf.require(self._equipment)
        return mode, f"{empty}{partly}".strip()

    async def _retriever(self, name: str) -> Retriever:
        if name not in self._retrievers:
            with self._equipment.refusing():
                self._retrievers[name] = await asyncio.to_thread(load_entry_point, EntryPointGroup.RETRIEVERS, name)
        return self._retrievers[name]

    async def _reranked(self, query: str, hits: Sequence[Hit]) -> list[Hit]:
        texts = [hit.text if hit.title in hit.text else f"{hit.title}\n{hit.text}" for hit in hits]
        scores = await self._equipment.rerank(query, texts)
        scored = [hit.model_copy(update={"score": score}) for hit, score in zip(hits, scores, strict=True)]
        return sorted(scored, key=lambda hit: -hit.score)
