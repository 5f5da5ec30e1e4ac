"""A change to a file, as a reviewer is shown it."""

import difflib
import re

from roundel_tools.builtin.line_endings import plain

_CONTEXT = 3
_MOST_COMPARED = 2000
"""Comparing takes time that grows with the square of the lines that differ."""


def difference(name: str, before: str | None, after: str) -> str:
    """A unified diff, line ends aside. `before` is None for a new file."""
    old, new = (plain(text).removesuffix("\n").split("\n") if text else [] for text in (before, after))
    start = max(0, _alike(old, new) - _CONTEXT)
    end = max(0, _alike(old[start:][::-1], new[start:][::-1]) - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if old == new and before is not None:
        return f"No line of {name} would change."
    lines = [f"--- {'/dev/null' if before is None else name}", f"+++ {name}"]
    if len(old) + len(new) > _MOST_COMPARED:
        hunks = [f"@@ -1,{len(old)} +1,{len(new)} @@", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        hunks = list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[2:]
    return "\n".join(lines + [_moved(line, start) if line.startswith("@@") else line for line in hunks])


def _alike(old: list[str], new: list[str]) -> int:
    """How many of their first lines."""
    return next(
        (nth for nth, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), min(len(old), len(new))
    )


def _moved(heading: str, lines: int) -> str:
    return re.sub(r"(?<=[-+])[0-9]+", lambda number: str(int(number[0]) + lines), heading)
