"""Ranks memories: by BM25, and with an embedder by meaning too."""

import asyncio
import struct

from roundel_contracts.access import normalize_principal
from roundel_contracts.memories import PERSONAL_KINDS, Memory, MemorySearch, Recalled, ScoredMemory
from roundel_contracts.recall import MAX_QUERY_CHARS, Passage
from roundel_memory.backends import Backends
from roundel_memory.memories.notes import ProjectNotes
from roundel_memory.memories.rows import SQL, casefolded
from roundel_memory.ranking import K1, B, fuse
from roundel_memory.terms import NO_TERMS, terms
from roundel_store.database import Database

MAX_COMPARED = 10_000
"""How many of the newest memories are compared by meaning. Keyword search covers all."""
MAX_EMBEDDED_AT_ONCE = 64
MIN_SIMILARITY = 0.2
"""The cosine below which a memory is unrelated to the query, even if it is the nearest."""

_CANDIDATES = 100

Scope = tuple[object, ...]


class MemoryRanker:
    def __init__(self, database: Database, backends: Backends, notes: ProjectNotes) -> None:
        self._database = database
        self._backends = backends
        self._notes = notes
        self._embedded_to: dict[str, int] = {}

    async def embed_new(self) -> None:
        """Embed new memories in the background, or all if the embedder has changed.

        A search embeds any not yet reached.
        """
        if (embedder := self._backends.embedder) is None:
            return
        reached, last = self._embedded_to.get(embedder, 0), await self._database.value(SQL["last"]) or 0
        while reached < last:
            rows = await self._database.rows(SQL["unembedded"], reached, embedder, MAX_EMBEDDED_AT_ONCE)
            await self._embed([row[0] for row in rows], embedder)
            reached = rows[-1][0] if rows else last
            self._embedded_to = {embedder: reached}

    async def recall(self, workspace: str, search: MemorySearch, reader: str | None) -> Recalled:
        await self._notes.refresh()
        people = (search.owner and normalize_principal(search.owner), reader and normalize_principal(reader))
        scope = (workspace, search.kinds, casefolded(search.tags), *people, PERSONAL_KINDS)
        if search.query.strip():
            by_meaning, note = await self._by_meaning(scope, search.query)
            rankings = [await self._by_keyword(scope, search.query), by_meaning]
            note = note if any(rankings) or terms(search.query[:MAX_QUERY_CHARS]) else f"{NO_TERMS} {note}".strip()
        else:
            rankings, note = [[row[0] for row in await self._database.rows(SQL["newest"], *scope, _CANDIDATES)]], ""
        ranked = fuse(rankings)
        memories = await self._load([number for number, _ in ranked])
        best: dict[str, ScoredMemory] = {}
        for number, score in ranked:  # Agents remember the same thing again and again, and once is enough to be told.
            if (memory := memories.get(number)) and len(best) < search.limit and memory.content not in best:
                best[memory.content] = ScoredMemory(**dict(memory), score=score)
        return Recalled(items=tuple(best.values()), note=f"{note} {self._notes.problem}".strip())

    async def passages(self, workspace: str, query: str, limit: int, reader: str) -> tuple[list[Passage], str]:
        found = await self.recall(workspace, MemorySearch(query=query[:MAX_QUERY_CHARS], limit=limit), reader)
        passages = []
        for memory in found.items:
            source, _, place = (memory.source or memory.id).partition(", ")
            passages.append(Passage(kind="memory", source=source, place=place, text=memory.content, score=memory.score))
        return passages, found.note

    async def _by_keyword(self, scope: Scope, query: str) -> list[int]:
        """Rank by BM25. The query is tokenized in each language that was configured when a memory was written."""
        languages = [row[0] for row in await self._database.rows(SQL["languages"], *scope)]
        wanted = await asyncio.to_thread(lambda: {term for each in languages for term in terms(query, each)})
        if not wanted:
            return []
        return [row[0] for row in await self._database.rows(SQL["by_keyword"], *scope, wanted, K1, B, _CANDIDATES)]

    async def _by_meaning(self, scope: Scope, query: str) -> tuple[list[int], str]:
        if (embedder := self._backends.embedder) is None:
            return [], "Memories were searched by keyword alone, since no embedder is set up."
        rows = await self._database.rows(SQL["vectors"], *scope, embedder, MAX_COMPARED)
        if not rows:
            return [], ""
        vectors = {number: vector for number, vector in rows if vector}
        lacking = [number for number, vector in rows if not vector]
        vectors |= await self._embed(lacking[:MAX_EMBEDDED_AT_ONCE], embedder)
        (wanted,) = await self._backends.embed([query], query=True)
        left = len(lacking[MAX_EMBEDDED_AT_ONCE:])
        note = f"{left} memories have yet to be embedded, and were searched by keyword alone." if left else ""
        return await asyncio.to_thread(_nearest, vectors, wanted), note

    async def _embed(self, numbers: list[int], embedder: str) -> dict[int, bytes]:
        if not (memories := await self._load(numbers)):
            return {}
        vectors = await self._backends.embed([memory.content for memory in memories.values()])
        packed = [struct.pack(f"<{len(vector)}e", *vector) for vector in vectors]
        await self._database.rows(SQL["set_vectors"], embedder, list(memories), packed)
        return dict(zip(memories, packed, strict=True))

    async def _load(self, numbers: list[int]) -> dict[int, Memory]:
        rows = await self._database.rows(SQL["by_number"], numbers) if numbers else []
        return {number: Memory.from_bytes(memory) for number, memory in rows}


def _nearest(vectors: dict[int, bytes], wanted: list[float]) -> list[int]:
    import numpy

    numbers = [number for number, vector in vectors.items() if len(vector) == 2 * len(wanted)]
    matrix = numpy.frombuffer(b"".join(map(vectors.__getitem__, numbers)), "<f2").reshape(-1, len(wanted))
    scores = matrix.astype("f4") @ numpy.asarray(wanted, "f4")
    return [numbers[nth] for nth in numpy.argsort(-scores)[:_CANDIDATES] if scores[nth] >= MIN_SIMILARITY]
