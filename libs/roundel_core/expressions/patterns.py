"""Regular expressions that people write, which can neither hang nor take all memory."""

import re
from math import prod

import regex

_SECONDS = 0.1
_MAX_EXPANSION = 1_000_000

_COUNT = re.compile(r"(.?)\{([0-9]{1,12})", re.DOTALL)
_VERBOSE = re.compile(r"\(\?[a-zA-Z0-9]*x")


def flaw_in(pattern: object) -> str | None:
    """Return why a pattern is invalid, if it is. Compiling expands counted repeats, so their size is checked first."""
    if not isinstance(pattern, str):
        return "Give a regular expression here, as text."
    counts = [(before, max(1, int(count))) for before, count in _COUNT.findall(pattern)]
    nested = prod(count for before, count in counts if before == ")")
    if len(pattern) * nested * max((count for before, count in counts if before != ")"), default=1) > _MAX_EXPANSION:
        return "This repeats too much. Use smaller counts in { }, or + and *."
    if _VERBOSE.search(pattern):
        return "The flag x is not supported. Write it on one line."
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        return f"This is not a regular expression: {error}."
    return None


def found(pattern: str, text: str) -> bool:
    """Whether a valid pattern matches anywhere in the text. Raises `TimeoutError` if it backtracks too long."""
    # The time is the whole process's, so no other thread may run meanwhile.
    return bool(regex.search(pattern, text, timeout=_SECONDS, concurrent=False))
