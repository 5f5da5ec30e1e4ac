"""Turns the text of arguments and options into inputs, budgets, attachments and filters."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from roundel import File
from roundel.resources.options import RunFilters
from roundel_cli.errors import CommandError
from roundel_contracts.base import Json
from roundel_project.text import NotText
from roundel_project.text import decode as decode_text
from roundel_values.attachments import AttachmentContent, BadAttachment
from roundel_values.json_values import BadValue, parse

_AGE = re.compile(r"([0-9]{1,9})([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_input(text: str | None, as_text: bool) -> Json:
    if text == "-":
        try:
            text, _ = decode_text(sys.stdin.buffer.read())
        except NotText as error:
            raise CommandError(f"Standard input cannot be read. {error}") from None
    if text is None or as_text or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return parse(text)
    except BadValue as error:
        if text.lstrip().startswith("["):  # As in "[urgent] Refund order 7".
            return text
        raise CommandError(f"The input begins like JSON, but is not: {error}. Mend it, or add --text.") from None


def parse_arguments(text: str, example: str) -> dict[str, Json]:
    """The arguments of a tool or an action, from a JSON object or from `-`."""
    try:
        arguments = parse(parse_input(text, as_text=True))
    except BadValue as error:
        raise CommandError(f"The arguments are not a JSON object: {error}.") from None
    if not isinstance(arguments, dict):
        raise CommandError(f"Give the arguments as a JSON object, such as '{example}'.")
    return arguments


def parse_budget(pairs: Sequence[str] | None) -> dict[str, Json] | None:
    budget = {}
    for pair in (each for given in pairs or () for each in given.split(",")):
        key, equals, value = pair.partition("=")
        if not equals:
            raise CommandError(
                f"Give a budget as usd=1.5, tokens=50000, steps=20, seconds=60 or on_limit=ask, not {pair!r}."
            )
        try:
            budget[key.strip()] = parse(value)
        except BadValue:
            budget[key.strip()] = value.strip()
    return budget or None


def attach_files(content: Json, files: Sequence[Path], images: Sequence[Path] = ()) -> Json:
    """One list of the content and then the files, or the content alone if there are none."""
    if not (files or images):
        return content
    return [*([] if content is None else [content]), *map(_image, images), *map(_file, files)]


def _file(path: Path) -> File:
    try:
        return File(path)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except BadAttachment as error:
        raise CommandError(str(error)) from None


def _image(path: Path) -> File:
    if AttachmentContent.of((file := _file(path)).read_bytes()).media_type.startswith("image/"):
        return file
    raise CommandError(f"{path} is not a PNG, JPEG, GIF or WebP image.")


def parse_filters(
    status: str | None,
    target: str | None,
    thread: str | None,
    q: str | None,
    metadata: Sequence[str] | None,
    error: str | None,
    started_by: str | None,
    since: str | None,
    until: str | None,
) -> RunFilters:
    return RunFilters(
        status=status, target=target, thread=thread, q=q, metadata=parse_metadata(metadata), error=error,
        started_by=started_by, since=_parse_time(since), until=_parse_time(until),
    )  # fmt: skip


def parse_metadata(pairs: Sequence[str] | None) -> dict[str, str]:
    """Metadata from `KEY=VALUE` pairs. Each value stays text, exactly as it was written."""
    metadata: dict[str, str] = {}
    for key, equals, value in (pair.partition("=") for pair in pairs or ()):
        if not (key and equals) or key in metadata:
            raise CommandError(f"Give each --metadata as KEY=VALUE, and each key once: {key + equals + value!r}.")
        metadata[key] = value
    return metadata


def _parse_time(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := _AGE.fullmatch(text):
            return datetime.now(UTC) - timedelta(seconds=int(age[1]) * _SECONDS[age[2]])
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise CommandError(
            f"{text!r} is no time. Give one such as 2026-05-01T09:30, or an age such as 90m, 2h or 7d."
        ) from None


def parse_object(option: str, given: Iterable[str]) -> dict[str, Json]:
    """One object from `KEY=VALUE` pairs and JSON objects. A value is text, unless it is `true` or `false`."""
    found: dict[str, Json] = {}
    for each in given:
        key, equals, value = each.partition("=")
        if each.lstrip().startswith("{"):
            try:
                found |= parse(each)
            except BadValue as error:
                raise CommandError(f"{option} is not JSON: {error}.") from None
        elif key and equals:
            found[key] = {"true": True, "false": False}.get(value, value)
        else:
            raise CommandError(f"Give {option} as KEY=VALUE, or as a JSON object.")
    return found
