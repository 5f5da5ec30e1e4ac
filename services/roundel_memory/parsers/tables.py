"""A table of any format as blocks, such that every chunk has the names of its values' columns.

Where the header is certain, a row is `Part: Hinge; Net: 10`. Where the first row may be data like the others, that
would be a wrong statement, so a row is `Hinge | 10`, and each chunk repeats the first.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from roundel_memory.parsers.chunks import CHUNK_CHARS, Block, pack

MAX_NAME_CHARS = 100
MAX_HEADER_ROWS = 4

_NUMBER = re.compile(r"[\W_]*+\d[\W\d]*+")
_YEAR = re.compile(r"(19|20)\d\d")
_SAMPLE_ROWS = 50


class Merged(str):
    """The text of a merged cell. The very same object stands in each place that the cell covers."""


class Row(NamedTuple):
    number: int
    cells: Sequence[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def values(self) -> list[str]:
        """The texts of the cells that are not empty. A merged cell appears once."""
        return [cell for column, cell in enumerate(self.cells) if cell and not self.continues(column)]

    def continues(self, column: int) -> bool:
        """True if the cell to the left covers this column too."""
        return column > 0 and isinstance(self.cell(column), Merged) and self.cell(column) is self.cell(column - 1)

    def could_be_header(self) -> bool:
        return not any(is_number(cell) and not _YEAR.fullmatch(cell) for cell in self.cells)


def is_number(cell: str) -> bool:
    """True for an amount, a date or a time: digits without letters."""
    return bool(_NUMBER.fullmatch(cell))


def table_blocks(rows: Sequence[Row], header_rows: int = 0) -> Iterator[Block]:
    """Yield a table's rows as blocks. `header_rows` is how many rows the file marks as the header, if any."""
    header_rows = sum(any(row.cells) for row in rows[:header_rows])
    rows = [row for row in rows if any(row.cells)]
    titles = next((nth for nth, row in enumerate(rows) if not _is_title(row)), len(rows))
    yield from (Block(row.values()[0], row.number) for row in rows[:titles])
    rows, count = rows[titles:], max(header_rows - titles, 1)
    while count < MAX_HEADER_ROWS and names_groups(rows[count - 1 : count + 2]):
        count += 1
    head, body = rows[:count], rows[count:]
    is_wide = bool(body) and _too_wide(head, body)
    if body and (header_rows > titles or _is_header(head, body) or (is_wide and head[0].could_be_header())):
        names = _names(head)
        yield from _unused(head, body, names)
        for row in body:
            if row.cells != head[0].cells:  # As at the top of each printed page.
                yield from _named(names, row)
    elif rows:
        for band in _bands(rows, count) if is_wide else [rows]:
            yield from _between_bars(band[:count], band[count:])


def names_groups(rows: Sequence[Row]) -> bool:
    """True if the first of three rows names groups of columns, the second names each column, and the third is data."""
    if len(rows) < 3 or not (rows[0].could_be_header() and rows[1].could_be_header()) or _is_title(rows[1]):
        return False
    upper, lower, data = rows
    first = next(column for column, cell in enumerate(upper.cells) if cell)
    grouped = [
        column
        for column in range(first + 1, len(lower.cells))
        if lower.cells[column] and not lower.continues(column) and (upper.continues(column) or not upper.cell(column))
    ]
    corner_is_shared = not lower.cell(0) or (isinstance(lower.cell(0), Merged) and lower.cell(0) is upper.cell(0))
    return bool(grouped) and (corner_is_shared or any(is_number(data.cell(column)) for column in grouped))


def _is_title(row: Row) -> bool:
    """True if the row is a title: one merged cell from edge to edge."""
    return len(row.cells) > 1 and isinstance(row.cells[0], Merged) and row.cells[0] is row.cells[-1]


def _is_header(head: Sequence[Row], body: Sequence[Row]) -> bool:
    """True if `head` certainly names the columns. A narrow table may be a form, whose names run down its side."""
    names, sample = _names(head), body[:_SAMPLE_ROWS]
    if (width := len(names)) < 3 or not head[0].could_be_header() or len({*names} - {""}) * 2 <= width:
        return False
    columns = ([cell for row in sample if (cell := row.cell(column))] for column in range(width))
    has_numbers = any(len(cells) > 1 and all(map(is_number, cells)) for cells in columns)
    return has_numbers or len(head) > 1 or width > 4 or len(sample) > 10


