"""Content-defined chunking, which gives the same pieces wherever a text is repeated."""

from pyfastcdc import FastCDC

LARGE_BYTES = 16 * 1024
"""A larger payload is stored and held in memory as deduplicated pieces."""
HUGE_BYTES = 256 * 1024
"""A larger payload is processed on a thread, and its event is published by reference."""

_CUTTER = FastCDC(4096)


def pieces_of(content: bytes) -> list[bytes]:
    return [bytes(chunk.data) for chunk in _CUTTER.cut_buf(content)]
