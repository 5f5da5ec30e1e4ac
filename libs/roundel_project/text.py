"""Text files, however they were saved. All bytes that declare no encoding become text here."""

import codecs
import re
from contextlib import suppress

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949", "koi8-r", "iso8859-2", "cp850", "mac_roman"),
)
"""What editors and spreadsheets save. Each rarer one that the detector may choose makes it wrong more often."""
_WESTERN_HEAD_START = 0.016
"""Added to the confidence in Windows-1252. A lone `£` tells the detector next to nothing, and it would read `Ł`."""
_BINARY = "It is binary, not text."
_CONTROL = re.compile(rb"[\x00-\x07\x0e-\x19]")
"""Valid as UTF-8, but a sign of UTF-16 or of binary data."""
_BYTE_ORDERS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class NotText(ValueError):
    """The bytes are binary, or are damaged text."""


def decode(content: bytes, errors: str = "strict") -> tuple[str, str]:
    """The text and its encoding: UTF-8, or else what chardet finds. `errors` is as for `bytes.decode`."""
    encoding = ("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8") if _is_utf8(content) else None
    encoding = encoding or _detected(content)
    try:
        text = content.decode(encoding, errors)
    except UnicodeDecodeError as error:
        raise NotText(f"It is not text, or is {encoding} that is damaged at byte {error.start}.") from None
    if text.count("\0") * 10 > len(text):  # Binary data that passes for UTF-16.
        raise NotText(_BINARY)
    return text, encoding


def as_utf8(content: bytes) -> bytes:
    """For a file that a program wrote in UTF-8, and a shell or an editor may have saved as other Unicode."""
    with suppress(NotText):
        text, encoding = decode(content)
        return text.encode() if encoding.startswith("utf-") else content
    return content


def encode_like(original: bytes, encoding: str, text: str) -> bytes:
    """In the encoding that `decode` found for `original`, with its byte order. Raises `UnicodeEncodeError`."""
    if encoding in ("utf-16", "utf-32"):  # These would write in this machine's order.
        return next(mark + text.encode(exact) for mark, exact in _BYTE_ORDERS if original.startswith(mark))
    return text.encode(encoding)


def _is_utf8(content: bytes) -> bool:
    """True also if a few bytes are damaged, for which the detector would read all the rest in some code page."""
    sound = content.decode(errors="ignore")
    damaged, beyond_ascii = len(content) - len(sound.encode()), len(sound) - len(sound.encode("ascii", "ignore"))
    return not _CONTROL.search(content) and damaged * 4 <= beyond_ascii


def _detected(content: bytes) -> str:
    import chardet

    content = content.replace(b"\x1b[", b" [")  # A log's colour codes would make it look binary.
    found = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content), include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(found, key=lambda each: each["confidence"] + _WESTERN_HEAD_START * (each["encoding"] == "cp1252"))
    if best["encoding"] is None:
        raise NotText(_BINARY)
    return "utf-8" if best["encoding"] == "ascii" else best["encoding"]
