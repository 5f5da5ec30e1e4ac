"""A change to a file, as a reviewer is shown it."""

import difflib
import re

from roundel_tools.builtin.line_endings import plain

_CONTEXT = 3
_MAX_COMPARED = 2000
"""The most lines that are really compared, since that takes quadratic time."""


def unified_diff(name: str, before: str | None, after: str) -> str:
    """A unified diff, line ends aside. `before` is None for a new file."""
    old, new = (plain(text).removesuffix("\n").split("\n") if text else [] for text in (before, after))
    start = max(0, _common_prefix(old, new) - _CONTEXT)
    end = max(0, _common_prefix(old[start:][::-1], new[start:][::-1]) - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if old == new and before is not None:
        return f"No line of {name} would change."
    lines = [f"--- {'/dev/null' if before is None else name}", f"+++ {name}"]
    if len(old) + len(new) > _MAX_COMPARED:
        hunks = [f"@@ -1,{len(old)} +1,{len(new)} @@", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        hunks = list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[2:]
    return "\n".join(lines + [_shift_line_numbers(line, start) if line.startswith("@@") else line for line in hunks])


def _common_prefix(old: list[str], new: list[str]) -> int:
    """Count the leading lines that are equal."""
    return next(
        (nth for nth, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), min(len(old), len(new))
    )


def _shift_line_numbers(heading: str, lines: int) -> str:
    return re.sub(r"(?<=[-+])[0-9]+", lambda number: str(int(number[0]) + lines), heading)
