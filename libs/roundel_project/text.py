"""Text files, however they were saved. All bytes that declare no encoding become text here."""

import codecs
from contextlib import suppress

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949", "koi8-r", "cp866", "iso8859-2", "cp850", "mac_roman"),
)
"""What editors and spreadsheets save. Each rarer one that the detector may choose makes it wrong more often."""
_WESTERN_HEAD_START = 0.008
"""Added to the confidence in Windows-1252. chardet has no such option, and reads one in four lists of `£` as `Ł`."""
_BYTE_ORDERS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class NotText(ValueError):
    """The bytes are binary, or are damaged text."""


def decode(content: bytes, errors: str = "strict") -> tuple[str, str]:
    """The text and its encoding: UTF-8 if it is valid, or else what chardet finds. `errors` is for `bytes.decode`."""
    if b"\0" not in content:  # UTF-16 can be valid UTF-8 too.
        with suppress(UnicodeDecodeError):
            encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
            return content.decode(encoding), encoding
    import chardet  # Loading it takes longer than most commands do.

    found = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content), include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(found, key=lambda each: each["confidence"] + _WESTERN_HEAD_START * (each["encoding"] == "cp1252"))
    if best["encoding"] is None:
        raise NotText("It is binary, not text.")
    try:
        return content.decode(best["encoding"], errors), best["encoding"]
    except UnicodeDecodeError as error:
        raise NotText(f"It is not text, or is {best['encoding']} that is damaged at byte {error.start}.") from None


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
