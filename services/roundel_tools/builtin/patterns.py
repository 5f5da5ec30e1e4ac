"""Compiles a model's regular expression.

Compiling writes each repetition out, and `regex` puts no bound on the memory for that: thirty characters can take all
that a machine has. So a pattern with a group or a count is tried first in a process with limits.
"""

import sys
from pathlib import Path

import regex

from roundel.tools import ToolError
from roundel_sandbox import SandboxJob, SandboxLimits, run_unconfined

_LIMITS = SandboxLimits(seconds=3, memory_bytes=48 * 1024 * 1024)
_TRIAL = """
import sys, regex
try:
    regex.compile(sys.stdin.buffer.read().decode(), int(sys.argv[1]))
except (regex.error, ValueError, KeyError):
    pass
"""
_RECURSION = regex.compile(r"(?<!\\)(?:\\\\)*\(\?(?:R|[+-]?\d|&|P[>&])")


def compiled(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    # In verbose mode, blanks and comments may stand anywhere.
    forms = (pattern, regex.sub(r"\s", "", pattern), regex.sub(r"\s|#.*", "", pattern))
    if any(map(_RECURSION.search, forms)):  # A match can take a gigabyte before its time is up.
        raise ToolError("The pattern calls itself or one of its groups. Write the group out instead.")
    flags = regex.IGNORECASE if ignore_case else 0
    if ("(" in pattern or "{" in pattern) and not _fits(pattern, flags):
        raise ToolError("The pattern is too large to compile. Use smaller {counts}, and nest less.")
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except (regex.error, ValueError, KeyError, RecursionError) as error:  # The middle two: flags that clash.
        raise ToolError(f"The pattern is not a regular expression: {error}.") from None


def _fits(pattern: str, flags: int) -> bool:
    command = [sys.executable, "-P", "-S", "-c", _TRIAL, str(int(flags))]
    environment = {"PYTHONPATH": str(Path(regex.__file__).parents[1])}
    job = SandboxJob(command, stdin=pattern.encode(), environment=environment, limits=_LIMITS)
    return run_unconfined(job).exit_code == 0
