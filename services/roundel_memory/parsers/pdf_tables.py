"""Finds the tables on a PDF page, which has only positioned words and lines: by their ruled lines, or by alignment."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from roundel_memory.parsers.tables import Merged, Row, is_number

_NEAR = 3.0
"""The distance in points within which two lines count as one."""
_MAX_RULES = 400
_MAX_LONE_CELLS = 3
_MAX_WORDS_IN_A_NAME = 4


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        height = self.top - self.bottom
        return height if height > 0.1 else 0.1

    def overlaps(self, other: "Box") -> bool:
        """True if the two boxes overlap horizontally."""
        return self.left < other.right and other.left < self.right

    def around(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


@dataclass(slots=True)
class Word:
    text: str
    space: str
    """The white space before the word."""
    box: Box


@dataclass
class Table:
    rows: list[Row]
    words: list[int]
    """The indexes of the page's words that are in the table."""
    columns: list[Box]


class _Rule(NamedTuple):
    at: float
    start: float
    end: float

    def passes(self, place: float) -> bool:
        return self.start - _NEAR <= place <= self.end + _NEAR


@dataclass(slots=True)
class _Cell:
    box: Box
    words: list[int]

    def take(self, other: "_Cell") -> None:
        self.box = self.box.around(other.box)
        self.words += other.words


def find_tables(words: Sequence[Word], lines: Sequence[Box], above: Table | None) -> list[Table]:
    """Find a page's tables. One that continues `above`, the previous page's last table, is given that one's header."""
    tables: list[Table] = []
    free = set(range(len(words)))
    for across, down in _grids(lines):
        if table := _ruled(words, sorted(free), across, down):
            tables.append(table)
            free -= set(table.words)
    earliest = min((min(table.words) for table in tables), default=len(words))
    tables += _aligned(words, _lines(words, sorted(free)), above, earliest)
    tables.sort(key=lambda table: min(table.words))
    if tables and above and _continues(tables[0], above):
        tables[0].rows.insert(0, above.rows[0])
    return tables


def has_loose_rows(words: Sequence[Word], tables: Sequence[Table]) -> bool:
    """True if, outside these tables, several lines have numbers side by side as a table's rows do."""
    free = sorted(set(range(len(words))).difference(*(table.words for table in tables)))
    lines = [line for line in _lines(words, free) if len(line) > 1]
    numbers = [sum(is_number(_text(words, cell.words)) for cell in line[1:]) for line in lines]
    return len(lines) > 2 and max(numbers) > 1


def _continues(table: Table, above: Table) -> bool:
    """True if the table has the columns of `above`, and begins with data where a header would be."""
    edges = [[edge for box in each.columns for edge in (box.left, box.right)] for each in (table, above)]
    same = len(edges[0]) == len(edges[1]) and all(abs(a - b) < _NEAR for a, b in zip(*edges, strict=True))
    has_no_numbers = all(row.could_be_header() for row in table.rows)
    is_headless = not table.rows[0].could_be_header() or (has_no_numbers and len(above.rows) > 20)
    return same and is_headless and table.rows[0].cells != above.rows[0].cells


def _text(words: Sequence[Word], chosen: Sequence[int]) -> str:
    return " ".join("".join(words[at].space + words[at].text for at in chosen).split())


def _grids(lines: Sequence[Box]) -> Iterator[tuple[list[_Rule], list[_Rule]]]:
    """Yield the horizontal and vertical rules of each connected set, the smallest set first."""
    across = _joined([_Rule(line.bottom, line.left, line.right) for line in lines if line.height < 1])
    down = _joined([_Rule(line.left, line.bottom, line.top) for line in lines if line.right - line.left < 1])
    grids: list[tuple[set[_Rule], list[_Rule]]] = []
    for rule in down if len(across) + len(down) <= _MAX_RULES else ():
        met, upright = {each for each in across if each.passes(rule.at) and rule.passes(each.at)}, [rule]
        for other in [grid for grid in grids if grid[0] & met]:
            grids.remove(other)
            met, upright = met | other[0], upright + other[1]
        grids.append((met, upright))
    yield from ((sorted(met), upright) for met, upright in sorted(grids, key=lambda grid: len(grid[0])) if met)


