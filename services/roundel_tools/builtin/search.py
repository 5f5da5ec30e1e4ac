"""Finding files by name and by content. Both are bounded in time and in what they return."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Annotated

from pydantic import Field

from roundel.tools import ToolContext, ToolError, tool
from roundel_project.text import BadEncoding
from roundel_tools.builtin.files import text_of
from roundel_tools.builtin.line_endings import lines_of
from roundel_tools.builtin.patterns import compiled
from roundel_tools.pipeline.environment import environment_of

SEARCH_SECONDS = 20
LINE_SECONDS = 1

_LINE_CHARS = 300
_NOT_SOURCE = ("node_modules", "__pycache__")

Limit = Annotated[int, Field(ge=1, le=100_000, description="The most results to give.")]


@tool(effect="read", paths=["path"])
def glob(
    ctx: ToolContext, pattern: Annotated[str, Field(max_length=1000)], path: str = ".", limit: Limit = 1000
) -> list[str]:
    """List the files under a folder whose paths match a pattern, such as **/*.py."""
    return _up_to(limit, (name for name, _ in _files(ctx, path, pattern)))


@tool(effect="read", paths=["path"])
def grep(
    ctx: ToolContext,
    pattern: Annotated[str, Field(max_length=1000, description="A regular expression.")],
    path: str = ".",
    include: Annotated[str, Field(max_length=1000, description="Search only files like this, such as *.py.")] = "*",
    ignore_case: bool = False,
    limit: Limit = 200,
) -> str:
    """Search a file, or the text files under a folder. Gives a line of path:number:text for each match."""
    expression, root = compiled(pattern, ignore_case), ctx.path(".")

    def matches() -> Iterator[str]:
        deadline = monotonic() + SEARCH_SECONDS
        for name, file in _files(ctx, path, include if "/" in include else f"**/{include}"):
            try:
                if environment_of(ctx).denies_reading(file.relative_to(root).as_posix()):
                    raise ToolError(f"A rule in roundel.yaml denies reading {name!r}.")
                lines = lines_of(text_of(file, name))
            except ToolError as error:
                if ctx.path(path) == file:
                    raise
                if isinstance(error.__cause__, BadEncoding):  # It is text, so it may hold a match.
                    yield f"[Not searched: {error}]"
                continue
            for number, line in enumerate(lines, 1):
                if expression.search(line.rstrip("\r\n"), timeout=LINE_SECONDS, concurrent=True):
                    yield f"{name}:{number}:{line.rstrip()[:_LINE_CHARS]}"
                _check_deadline(ctx, deadline)

    try:
        return "\n".join(_up_to(limit, matches()))
    except (TimeoutError, MemoryError):
        raise ToolError("The pattern takes too long. Avoid a repetition inside a repetition.") from None


def _files(ctx: ToolContext, path: str, pattern: str) -> Iterator[tuple[str, Path]]:
    """Each matching file, with its path from the root. Hidden folders count only if the pattern names them."""
    root, start = ctx.path("."), ctx.path(path)
    if start.is_file():
        yield start.relative_to(root).as_posix(), start
        return
    if not start.is_dir():
        raise ToolError(f"There is no file or folder {path!r}.")
    wanted = [part for part in pattern.split("/") if part not in ("", ".")]
    if pattern.startswith("/") or ".." in wanted:
        raise ToolError("A pattern stays under `path`. Name the folder in `path` instead.")
    deadline = monotonic() + SEARCH_SECONDS
    for folder, folders, names in os.walk(start):
        _check_deadline(ctx, deadline)
        above = Path(folder).relative_to(start).parts
        deeper = "**" in wanted or len(above) + 1 < len(wanted)
        folders[:] = sorted(f for f in folders if deeper and (f in wanted or not (f[0] == "." or f in _NOT_SOURCE)))
        for name in sorted(names):
            _check_deadline(ctx, deadline)
            if _matches(wanted, (*above, name)):
                shown = Path(folder, name).relative_to(root).as_posix()
                try:
                    yield shown, ctx.path(shown)
                except ToolError:
                    continue


def _matches(pattern: list[str], parts: tuple[str, ...]) -> bool:
    reached = {0}
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], piece)}):
            return False
    return len(parts) in reached


def _check_deadline(ctx: ToolContext, deadline: float) -> None:
    if ctx.cancelled or monotonic() > deadline:
        raise ToolError(f"The search was stopped, or took over {SEARCH_SECONDS} s. Search a smaller folder.")


def _up_to(limit: int, results: Iterator[str]) -> list[str]:
    found = list(islice(results, limit + 1))
    return found if len(found) <= limit else [*found[:limit], f"[Cut: there are more than {limit}.]"]
