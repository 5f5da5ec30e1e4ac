"""What a tool prints lands among the worker's logs, so it is scrubbed as they are."""

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from roundel_values.scrubber import Scrubber


class _Scrubbed:
    def __init__(self, stream: TextIO, scrubber: Scrubber) -> None:
        self._stream = stream
        self._scrubber = scrubber

    def write(self, text: str) -> int:
        self._stream.write(self._scrubber.text(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def scrub_printing(scrubber: Scrubber) -> None:
    sys.stdout, sys.stderr = (_Scrubbed(stream, scrubber) for stream in (sys.stdout, sys.stderr))
