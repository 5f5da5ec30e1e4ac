"""Reads a long JSON text one value at a time. One call of a parser would hold the GIL until it had read all of it."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from roundel_values.digits import number

WINDOW_BYTES = 256 * 1024
"""How much text is decoded at a time."""

_DECODER = json.JSONDecoder(parse_float=number)
_SPACE = re.compile(r"[ \t\r\n]*")


class JsonReader:
    """A cursor in the JSON of an object or an array. Its methods raise `ValueError` where that is malformed."""

    def __init__(self, content: bytes) -> None:
        self._unread = memoryview(content)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text, self._at = "", 0

    def keys(self) -> Iterator[str]:
        """Yield each key of the object at the cursor. The caller reads its value before asking for the next."""
        for _ in self._members("{", "}"):
            if not isinstance(key := self.value(), str):
                raise ValueError("A key of the JSON is not a string.")
            self._take(":")
            yield key

    def items(self) -> Iterator[Any]:
        """Yield each item of the array at the cursor."""
        return (self.value() for _ in self._members("[", "]"))

    def value(self) -> Any:
        while True:
            self.peek()
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if self._text[end : end + 1] not in ".eE" or not self._unread:  # Otherwise a number may go on.
                    self._at = end
                    return value
            except json.JSONDecodeError:
                if not self._unread:
                    raise
            self._read_more()

    def peek(self) -> str:
        """Return the next character that is not white space, or an empty string at the end."""
        while (space := _SPACE.match(self._text, self._at)) and space.end() == len(self._text) and self._unread:
            self._read_more()
        self._at = space.end() if space else self._at
        return self._text[self._at : self._at + 1]

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._take(",")
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise ValueError(f"The JSON lacks a {character!r}.")
        self._at += 1

    def _read_more(self) -> None:
        """Double the text that is ahead, so that a large value is tried only a few times."""
        size = max(WINDOW_BYTES, len(self._text) - self._at)
        more, self._unread = self._unread[:size], self._unread[size:]
        self._text, self._at = self._text[self._at :] + self._decoder.decode(more, not self._unread), 0
