"""JSON values from outside, made safe to store once, where they come in."""

import hashlib
import json
import math
import re
from typing import Any, NoReturn

from roundel_contracts.base import Json
from roundel_contracts.digits import LONGEST_NUMBER, WrittenNumber, encode, holds_written, number

MAX_DEPTH = 64
"""The default limit on nesting."""

_SURROGATE = re.compile("[\ud800-\udfff]")


class BadValue(ValueError):
    """The value is not JSON that Roundel can store."""


class TooDeep(BadValue):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is nested more than {limit} levels deep")


def parse(text: bytes | str, max_depth: int = MAX_DEPTH) -> Json:
    """Read JSON in UTF-8, -16 or -32, with or without a byte order mark. Numbers keep their digits."""
    try:
        value = json.loads(
            text, parse_constant=_refuse_number, parse_float=number, parse_int=_integer, object_pairs_hook=_once
        )
    except RecursionError:
        raise TooDeep(max_depth) from None
    except ValueError as error:
        raise BadValue(str(error)) from None
    return clean(value, max_depth)


def clean(value: Json, max_depth: int = MAX_DEPTH) -> Json:
    """A copy that UTF-8 and JSON can hold. NUL stays; a lone surrogate becomes U+FFFD."""

    def copy(item: Json, room: int) -> Json:
        if isinstance(item, str):
            return clean_text(item)
        if isinstance(item, float) and not math.isfinite(item):
            return str(item)
        if not isinstance(item, dict | list | tuple):
            return item
        if room == 0:
            raise TooDeep(max_depth)
        if not isinstance(item, dict):
            return [copy(member, room - 1) for member in item]
        members: dict[Json, Json] = {}
        for key, member in item.items():
            name = clean_text(key) if isinstance(key, str) else key
            while name in members:  # Two keys that differed only in their surrogates both keep their value.
                name += "\ufffd"
            members[name] = copy(member, room - 1)
        return members

    return copy(value, max_depth)


def clean_text(text: str) -> str:
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value, lead=b"").decode()


def shorten(text: str, limit: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: limit * 2].split())
    return line if len(line) <= limit and len(text) <= limit * 2 else line[: limit - 1] + "…"


def digest(value: Json) -> str:
    """Equal for equal values, whatever the order of their keys and the spelling of their fractions."""
    value = _with_exact_numbers(value) if holds_written(value) else value
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _with_exact_numbers(value: Json) -> Json:
    """A number that a float would round becomes its digits beside a NaN, which no stored value holds."""
    if isinstance(value, dict):
        return {key: _with_exact_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_exact_numbers(item) for item in value]
    return [math.nan, value.canonical] if isinstance(value, WrittenNumber) and not value.fits_float else value


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number that JSON can hold")


def _integer(text: str) -> int:
    return int(text) if len(text) <= LONGEST_NUMBER else _refuse_number(f"{text[:20]}…")


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key[:80]!a} is given twice")
        members[key] = value
    return members
