"""CSV, JSON Lines and notebooks. Each value is written beside its name, so that a chunk makes sense alone."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from roundel_contracts.base import Json
from roundel_memory.parsers.chunks import Block, ParsedFile, UnparsableFile, left_out_note, one_line, pack
from roundel_memory.parsers.sheets import SAMPLE_ROWS, header_among, sheet_blocks
from roundel_memory.parsers.tables import MAX_NAME_CHARS, Row, is_number
from roundel_memory.parsers.text import normalise_text, read_text

_DELIMITERS = "\t;,|"
_DECLARED = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


def read_csv(text: str) -> ParsedFile:
    """Parse CSV, with rows numbered as a spreadsheet shows them."""
    declared = _DECLARED.match(text)
    body = text[declared.end() :] if declared else text
    try:
        delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda each: _regularity(body, each))
        rows = list(_rows(body, delimiter))
    except (csv.Error, ValueError):  # Such as a quote that never closes. The words are still worth finding.
        return read_text(body)
    if len(rows) < 2:
        return read_text(body)
    at = header_among(rows[:SAMPLE_ROWS])
    if at == len(rows) - 1 or all(map(is_number, rows[at].values())):
        return read_text(body)
    title = one_line(" ".join(rows[0].values())) if at else ""
    return ParsedFile(title, tuple(pack(sheet_blocks(rows, has_header=True), "row", between="\n")))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    for number, row in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
        if any(cells := [" ".join(cell.split()) for cell in row]):
            yield Row(number, cells)


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """Score a delimiter: how many of the first rows it splits into the same number of cells, and that number."""
    rows = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True), SAMPLE_ROWS)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def read_json_lines(text: str) -> ParsedFile:
    return ParsedFile("", tuple(pack(_records(text), "line", between="\n")))


def _records(text: str) -> Iterator[Block]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            values = list(_leaves(json.loads(line, strict=False, parse_float=str, parse_int=str), ""))
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "it is nested too deeply"
            raise UnparsableFile(f"Line {number} is not JSON ({cause}). Mend or remove that line.") from None
        yield Block("; ".join(values), number)


def _leaves(value: Json, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (f"{path}.{key}" if path else key)[-MAX_NAME_CHARS:])
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value not in (None, ""):
        shown = value if isinstance(value, str) else json.dumps(value)
        yield f"{path}: {shown}" if path else shown


def read_notebook(text: str) -> ParsedFile:
    """A Jupyter notebook's cells, and what they printed."""
    blocks: list[Block] = []
    missing: list[str] = []
    try:
        for number, cell in enumerate(json.loads(text)["cells"], 1):
            shown = [output.get("data", output) for output in cell.get("outputs", ())]
            texts = [cell["source"], *(each.get("text") or each.get("text/plain", "") for each in shown)]
            blocks += (Block(normalise_text("".join(lines)), number) for lines in texts)
            missing += ("pictures" for each in shown for kind in each if kind.startswith("image/"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnparsableFile("It is corrupt, or not a notebook. Save it again from Jupyter.") from None
    return ParsedFile("", tuple(pack(blocks, "cell")), left_out_note(missing))
