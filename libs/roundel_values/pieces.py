"""Cuts bytes at places that their content decides, so that a text gives the same pieces wherever it is repeated."""

from pyfastcdc import FastCDC

LARGE_BYTES = 16 * 1024
"""Anything larger is stored and held as pieces, each of them once."""
HUGE_BYTES = 256 * 1024
"""Work on anything larger is done on a thread, and such an event is published by reference."""

_CUTTER = FastCDC(4096)


def pieces_of(content: bytes) -> list[bytes]:
    return [bytes(chunk.data) for chunk in _CUTTER.cut_buf(content)]
