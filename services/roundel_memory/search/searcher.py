"""Runs a search: chooses the mode that is possible, calls its retriever, and reranks."""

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
    def __init__(self, database: Database, backends: Backends, catalogue: CollectionCatalogue) -> None:
        self._database = database
        self._backends = backends
        self._catalogue = catalogue
        self._retrievers: dict[str, Retriever] = {}

    async def search(self, workspace: str, search: Search) -> Hits:
        path = to_jsonpath(search.filter) if search.filter else None
        if search.collection == ():
            return Hits(items=(), mode=search.mode, note="The list of collections is empty, so none was searched.")
        collections = await self._catalogue.find(workspace, search.collection or ())
        mode, note = await self._effective_mode(search.mode, collections)
        retriever = await self._retriever(search.retriever or search.pattern)
        wanted = search.model_copy(update={"limit": max(search.limit, _RERANKED)}) if search.rerank else search
        finder = Finder(self._database, self._backends, collections, mode, path)
        hits = await retriever(finder, wanted)
        if not hits and any(collection.documents for collection in collections):
            note = f"{await finder.explain_empty(search.query)} {note}".strip()
        if search.rerank:
            hits = await self._reranked(search.query, hits)
        return Hits(items=tuple(hits[: search.limit]), mode=mode, note=note)

    async def _effective_mode(self, mode: Mode, collections: Sequence[CollectionRow]) -> tuple[Mode, str]:
        """Return the mode to use, and a note.

        Hybrid falls back to keywords if vectors are not set up, but never on a failure.
        """
        empty = "" if any(collection.documents for collection in collections) else "There are no documents to search. "
        if mode == "keyword":
            return mode, empty.strip()
        bare = ", ".join(
            f"{collection.unembedded} of {collection.name!r}" for collection in collections if collection.unembedded
        )
        partly = bare and f"Some documents have no vectors ({bare}). Ingest them again."
        no_vectors = await self._backends.why_no_vectors()
        if not no_vectors and all(collection.unembedded == collection.documents for collection in collections):
            no_vectors = partly
        if no_vectors and mode == "vector":
            raise Refused(409, "no_vectors", f"Vector search is not possible. {no_vectors}")
        if no_vectors:
            return "keyword", f"{empty}The search was by keyword only. {no_vectors}"
        for collection in collections:
            collection.require_backends(self._backends)
        return mode, f"{empty}{partly}".strip()

    async def _retriever(self, name: str) -> Retriever:
        if name not in self._retrievers:
            with self._backends.translate_errors():
                self._retrievers[name] = await asyncio.to_thread(load_entry_point, EntryPointGroup.RETRIEVERS, name)
        return self._retrievers[name]

    async def _reranked(self, query: str, hits: Sequence[Hit]) -> list[Hit]:
        texts = [hit.text if hit.title in hit.text else f"{hit.title}\n{hit.text}" for hit in hits]
        scores = await self._backends.rerank(query, texts)
        scored = [hit.model_copy(update={"score": score}) for hit, score in zip(hits, scores, strict=True)]
        return sorted(scored, key=lambda hit: -hit.score)
