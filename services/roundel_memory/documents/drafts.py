"""Parses the texts and files of a request into documents that are ready to write. Everything here blocks."""

import re
from base64 import b64decode
from dataclasses import dataclass

from roundel_contracts.base import Json
from roundel_contracts.documents import DOCUMENT_ID_PATTERN, NewDocument, Outcome
from roundel_contracts.requests.documents import Upload
from roundel_memory.parsers import Chunk, ParsedFile, UnparsableFile, chunk_text, parse_file
from roundel_values.json_values import digest
from roundel_values.scrubber import Scrubber

MAX_CHUNKS = 100_000

_SPAN = re.compile(r"(^|, )[a-z]+ \d+(-\d+)?$")


@dataclass(frozen=True)
class DocumentDraft:
    id: str
    title: str
    metadata: dict[str, Json]
    chunks: tuple[Chunk, ...]
    digest: str
    note: str

    def indexed(self, chunk: Chunk) -> str:
        """The text to index for a chunk: the document's title and the headings above it, and then the chunk."""
        context = dict.fromkeys((self.title, *_SPAN.sub("", chunk.place).split(" > ")))
        return "\n".join([*(each for each in context if each not in chunk.text), chunk.text])


def draft(given: NewDocument | Upload, scrubber: Scrubber) -> DocumentDraft | Outcome:
    """Parse a document, or return why that failed. Configured secrets are masked, since passages go to models."""
    id = (
        digest(given.text)[:24]
        if isinstance(given, NewDocument) and given.id is None
        else scrubber.text(given.id or "")
    )
    try:
        if not re.fullmatch(DOCUMENT_ID_PATTERN, id):
            raise UnparsableFile("An id has 1 to 500 characters, and no control characters. Rename it.")
        found = (
            parse_file(given.name, b64decode(given.base64)) if isinstance(given, Upload) else _plain(given, scrubber)
        )
        if len(found.chunks) > MAX_CHUNKS:
            raise UnparsableFile(f"It has more than {MAX_CHUNKS} chunks. Split it.")
    except UnparsableFile as error:
        return Outcome(id=id, status="failed", error=str(error))
    title, metadata = scrubber.text(found.title), scrubber.value(given.metadata)
    chunks = tuple(Chunk(scrubber.text(each.text), scrubber.text(each.place)) for each in found.chunks)
    whole = digest([title, metadata, [digest([each.place, each.text]) for each in chunks]])
    return DocumentDraft(id, title, metadata, chunks, whole, found.note)


def _plain(document: NewDocument, scrubber: Scrubber) -> ParsedFile:
    chunks = chunk_text(scrubber.text(document.text))
    if not any(chunk.text.strip() for chunk in chunks):
        raise UnparsableFile("It is empty: there is no text in it.")
    return ParsedFile(document.title or "", chunks)
