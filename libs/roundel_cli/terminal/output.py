"""Prints for people and for programs. Text from runs stays text: it can move no cursor and hide nothing."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from roundel_contracts.base import Instant, Json
from roundel_contracts.views import Applied
from roundel_values.digits import dumps

out = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
err = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Escape control characters, and those that reverse or hide text."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def readable(value: Json) -> str:
    return safe(value if isinstance(value, str) else dumps(value, indent=2, ensure_ascii=False))


def local_time(instant: Instant) -> str:
    return f"{instant.astimezone():%F %T}"


def print_json(value: object) -> None:
    print(dumps(value, indent=2))


def print_result(value: Json) -> None:
    """Print a run's output: escaped on a terminal, and exact in a pipe, where a program reads it."""
    if sys.stdout.isatty():
        print(readable(value))
    else:
        print(value if isinstance(value, str) else dumps(value, indent=2, ensure_ascii=False))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Print a table that is never wrapped or cut, so that an id can always be copied."""
    cells = [[safe(" ".join(str(cell).split())) for cell in row] for row in rows]
    if not cells:
        out.print(empty)
        return
    widths = [max(map(len, column)) for column in zip(heads, *cells, strict=True)]
    for row in (heads, *cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        out.print(line, style="bold" if row is heads else None)


def print_applied(applied: Iterable[Applied], empty: str = "") -> None:
    rows = (
        (it.name, it.version, "retired" if it.retired else "stored" if it.changed else "unchanged") for it in applied
    )
    print_table(("NAME", "VERSION", ""), rows, empty)


def print_status(message: str) -> None:
    err.print(safe(message))


def print_warning(message: str) -> None:
    err.print(Text.assemble(("warning: ", "yellow"), safe(message)))


def print_error(message: str) -> None:
    for line in message.splitlines():
        err.print(Text.assemble(("error: ", "bold red"), safe(line)))
