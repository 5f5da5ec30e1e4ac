"""Hides the values of fields that are named like secrets, in what people read."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any

from roundel_values.json_values import as_text, shorten

MASK = "***"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET = re.compile(r"\b(secrets?|token|passwords?|passwd|credentials?|api ?keys?|authorization)\b")
_STEMS = (b"secret", b"token", b"passw", b"credential", b"key", b"authorization")
_KEY = re.compile(r"""(["'])([\w .:/-]{1,100}+)(\\{0,15}+)\1\s{0,20}+:\s{0,20}+""")
"""A key in JSON text: its quote, its name, and the backslashes before each quote if the JSON is inside a string."""
_NUMBER = re.compile(r"-?[0-9][0-9.]*")
_OPENING = re.compile(r"""b?\\*+["']|[\[{(]""")
_MARK = re.compile(r"""(?<!\\)(\\*+)(["'\[\]{}()])""")
_MOST_MARKS = 10_000


def mask(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: MASK if names_a_secret(key) else mask(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mask(item) for item in value]
    return with_named_values(value, names_a_secret, lambda _: MASK) if isinstance(value, str) else value


def masked_summary(value: Any, limit: int) -> str:
    """The start of a value's text, masked and on one line. The rest of the value is never scanned."""
    room = most = 2 * limit + 1

    def start_of(item: Any) -> Any:
        nonlocal room
        room -= 1
        if isinstance(item, dict):
            members = takewhile(lambda _: room > 0, item.items())
            return {key: MASK if names_a_secret(key) else start_of(member) for key, member in members}
        if isinstance(item, list | tuple):
            return [start_of(member) for member in takewhile(lambda _: room > 0, item)]
        if isinstance(item, str):
            item = with_named_values(item, names_a_secret, lambda _: MASK, most)[:most]
            room -= len(item)
        return item

    return shorten(as_text(start_of(value)), limit)


def with_named_values(
    text: str, is_named: Callable[[str], bool], replace: Callable[[str], str], wanted: int = 0
) -> str:
    """Replace the values of the keys that `is_named` accepts, in JSON or a Python dictionary inside text.

    With `wanted`, only so many characters of the result are sure to be masked.
    """
    kept, done = list[str](), 0
    for key in _KEY.finditer(text) if ":" in text else ():
        if wanted and key.start() - done + sum(map(len, kept)) > wanted:
            break
        quote, name, escape = key.groups()
        if key.start() >= done and is_named(name) and (end := _end_of_value(text, key.end())):
            new = replace(text[key.end() : end].strip("\\\"'"))
            kept += [text[done : key.end()], f"{escape}{quote}{new}{escape}{quote}"]
            done = end
    return "".join([*kept, text[done:]]) if kept else text


def _end_of_value(text: str, start: int) -> int | None:
    """The end of the value at `start`, or None if there is none. A truncated or huge value ends with the text."""
    if not _OPENING.match(text, start):
        return number.end() if (number := _NUMBER.match(text, start)) else None
    depth, open_quote, escapes = 0, "", 0
    for found in islice(_MARK.finditer(text, start), _MOST_MARKS):
        backslashes, mark = found.groups()
        if mark not in "\"'":
            depth += 0 if open_quote else 1 if mark in "[{(" else -1
        elif not open_quote:
            open_quote, escapes = mark, len(backslashes)
        elif mark == open_quote and len(backslashes) % (2 * escapes + 2) == escapes:
            open_quote = ""
        if not depth and not open_quote:
            return found.end()
    return len(text)


def may_name_a_secret(content: bytes) -> bool:
    """A quick test of encoded JSON. If it is false, there is nothing to mask."""
    return any(map(content.lower().__contains__, _STEMS))


def names_a_secret(key: str) -> bool:
    return _has_a_secret_word(key[:100])


@lru_cache(maxsize=4096)
def _has_a_secret_word(key: str) -> bool:
    return bool(_SECRET.search(" ".join(_WORD.findall(key)).lower()))