def _too_wide(head: Sequence[Row], body: Sequence[Row]) -> bool:
    """True if a row of bars would be split across chunks, and so could not be matched to the header."""
    usual = CHUNK_CHARS.get()
    wide = len(head[0].cells) > 2
    return wide and (len(_with_bars(head[0])) > usual // 2 or any(len(_with_bars(row)) > usual for row in body))


def _bands(rows: Sequence[Row], header_rows: int) -> Iterator[list[Row]]:
    """Split a wide table, such as one with a column for each day, into narrow ones that each keep its first column."""
    bands: list[list[int]] = [[]]
    used, room = 0, CHUNK_CHARS.get() // 3 // header_rows
    for column in range(1, max(len(row.cells) for row in rows)):
        width = max(len(row.cell(column)) for row in rows) + len(" | ")
        if bands[-1] and used + width > room:
            bands, used = [*bands, []], 0
        bands[-1].append(column)
        used += width
    for band in bands:
        yield [Row(row.number, [row.cell(column) for column in (0, *band)]) for row in rows]


def _between_bars(head: Sequence[Row], body: Sequence[Row]) -> Iterator[Block]:
    line = "{}" if all(row.cell(0) for row in (*head, *body)) else "| {} |"  # Or an empty first cell looks like none.
    header = "\n".join(line.format(_with_bars(row)).rstrip() for row in head)
    yield Block(header, head[0].number)
    repeated = header if len(header) <= CHUNK_CHARS.get() // 2 else ""
    yield from (Block(line.format(_with_bars(row)), row.number, header=repeated) for row in body)


def _with_bars(row: Row) -> str:
    return row.cells[0] if _is_title(row) else " | ".join(cell.replace("|", "\\|") for cell in row.cells)


def _names(head: Sequence[Row]) -> list[str]:
    """Name each column. A group's name, as in `Fee Net`, extends over the empty cells to its right."""
    levels: list[list[str]] = []
    for nth, row in enumerate(head, 1):
        level: list[str] = []
        levels.append(level)
        for column in range(max(len(each.cells) for each in head)):
            reaches = nth < len(head) and level and head[-1].cell(column) and head[-1].cell(column - 1)
            level.append(row.cell(column) or (level[-1] if reaches else ""))
    return [" ".join(dict.fromkeys(filter(None, parts)))[:MAX_NAME_CHARS] for parts in zip(*levels, strict=True)]


def _unused(head: Sequence[Row], body: Sequence[Row], names: Sequence[str]) -> Iterator[Block]:
    """Yield the header itself if a name was truncated, or if half of the columns have no value, as on a blank form."""
    used = {column for row in body[:_SAMPLE_ROWS] for column, cell in enumerate(row.cells) if cell}
    unused = sum(bool(name) and column not in used for column, name in enumerate(names))
    if unused * 2 >= len(names) or MAX_NAME_CHARS in map(len, names):
        yield from (Block(_with_bars(row), row.number) for row in head)


def _named(names: Sequence[str], row: Row) -> Iterator[Block]:
    """Write a row as `name: value` pairs. A long row is split between values, and each part repeats the first pair."""
    if _is_title(row):
        yield Block(row.cells[0], row.number)
        return
    named = zip(chain(names, repeat("")), row.cells, strict=False)
    pairs = [(name and f"{name}: ", cell) for name, cell in named if cell]
    usual, whole = CHUNK_CHARS.get(), "; ".join([name + cell for name, cell in pairs])
    if len(whole) <= usual:
        yield Block(whole, row.number)
        return
    key = "".join(pairs[0]) if len("".join(pairs[0])) <= usual // 4 else ""
    held = key
    for name, cell in pairs[bool(key) :]:
        for piece in _pieces(cell, max(usual - len(key) - len(name), usual // 2) * 4 // 5):
            if held != key and len(held) + len(name) + len(piece) > usual:
                yield Block(held, row.number)
                held = key
            held += f"{'; ' * bool(held)}{name}{piece}"
    yield Block(held, row.number)


def _pieces(cell: str, chars: int) -> list[str]:
    token = CHUNK_CHARS.set(chars)
    try:
        return [chunk.text for chunk in pack([Block(cell)])]
    finally:
        CHUNK_CHARS.reset(token)
