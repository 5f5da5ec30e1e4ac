"""The tool's output, shared by every engine in the benchmark.

A word is 2 to 9 random letters, so Postgres finds next to nothing to compress. Each call gives the next slice of a
text made once, and the slices come round again only after 4,096 calls: far beyond any compressor's window.
"""

import itertools
import random
import string

_SIZE = 1024
_SLICES = 4096


def _text(length: int) -> str:
    chance = random.Random(0)
    letters = bytes(itertools.islice(itertools.cycle(string.ascii_letters.encode()), 256))
    text = bytearray(chance.randbytes(length).translate(letters))
    at = 0
    while (at := at + 3 + chance.getrandbits(3)) < length:
        text[at] = ord(" ")
    return text.decode()


_TEXT = _text(_SIZE * _SLICES)
_STARTS = itertools.cycle(range(0, len(_TEXT), _SIZE))


def kibibyte() -> str:
    """1,024 ASCII characters of random words."""
    start = next(_STARTS)
    return _TEXT[start : start + _SIZE]
