"""Turns documents that are committed together into table rows."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from roundel_memory.documents.drafts import DocumentDraft
from roundel_memory.search.filters import to_jsonb
from roundel_memory.terms import terms

BLOCK = 512
"""How many chunks a row of postings covers. `queries.sql` has the same number."""

_ENTRY = struct.Struct(">IHH")
_MAX_UINT16 = 0xFFFF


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
    """The rows of some documents. Building them blocks, so it is done before their transaction begins."""

    def __init__(self, drafts: Iterable[DocumentDraft], first: int, language: str) -> None:
        self.documents: list[DocumentRow] = []
        self.chunks: list[ChunkRow] = []
        self.texts: list[str] = []
        """The text that is embedded for each chunk."""
        self.postings: defaultdict[int, defaultdict[str, bytes]] = defaultdict(lambda: defaultdict(bytes))
        """The packed entries of the inverted index, by block and term."""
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
        """Add a chunk to the postings. Return its distinct terms and its length."""
        counts, length, block = Counter(found), min(len(found), _MAX_UINT16), self.postings[number // BLOCK]
        for term, count in counts.items():
            block[term] += _ENTRY.pack(number, min(count, _MAX_UINT16), length)
        return " ".join(counts), length


def in_groups(drafts: Iterable[DocumentDraft]) -> Iterator[list[DocumentDraft]]:
    """Group documents into about `BLOCK` chunks each. A document is never split."""
    group: list[DocumentDraft] = []
    size = 0
    for draft in drafts:
        group.append(draft)
        if (size := size + len(draft.chunks)) >= BLOCK:
            yield group
            group, size = [], 0
    if group:
        yield group