def _joined(pieces: list[_Rule]) -> list[_Rule]:
    """Join collinear pieces that touch into one rule."""
    places = _distinct([piece.at for piece in pieces])
    rules: list[_Rule] = []
    for piece in sorted(each._replace(at=places[bisect_left(places, each.at + 1e-6) - 1]) for each in pieces):
        if rules and rules[-1].at == piece.at and rules[-1].passes(piece.start):
            rules[-1] = rules[-1]._replace(end=max(rules[-1].end, piece.end))
        else:
            rules.append(piece)
    return [rule for rule in rules if rule.end - rule.start > 2 * _NEAR]


def _distinct(places: list[float]) -> list[float]:
    kept: list[float] = []
    for place in sorted(places):
        if not kept or place - kept[-1] > _NEAR:
            kept.append(place)
    return kept


def _ruled(words: Sequence[Word], free: list[int], across: list[_Rule], down: list[_Rule]) -> Table | None:
    """Read the table in a grid, if it holds one. Two cells are merged if no rule runs between them."""
    xs = _distinct([*(it.at for it in down), min(it.start for it in across), max(it.end for it in across)])
    ys = _distinct([*(it.at for it in across), min(it.start for it in down), max(it.end for it in down)])
    if len(xs) < 3 or len(ys) < 3:
        return None
    ys.reverse()
    walls = [[rule for rule in down if abs(rule.at - x) <= _NEAR] for x in xs]
    origins: dict[tuple[int, int], tuple[int, int]] = {}
    for row, (top, bottom) in enumerate(pairwise(ys)):
        ceiling = [rule for rule in across if abs(rule.at - top) <= _NEAR]
        for column, (left, right) in enumerate(pairwise(xs)):
            origins[row, column] = (row, column)
            if column and not any(rule.passes((top + bottom) / 2) for rule in walls[column]):
                origins[row, column] = origins[row, column - 1]
            elif row and not any(rule.passes((left + right) / 2) for rule in ceiling):
                origins[row, column] = origins[row - 1, column]
    held: dict[tuple[int, int], list[int]] = {}
    depths = [-y for y in ys]
    for at in free:
        box = words[at].box
        row, column = bisect_left(depths, -(box.top + box.bottom) / 2), bisect_left(xs, (box.left + box.right) / 2)
        if origin := origins.get((row - 1, column - 1)):
            held.setdefault(origin, []).append(at)
    if len({row for row, _ in held}) < 2 or len({column for _, column in held}) < 2:
        return None
    if any(_is_a_column(words, chosen) for chosen in held.values()):
        return None
    merged = {origin for place, origin in origins.items() if place != origin}
    texts = {origin: (Merged if origin in merged else str)(_text(words, chosen)) for origin, chosen in held.items()}
    rows = [Row(0, [texts.get(origins[row, at], "") for at in range(len(xs) - 1)]) for row in range(len(ys) - 1)]
    columns = [Box(left, ys[-1], right, ys[0]) for left, right in pairwise(xs)]
    return Table(rows, [at for chosen in held.values() for at in chosen], columns)


def _is_a_column(words: Sequence[Word], chosen: list[int]) -> bool:
    """True if a box holds numbers one above the other, as on a statement that has no rules between its rows."""
    lines = {round(words[at].box.bottom) for at in chosen}
    return len(lines) > 2 and all(is_number(words[at].text) for at in chosen)


def _phrases(words: Sequence[Word], chosen: Sequence[int]) -> list[_Cell]:
    """Runs of words on one line, with no gap wider than a few spaces."""
    runs: list[list[int]] = []
    last = None
    for at in chosen:
        box = words[at].box
        height = box.height
        if last and abs(box.bottom - last.bottom) < height / 2 and -1 < (box.left - last.right) / height < 0.7:
            runs[-1].append(at)
        else:
            runs.append([at])
        last = box
    phrases = []
    for run in runs:
        lefts, bottoms, rights, tops = zip(*[words[at].box for at in run], strict=True)
        phrases.append(_Cell(Box(min(lefts), min(bottoms), max(rights), max(tops)), run))
    return phrases


