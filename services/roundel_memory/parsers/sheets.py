"""Finds the tables on a spreadsheet or in a CSV file, which marks neither their headers nor where they end."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from roundel_memory.parsers.chunks import Block
from roundel_memory.parsers.tables import MAX_HEADER_ROWS, Row, is_number, names_groups, table_blocks

SAMPLE_ROWS = 200

_MAX_TITLE_ROWS = 10
_COMPARED_ROWS = 5


def sheet_blocks(rows: Sequence[Row], *, has_header: bool = False) -> Iterator[Block]:
    """Yield the blocks of a sheet's non-blank rows.

    With `has_header`, the longest table has one if it begins with words.
    """
    sections = _sections(rows)
    longest = max(sections, key=len)
    for section in filter(None, sections):
        table = _without_margins(section)
        at = header_among(table[:SAMPLE_ROWS])
        yield from (Block(" ".join(row.values()), row.number) for row in table[:at])
        named = has_header and section is longest and table[at].could_be_header()
        yield from table_blocks(table[at:], header_rows=int(named))


def header_among(rows: Sequence[Row]) -> int:
    """Return the index of the header. The rows before it are titles.

    It is the widest row if a blank row is above that, and otherwise the first row of the usual width.
    """
    widths = [_width(row) for row in rows]
    at = widths.index(max(widths))
    if not (0 < at <= _MAX_TITLE_ROWS and _follows_a_gap(rows, at) and rows[at].could_be_header()):
        usual = max(set(widths), key=lambda width: (widths.count(width) * width, width))
        full = (nth for nth, row in enumerate(rows) if usual <= widths[nth] <= 2 * sum(map(bool, row.cells)))
        at = next(full, 0)
    if at and not rows[at].could_be_header() and len(rows[at - 1].values()) > 1 and rows[at - 1].could_be_header():
        at -= not _follows_a_gap(rows, at)  # The last columns have no names.
    for _ in range(MAX_HEADER_ROWS - 1):
        is_title = at and len(rows[at - 1].values()) == 1 and rows[at - 1].cell(0)
        if at and not is_title and not _follows_a_gap(rows, at) and names_groups(rows[at - 1 : at + 2]):
            at -= 1
    return at


def _width(row: Row) -> int:
    """A row's width up to its last value. A merged title counts as one cell."""
    filled = [column for column, cell in enumerate(row.cells, 1) if cell]
    return filled[0] if len(row.values()) == 1 else filled[-1]


def _follows_a_gap(rows: Sequence[Row], at: int) -> bool:
    return rows[at].number > rows[at - 1].number + 1


def _sections(rows: Sequence[Row]) -> list[Sequence[Row]]:
    """Split a sheet into tables. A blank row ends a table only if a header follows it."""
    starts = [0]
    for at in range(1, len(rows)):
        if _follows_a_gap(rows, at):
            above = [row for row in rows[max(starts[-1], at - _COMPARED_ROWS) : at] if len(row.values()) > 1]
            below = [row for row in rows[at : at + _COMPARED_ROWS] if len(row.values()) > 1]
            in_pairs = all(_width(row) == 2 for row in (*above, *below))  # As `Author | Ann`, over two columns.
            could_end = len(above) > 1 or (above and in_pairs)
            if could_end and len(below) > 1 and _begins_a_table(above, below[0], below[1:], rows[starts[-1]]):
                starts.append(at)
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def _begins_a_table(above: Sequence[Row], row: Row, below: Sequence[Row], top: Row) -> bool:
    """True if `row` has words where the rows around it have numbers, or fills a column that was not in use."""

    def is_odd(column: int) -> bool:
        over, under = ([cell for each in rows if (cell := each.cell(column))] for rows in (above, below))
        is_new = not over and not top.cell(column)
        return is_new or any(len(cells) > 1 and all(map(is_number, cells)) for cells in (over[-2:], under[:2]))

    words = [column for column, cell in enumerate(row.cells) if cell and not is_number(cell)]
    is_one_value = len(below) == 1 and any(is_number(below[0].cell(column)) for column in words)
    return row.could_be_header() and (is_one_value or any(map(is_odd, words)))


def _without_margins(rows: Sequence[Row]) -> Sequence[Row]:
    """Remove the empty columns on both sides of a table."""
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    left, right = min(used), max(used) + 1
    return [Row(row.number, row.cells[left:right]) if left or len(row.cells) > right else row for row in rows]
