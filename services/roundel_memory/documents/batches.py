"""Documents that are committed together, as the rows that they become."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from roundel_memory.documents.drafts import DocumentDraft
from roundel_memory.search.filters import to_jsonb
from roundel_memory.terms import terms

BLOCK = 512
"""Chunks to a row of postings. The SQL knows it too."""

_ENTRY = struct.Struct(">IHH")
_MOST = 0xFFFF


class DocumentRow(NamedTuple):
    id: str
    number: int
    chunks: int
    terms: int
    digest: str
    title: bytes
    metadata: bytes
    facets: str


class ChunkRow(NamedTuple):
    number: int
    document: DocumentRow
    place: bytes
    text: bytes
    terms: str


class DocumentBatch:
    """Making one blocks. It is made before its transaction begins, which then waits only for Postgres."""

    def __init__(self, drafts: Iterable[DocumentDraft], first: int, language: str) -> None:
        self.documents: list[DocumentRow] = []
        self.chunks: list[ChunkRow] = []
        self.texts: list[str] = []
        """Of the chunks, as they are embedded."""
        self.postings: defaultdict[int, defaultdict[str, bytes]] = defaultdict(lambda: defaultdict(bytes))
        """By block and term."""
        for draft in drafts:
            self._add(draft, first + len(self.chunks), language)

    @property
    def numbers(self) -> list[int]:
        return [document.number for document in self.documents]

    def _add(self, draft: DocumentDraft, first: int, language: str) -> None:
        texts = [draft.indexed(chunk) for chunk in draft.chunks]
        posted = [self._post(number, terms(text, language)) for number, text in enumerate(texts, first)]
        about = draft.digest, draft.title.encode(), to_json(draft.metadata), to_jsonb(draft.metadata)
        document = DocumentRow(draft.id, first, len(texts), sum(length for _, length in posted), *about)
        self.documents.append(document)
        self.texts += texts
        for number, (chunk, (distinct, _)) in enumerate(zip(draft.chunks, posted, strict=True), first):
            self.chunks.append(ChunkRow(number, document, chunk.place.encode(), chunk.text.encode(), distinct))

    def _post(self, number: int, found: list[str]) -> tuple[str, int]:
        """Gives the distinct terms, and the chunk's length."""
        counts, length, block = Counter(found), min(len(found), _MOST), self.postings[number // BLOCK]
        for term, count in counts.items():
            block[term] += _ENTRY.pack(number, min(count, _MOST), length)
        return " ".join(counts), length


def in_groups(drafts: Iterable[DocumentDraft]) -> Iterator[list[DocumentDraft]]:
    """In groups of about a block. A document is never divided."""
    group: list[DocumentDraft] = []
    size = 0
    for draft in drafts:
        group.append(draft)
        if (size := size + len(draft.chunks)) >= BLOCK:
            yield group
            group, size = [], 0
    if group:
        yield group
