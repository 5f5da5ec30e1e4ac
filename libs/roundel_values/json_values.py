"""Parses, bounds, cleans and hashes JSON values, so that input is made safe to store where it enters."""

import hashlib
import json
import math
import re
from typing import Any, NoReturn

from roundel_values.digits import LONGEST_NUMBER, WrittenNumber, encode, holds_written, number

MAX_DEPTH = 64
"""The default limit on nesting."""
MAX_VALUES = 250_000
_COUNTED_AT_ONCE = 64 * 1024

_SURROGATE = re.compile("[\ud800-\udfff]")


class BadValue(ValueError):
    """The value is not JSON that Roundel can store."""


class TooDeep(BadValue):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is nested more than {limit} levels deep")


class TooMany(BadValue):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it holds more than {limit} values (ROUNDEL_MAX_VALUES)")


def parse(text: bytes | str, max_depth: int = MAX_DEPTH, max_values: int | None = None) -> Any:
    """Read JSON in UTF-8, -16 or -32, with or without a byte order mark. Numbers keep their digits."""
    if max_values and len(text) > max_values:
        limit_values(text if isinstance(text, str) else text.decode(json.detect_encoding(text), "replace"), max_values)
    try:
        value = json.loads(
            text, parse_constant=_refuse_number, parse_float=number, parse_int=_integer, object_pairs_hook=_once
        )
    except RecursionError:
        raise TooDeep(max_depth) from None
    except ValueError as error:
        raise BadValue(str(error)) from None
    return clean(value, max_depth)


def limit_values(text: str, most: int) -> None:
    """Raise `TooMany` if JSON text has over `most` values, without parsing it. Even short values take memory."""
    if len(text) <= most:
        return
    count, in_a_string, text = 1, False, text.replace("\\\\", "").replace('\\"', "")
    for start in range(0, len(text), _COUNTED_AT_ONCE):
        parts = text[start : start + _COUNTED_AT_ONCE].split('"')
        outside = "_".join(parts[in_a_string::2])
        count += sum(map(outside.count, ",[{")) - outside.count("[]") - outside.count("{}")
        in_a_string ^= len(parts) % 2 == 0
        if count > most:
            raise TooMany(most)


def within_depth(value: Any, max_depth: int) -> Any:
    """Return the value, or raise `TooDeep` if it is nested too deeply."""
    level = [value]
    for _ in range(max_depth + 1):
        if not (nested := [item for item in level if isinstance(item, (dict, list))]):
            return value
        level = [member for item in nested for member in (item.values() if isinstance(item, dict) else item)]
    raise TooDeep(max_depth)


def is_larger_than(value: Any, size: int) -> bool:
    """Whether the value's JSON is roughly longer than `size`. The time that this takes is bounded by `size`."""
    waiting = [value]
    for item in waiting:
        if isinstance(item, str):
            size -= len(item)
        elif isinstance(item, (dict, list, tuple)) and (size := size - 8 * len(item)) >= 0:
            waiting += item.values() if isinstance(item, dict) else item
        if size < 0:
            return True
    return False


def clean(value: Any, max_depth: int = MAX_DEPTH) -> Any:
    """A copy that UTF-8 and JSON can hold. NUL stays; a lone surrogate becomes U+FFFD."""

    def copy(item: Any, room: int) -> Any:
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
        members: dict[Any, Any] = {}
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


def as_text(value: Any) -> str:
    """A string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else encode(value, lead=b"").decode()


def shorten(text: str, limit: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: limit * 2].split())
    return line if len(line) <= limit and len(text) <= limit * 2 else line[: limit - 1] + "…"


def digest(value: Any) -> str:
    """A hash of a JSON value that ignores the order of keys and the spelling of fractions."""
    value = _with_exact_numbers(value) if holds_written(value) else value
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _with_exact_numbers(value: Any) -> Any:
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
