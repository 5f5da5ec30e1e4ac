"""Handles what runs request: the context of an agent's step, and the searches of its tools."""

from roundel_contracts.documents import Hits, Search
from roundel_contracts.recall import MAX_QUERY_CHARS, Passage
from roundel_contracts.requests.documents import Retrieve, Retrieved, SearchDocuments
from roundel_memory.graph.handlers import GraphHandlers
from roundel_memory.graph.sources import record_memory_use
from roundel_memory.memories.handlers import MemoryHandlers
from roundel_memory.memories.snapshots import SnapshotHandlers
from roundel_memory.search.searcher import Searcher
from roundel_service.runtime import Runtime
from roundel_values.binary import without_base64


class ContextHandlers:
    def __init__(
        self,
        runtime: Runtime,
        searcher: Searcher,
        memories: MemoryHandlers,
        snapshots: SnapshotHandlers,
        graph: GraphHandlers,
    ) -> None:
        self._runtime = runtime
        self._searcher = searcher
        self._memories = memories
        self._snapshots = snapshots
        self._graph = graph

    async def search(self, query: SearchDocuments) -> Hits:
        if query.run:
            await record_memory_use(self._runtime.database, query.workspace, query.run)
        return await self._searcher.search(query.workspace, query.search)

    async def retrieve(self, asked: Retrieve) -> Retrieved:
        """Gather passages for a step. If one source fails, all fail: a step must not take that for "no results"."""
        workspace, recall = asked.workspace, asked.recall
        if asked.snapshot:
            await self._snapshots.take_for_run(workspace, asked.snapshot, asked.run, asked.principal)
        if not asked.query.strip():
            return Retrieved(note="There was nothing to search for.")
        parts = []
        if recall.documents:
            parts.append(await self._documents(asked))
        if recall.memories:
            parts.append(await self._memories.passages(workspace, asked.query, recall.limit, asked.principal))
        if recall.graph:
            parts.append((await self._graph.passages(workspace, asked.query, recall.limit), ""))
        found = Retrieved(
            passages=tuple(
                passage.model_copy(update={"text": without_base64(passage.text)})
                for passages, _ in parts
                for passage in passages
            ),
            note=" ".join(dict.fromkeys(note for _, note in parts if note)),
        )
        found = Retrieved.model_validate(self._runtime.scrubber().value(found.model_dump()))
        return await self._runtime.redactor.redact(workspace, asked.run, found)

    async def _documents(self, asked: Retrieve) -> tuple[list[Passage], str]:
        how = asked.recall.model_dump(include={"limit", "pattern", "top_documents", "retriever", "filter", "rerank"})
        rewrites = tuple(each for each in asked.rewrites if each.strip())[: asked.recall.rewrites]
        query = asked.query.strip()[:MAX_QUERY_CHARS]
        search = Search(query=query, collection=asked.recall.collections, rewrites=rewrites, **how)
        hits = await self._searcher.search(asked.workspace, search)
        passages = [
            Passage(kind="document", source=hit.document, place=hit.place, text=hit.text, score=hit.score)
            for hit in hits.items
        ]
        return passages, hits.note
