"""CSV and JSON Lines. Each value is written beside its name, so that a chunk makes sense alone."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from roundel_contracts.base import Json
from roundel_memory.reading.chunks import Block, Read, Unreadable, one_line, pack
from roundel_memory.reading.prose import read_text

_DELIMITERS = "\t;,|"
_DECLARED = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_NUMBER = re.compile(r"[-+\d.,]*")
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 10
_MAX_NAME_CHARS = 100


def read_csv(text: str) -> Read:
    """Rows are numbered as a spreadsheet shows them."""
    declared = _DECLARED.match(text)
    body = text[declared.end() :] if declared else text
    try:
        delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda each: _regularity(body, each))
        rows = _rows(body, delimiter)
        sample = list(islice(rows, _SAMPLE_ROWS))
        if len(sample) < 2:
            return read_text(body)
        at = _header_among(sample)
        names = [name[:_MAX_NAME_CHARS] for name in sample[at][1]]
        if at == len(sample) - 1 or all(map(_NUMBER.fullmatch, names)):
            return read_text(body)
        above = [Block(" ".join(filter(None, cells)), number) for number, cells in sample[:at]]
        below = (Block(_named(names, cells), number) for number, cells in chain(sample[at + 1 :], rows))
        return Read(one_line(above[0].text) if above else "", tuple(pack(chain(above, below), "row", between="\n")))
    except (csv.Error, ValueError):  # Such as a quote that never closes. The words are still worth finding.
        return read_text(body)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, without the empty cells at their ends."""
    for number, row in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
        cells = [" ".join(cell.split()) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows it cuts into the same number of cells, and that number."""
    rows = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True), _SAMPLE_ROWS)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_among(rows: list[tuple[int, list[str]]]) -> int:
    """The widest row if a blank one is above it, else the first of the usual width. Those before it are titles."""
    widths = [len(cells) for _, cells in rows]
    widest = widths.index(max(widths))
    if 0 < widest <= _MAX_TITLE_ROWS and rows[widest][0] > rows[widest - 1][0] + 1:
        return widest
    usual = max(set(widths), key=lambda width: (widths.count(width) * width, width))
    return next((nth for nth, (_, cells) in enumerate(rows) if usual <= len(cells) <= 2 * sum(map(bool, cells))), 0)


def _named(names: list[str], cells: list[str]) -> str:
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip_longest(names, cells) if cell)


def read_json_lines(text: str) -> Read:
    return Read("", tuple(pack(_records(text), "line", between="\n")))


def _records(text: str) -> Iterator[Block]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            values = list(_leaves(json.loads(line, strict=False, parse_float=str, parse_int=str), ""))
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "it is nested too deeply"
            raise Unreadable(f"Line {number} is not JSON ({cause}). Mend or remove that line.") from None
        yield Block("; ".join(values), number)


def _leaves(value: Json, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (f"{path}.{key}" if path else key)[-_MAX_NAME_CHARS:])
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value not in (None, ""):
        shown = value if isinstance(value, str) else json.dumps(value)
        yield f"{path}: {shown}" if path else shown