def _lines(words: Sequence[Word], chosen: Sequence[int]) -> list[list[_Cell]]:
    """Group words into lines of cells. A cell whose text wraps is usually written whole before the one to its right."""
    lines: list[list[_Cell]] = []
    for phrase in _phrases(words, chosen):
        box, line = phrase.box, lines[-1] if lines else []
        middle = (box.top + box.bottom) / 2
        if line and box.left > line[-1].box.right and middle > min(cell.box.bottom for cell in line):
            while len(line) == 1 and len(lines) > 1 and _begins_above(lines[-2], line[0], box):
                lines[-2][0].take(lines.pop()[0])
                line = lines[-1]
            line.append(phrase)
        elif len(line) > 1 and _wraps(line[-1], phrase, words) and box.left > line[-2].box.right:
            line[-1].take(phrase)
        else:
            lines.append([phrase])
    return lines


def _begins_above(line: list[_Cell], cell: _Cell, beside: Box) -> bool:
    """True if the line is the upper part of the cell, as is seen by what stands beside both."""
    return len(line) == 1 and line[0].box.overlaps(cell.box) and beside.top > line[0].box.bottom + 1


def _wraps(cell: _Cell, phrase: _Cell, words: Sequence[Word]) -> bool:
    is_close = abs(cell.box.bottom - phrase.box.top) < phrase.box.height / 2
    return is_close and cell.box.overlaps(phrase.box) and not is_number(_text(words, phrase.words))


def _aligned(words: Sequence[Word], lines: list[list[_Cell]], above: Table | None, earliest: int) -> Iterator[Table]:
    """Tables without a grid: a line of short names, and lines whose cells each stand under one of them."""
    at = 0
    while at < len(lines):
        head, rows = lines[at], []
        names = Row(0, [_text(words, cell.words) for cell in head])
        is_header = names.could_be_header() and all(len(cell.words) <= _MAX_WORDS_IN_A_NAME for cell in head)
        columns = [cell.box for cell in head]
        if len(head) > 1 and is_header:
            rows = _under(words, lines[at:], columns)
        elif len(head) > 1 and above and head[0].words[0] < earliest:
            rows = _under(words, lines[at:], columns := above.columns)
        table = Table(
            [Row(0, [_text(words, cell) for cell in row]) for row in rows],
            [each for row in rows for cell in row for each in cell],
            columns,
        )
        numbers = sum(not row.could_be_header() for row in table.rows)
        if (len(rows) > 2 and len(columns) > 2) or numbers > 1 or (numbers and len(columns) > 2):
            yield table
            held, above = set(table.words), None
            while at < len(lines) and lines[at][0].words[0] in held:
                at += 1
        else:
            at += 1


def _under(words: Sequence[Word], lines: list[list[_Cell]], columns: list[Box]) -> list[list[list[int]]]:
    """The words of each cell, for as many lines as fit the columns."""
    rows: list[list[list[int]]] = []
    reaches, above, whole = list(columns), lines[0], 0
    for line in lines:
        places = [_column(cell, columns, reaches) for cell in line]
        if len(line) == len(columns) and all(place in (nth, -1) for nth, place in enumerate(places)):
            places = list(range(len(line))) if places.count(-1) < len(line) else places
        gap = min(cell.box.bottom for cell in above) - max(cell.box.top for cell in line)
        if -1 in places or len(set(places)) < len(places) or gap > 3 * words[line[0].words[0]].box.height:
            break
        is_wrapped = len(line) == 1 and places[0] and any(_wraps(cell, line[0], words) for cell in above)
        if not (rows and is_wrapped):
            rows.append([[] for _ in columns])
        for place, cell in zip(places, line, strict=True):
            rows[-1][place] += cell.words
            reaches[place] = reaches[place].around(cell.box)
        above, whole = line, len(rows) if len(line) > 1 else whole
        if len(rows) - whole > _MAX_LONE_CELLS:
            break
    return rows[:whole]


def _column(cell: _Cell, columns: list[Box], reaches: list[Box]) -> int:
    """The one column whose name the cell stands under, or else whose other cells. Otherwise -1."""
    for boxes in (columns, reaches):
        if under := [nth for nth, box in enumerate(boxes) if box.overlaps(cell.box)]:
            return under[0] if len(under) == 1 else -1
    return -1
