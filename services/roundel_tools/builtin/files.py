"""Reading, writing and editing one file. A file that is there keeps its encoding and its line ends."""

import os
import shutil
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from roundel.tools import NOT_DONE, UNKNOWN, Reconciled, ToolContext, ToolError, tool
from roundel_project.text import NotText, decode, encode_like
from roundel_tools.builtin.diff import unified_diff
from roundel_tools.builtin.line_endings import ended_like, lines_of, plain, replaced

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_REPLACEMENTS = 100_000


class TextFile(NamedTuple):
    content: bytes
    text: str
    encoding: str


def text_of(file: Path, name: str) -> str:
    """Read a file's text for display. Damaged characters are replaced, so the text must not be saved again."""
    return _read(file, name, "replace").text


@tool(effect="read", paths=["path"])
def read_file(
    ctx: ToolContext,
    path: str,
    offset: Annotated[int, Field(ge=1, description="The first line to read.")] = 1,
    limit: Annotated[int | None, Field(ge=1, description="How many lines to read.")] = None,
) -> str:
    """Read a text file, or some of its lines."""
    return "".join(lines_of(text_of(ctx.path(path), path))[offset - 1 :][:limit])


@tool(effect="write", paths=["path"], resource=lambda ctx, path: ctx.path(path, write=True), repeat_writes=True)
def write_file(
    ctx: ToolContext,
    path: str,
    content: str,
    verbatim: Annotated[bool, Field(description="Write UTF-8 with the line ends given, whatever was there.")] = False,
) -> str:
    """Write a text file, replacing any that is there but keeping its encoding and line ends. Folders are made."""
    file = ctx.path(path, write=True)
    encoded = _in_place_of(file, path, content, verbatim)
    save(ctx, file, path, encoded)
    return _wrote(path, encoded)


@write_file.preview
def _what_would_be_written(ctx: ToolContext, path: str, content: str, verbatim: bool) -> str:
    file = ctx.path(path, write=True)
    return unified_diff(path, text_of(file, path) if file.exists() else None, content)


@write_file.reconcile
def _was_it_written(ctx: ToolContext, path: str, content: str, verbatim: bool = False) -> str | Reconciled:
    """Compare the file with the content. It is replaced atomically, so it is never half written."""
    file = ctx.path(path, write=True)
    if not file.exists():
        return NOT_DONE
    encoded = _in_place_of(file, path, content, verbatim)
    same = file.is_file() and file.stat().st_size == len(encoded) and file.read_bytes() == encoded
    return _wrote(path, encoded) if same else UNKNOWN


@tool(effect="write", paths=["path"], resource=lambda ctx, path: ctx.path(path, write=True), repeat_writes=True)
def edit_file(
    ctx: ToolContext,
    path: str,
    old_string: Annotated[str, Field(min_length=1, description="The exact text to replace, with its indentation.")],
    new_string: str,
    replace_all: Annotated[bool, Field(description="Otherwise old_string must occur exactly once.")] = False,
) -> str:
    """Replace some text in a file. Any line end matches any other, and the file keeps its own."""
    file = ctx.path(path, write=True)
    saved = _read(file, path)
    text, count = _edited(saved, path, old_string, new_string, replace_all)
    save(ctx, file, path, _encoded(saved, path, text))
    return f"Replaced {count} {'occurrence' if count == 1 else 'occurrences'} in {path}."


@edit_file.preview
def _what_would_be_edited(ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool) -> str:
    saved = _read(ctx.path(path, write=True), path)
    return unified_diff(path, saved.text, _edited(saved, path, old_string, new_string, replace_all)[0])


def _edited(saved: TextFile, path: str, old_string: str, new_string: str, replace_all: bool) -> tuple[str, int]:
    text, old, new = plain(saved.text), plain(old_string), plain(new_string)
    if old == new:
        raise ToolError("old_string and new_string are the same, so nothing would change.")
    if not (count := text.count(old)):
        raise ToolError(f"old_string is not in {path!r}. Read the file again, and copy the text with its blanks.")
    if not replace_all and text.find(old) != text.rfind(old):  # Unlike the count, this sees matches that overlap.
        raise ToolError(f"old_string is in {path!r} more than once. Give more of the text, or set replace_all.")
    if count > MAX_REPLACEMENTS or len(text) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"That is over {MAX_REPLACEMENTS} replacements, or makes {path!r} over 32 MiB. Change less.")
    return replaced(saved.text, old, new), count


@edit_file.reconcile
def _was_it_edited(ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool) -> Reconciled:
    """Report "not done" if the new text is absent. Its presence proves nothing, as it may have been there before."""
    return UNKNOWN if plain(new_string) in plain(text_of(ctx.path(path, write=True), path)) else NOT_DONE


def save(ctx: ToolContext, file: Path, name: str, content: bytes) -> None:
    """Replace the file atomically."""
    draft = file.with_name(f".{ctx.idempotency_key}")
    try:
        if file.exists() and not file.is_file():
            raise ToolError(f"{name!r} is there already, and is not a file.")
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                if file.exists():
                    shutil.copymode(file, draft)
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ToolError(f"{name!r} cannot be written: {error.strerror}.") from None


def _read(file: Path, name: str, errors: str = "strict") -> TextFile:
    try:
        if not file.is_file():  # A pipe or a device would never end.
            raise ToolError(f"{name!r} is a folder." if file.is_dir() else f"There is no file {name!r}.")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name!r} is over 32 MiB.")
        content = file.read_bytes()
        return TextFile(content, *decode(content, errors))
    except NotText as error:
        raise ToolError(f"{name!r} cannot be read. {error}") from error
    except OSError as error:
        raise ToolError(f"{name[:200]!r} cannot be read: {error.strerror}.") from None


def _in_place_of(file: Path, name: str, text: str, verbatim: bool) -> bytes:
    if verbatim:
        return text.encode()
    try:
        saved = _read(file, name)
    except ToolError:  # There is no text whose form could be kept.
        return text.encode()
    if "\r" in saved.text and "\r" not in text:  # Whoever writes "\r" has chosen the line ends.
        text = ended_like(saved.text, text)
    return _encoded(saved, name, text)


def _encoded(saved: TextFile, name: str, text: str) -> bytes:
    try:
        return encode_like(saved.content, saved.encoding, text)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{name!r} is in {saved.encoding}, which has no {text[error.start]!r}. "
            "Do without it, or convert the file to UTF-8: write it whole, with `verbatim`."
        ) from None


def _wrote(path: str, content: bytes) -> str:
    return f"Wrote {len(content)} bytes to {path}."
