"""Text files, however they were saved."""

import codecs
from contextlib import suppress

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BYTE_ORDERS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class NotText(ValueError):
    """The bytes are not text in any encoding that is tried."""


def decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding: by its byte order mark, else UTF-16 by its zeros, UTF-8 or Windows-1252."""
    marked = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None)
    for encoding in [marked] if marked else _guesses(content):
        try:
            return content.decode(encoding), encoding
        except UnicodeDecodeError:
            continue
    raise NotText("It is not text in UTF-8, UTF-16 or Windows-1252.")


def as_utf8(content: bytes) -> bytes:
    """For a file that a program wrote in UTF-8, and a shell or an editor may have saved otherwise."""
    with suppress(NotText):
        text, encoding = decode(content)
        return content if encoding in ("utf-8", "cp1252") else text.encode()
    return content


def encode_like(original: bytes, encoding: str, text: str) -> bytes:
    """In the encoding that `decode` found for `original`, with its byte order. Raises `UnicodeEncodeError`."""
    if encoding in ("utf-16", "utf-32"):  # These would write in this machine's order.
        return next(mark + text.encode(exact) for mark, exact in _BYTE_ORDERS if original.startswith(mark))
    return text.encode(encoding)


def _guesses(content: bytes) -> list[str]:
    start = content[:2000]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if not even and not odd:
        return ["utf-8", "cp1252"]
    if max(even, odd) * 4 > len(start) and min(even, odd) * 20 < len(start):
        return ["utf-16-be" if even > odd else "utf-16-le"]
    return ["utf-8"] if (even + odd) * 10 < len(start) else []
