"""What a tool prints lands among the worker's logs, so it is scrubbed as they are."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from roundel_contracts.scrubbing import Scrubber


class _Scrubbed:
    def __init__(self, stream: TextIO, scrubber: Callable[[], Scrubber]) -> None:
        self._stream = stream
        self._scrubber = scrubber

    def write(self, text: str) -> int:
        self._stream.write(self._scrubber().text(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def scrubbed_printing(scrubber: Callable[[], Scrubber]) -> Iterator[None]:
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (_Scrubbed(stream, scrubber) for stream in streams)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
