"""Packs the blocks of a file (paragraphs, rows, functions) into chunks of about the same size."""

import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from math import ceil

CHUNK_CHARS = ContextVar("CHUNK_CHARS", default=1200)
"""The target size of a chunk, for every parser. A block is kept whole if it is up to a quarter larger."""

_MAX_HEADING_CHARS = 100
_BREAKS = tuple(map(re.compile, (r"\n\s*\n", r"[.!?]\s|[。\uff01\uff1f]", r"\n", r"\s|[、\uff0c]")))
"""The places where a long block may be split, best first."""
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufeff\ufffe\uffff]")


class UnparsableFile(Exception):
    """A file cannot be parsed. The message gives the cause and the remedy, and reads well after the file's name."""


@dataclass(frozen=True)
class Chunk:
    text: str
    place: str
    """Where the chunk is in its file, such as `page 3`, `rows 2-14` or `Refunds > Limits, lines 40-52`."""


@dataclass(frozen=True)
class ParsedFile:
    title: str
    chunks: tuple[Chunk, ...]
    note: str = ""
    """What was left out, such as pages that are only pictures, or was guessed."""

    def with_note(self, note: str) -> "ParsedFile":
        return ParsedFile(self.title, self.chunks, f"{self.note} {note}".strip())


@dataclass(frozen=True)
class Block:
    text: str
    first: int = 0
    """The number of the line, row or page that the block begins on."""
    level: int = 0
    """A heading's level, from 1. Zero for any other block."""
    header: str = ""
    """The header of the block's table, which a chunk that begins within the table repeats."""


def left_out_note(items: Iterable[str]) -> str:
    """Write a `ParsedFile.note` that names each skipped thing once."""
    listed = "; ".join(dict.fromkeys(items))
    return listed and f"Left out: {one_line(listed, 1000)}."


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def one_line(text: str, limit: int = 200) -> str:
    return " ".join(printable(text[: limit * 4]).split())[:limit]


def pack(blocks: Iterable[Block], unit: str = "", *, by_line: bool = False, between: str = "\n\n") -> Iterator[Chunk]:
    """Pack blocks into chunks. A heading begins a chunk, and is part of the place of those under it.

    `unit` is what blocks are numbered by. With `by_line`, a block spans as many units as it has lines.
    """
    headings: list[tuple[int, str]] = []
    held: list[Block] = []
    size = 0

    def chunk() -> Chunk:
        first = min(each.first for each in held)  # A wide table's rows come again for each band of its columns.
        last = max(each.first + (each.text.count("\n") if by_line else 0) for each in held)
        span = unit and (f"{unit} {first}" if first == last else f"{unit}s {first}-{last}")
        place = ", ".join(filter(None, [" > ".join(name for _, name in headings), span]))
        text = between.join(each.text for each in held)
        return Chunk(printable(text if text.startswith(held[0].header) else f"{held[0].header}\n{text}"), place)

    for whole in blocks:
        for block in _pieces(whole, by_line):
            if held and _ends_before(held[-1], size, block):
                yield chunk()
                held, size = [], 0
            if block.level:
                name = one_line(block.text.partition("\n")[0], _MAX_HEADING_CHARS).strip("# ")
                headings = [*(each for each in headings if each[0] < block.level), (block.level, name)]
            size += len(block.text) + len(between) + (0 if held else len(block.header))
            held.append(block)
    if held:
        yield chunk()


def _ends_before(last: Block, size: int, block: Block) -> bool:
    usual = CHUNK_CHARS.get()
    if last.level:  # A heading stays with what follows it.
        return size > usual // 4
    slight = min(size, len(block.text)) < usual // 4 and size < usual
    return bool(block.level) or size + len(block.text) > (usual * 5 // 4 if slight else usual)


def _pieces(block: Block, by_line: bool) -> Iterator[Block]:
    """Split a long block into pieces of about equal length, so that none is tiny."""
    text, start, line, usual = block.text, 0, block.first, CHUNK_CHARS.get()
    while start < len(text):
        left = len(text) - start
        end = len(text) if left <= usual * 5 // 4 else _cut(text, start, left // ceil(left / usual))
        if block.header:  # Its lines are rows, which stay whole.
            end = text.find("\n", end - 1, end + usual) + 1 or (len(text) if len(text) <= end + usual else end)
        piece = text[start:end]
        if kept := piece.rstrip().lstrip("\n"):
            skipped = len(piece) - len(piece.lstrip("\n")) if by_line else 0
            yield Block(kept, line + skipped, block.level if start == 0 else 0, block.header)
        start, line = end, line + (piece.count("\n") if by_line else 0)


def _cut(text: str, start: int, length: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, start + length * 2 // 3, start + length * 6 // 5)]:
            return min(ends, key=lambda end: abs(end - start - length))
    return start + length
