"""Reading and writing one file."""

import os
import shutil
from pathlib import Path
from typing import Annotated

from pydantic import Field

from roundel.tools import NOT_DONE, UNKNOWN, Reconciled, ToolContext, ToolError, tool
from roundel_project.text import NotText, decode

MAX_FILE_BYTES = 32 * 1024 * 1024


def text_of(file: Path, name: str) -> str:
    if not file.is_file():  # A pipe or a device would never end.
        raise ToolError(f"{name!r} is a folder." if file.is_dir() else f"There is no file {name!r}.")
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name!r} is over 32 MiB.")
        return decode(file.read_bytes())[0]
    except NotText as error:
        raise ToolError(f"{name!r} cannot be read. {error}") from None
    except OSError as error:
        raise ToolError(f"{name!r} cannot be read: {error.strerror}.") from None


@tool(effect="read")
def read_file(
    ctx: ToolContext,
    path: str,
    offset: Annotated[int, Field(ge=1, description="The first line to read.")] = 1,
    limit: Annotated[int | None, Field(ge=1, description="How many lines to read.")] = None,
) -> str:
    """Read a text file, or some of its lines."""
    lines = text_of(ctx.path(path), path).split("\n")
    end = len(lines) if limit is None else offset - 1 + limit
    return "\n".join(lines[offset - 1 : end]) + ("\n" if end < len(lines) else "")


@tool(effect="write", resource=lambda ctx, path: ctx.path(path, write=True))
def write_file(ctx: ToolContext, path: str, content: str) -> str:
    """Write a text file, replacing any that is there. Folders are made as needed."""
    file = ctx.path(path, write=True)
    if file.exists() and not file.is_file():
        raise ToolError(f"{path!r} is there already, and is not a file.")
    draft = file.with_name(f".{ctx.idempotency_key}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(content.encode())
                stream.flush()
                os.fsync(stream.fileno())
            if file.exists():
                shutil.copymode(file, draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ToolError(f"{path!r} cannot be written: {error.strerror}.") from None
    return _wrote(path, content)


@write_file.reconcile
def _was_it_written(ctx: ToolContext, path: str, content: str) -> str | Reconciled:
    """The file is replaced in one move, so it is never half written."""
    file = ctx.path(path, write=True)
    if not file.exists():
        return NOT_DONE
    return _wrote(path, content) if file.is_file() and file.read_bytes() == content.encode() else UNKNOWN


def _wrote(path: str, content: str) -> str:
    return f"Wrote {len(content.encode())} bytes to {path}."
