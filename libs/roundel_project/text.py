"""Text files, however they were saved. All bytes that declare no encoding become text here."""

import codecs
from contextlib import suppress

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949", "koi8-r", "cp866", "cp850", "mac_roman"),
    *("iso8859-1", "iso8859-2"),
    *("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr"),
)
"""What editors and spreadsheets save. Each rarer one that the detector may choose makes it wrong more often."""
_BYTE_ORDERS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class NotText(ValueError):
    """The bytes cannot be read as text."""


class BadEncoding(NotText):
    """The bytes are text, but damaged, or too few to tell their code page by."""


def decode(content: bytes, errors: str = "strict") -> tuple[str, str]:
    """The text and its encoding, for text that is used with no note beside it. `errors` is for `bytes.decode`."""
    text, encoding, is_sure = _decoded(content)
    if not is_sure:
        if text != content.decode("cp1252", "replace"):  # A few Western letters never make chardet sure.
            raise BadEncoding(f"Its encoding cannot be told: it may be {encoding}. Save it as UTF-8.")
        encoding = "cp1252"
    try:
        return content.decode(encoding, errors), encoding
    except UnicodeDecodeError as error:
        raise BadEncoding(f"It is {encoding} that is damaged at byte {error.start}. Save it as UTF-8.") from None


def decode_with_note(content: bytes) -> tuple[str, str]:
    """The text, and a note if its encoding is a guess or some of it is damaged. Only binary data is `NotText`."""
    text, encoding, is_sure = _decoded(content)
    if not (is_sure and encoding.startswith("utf-")):
        return text, f"Its encoding was taken to be {encoding}. If letters or signs are wrong, save it as UTF-8."
    return text, f"Characters that are damaged, and not {encoding}, are shown as \ufffd." * ("\ufffd" in text)


def _decoded(content: bytes) -> tuple[str, str, bool]:
    """The text, its encoding, and whether chardet is confident of that."""
    import chardet  # Loading it takes longer than most commands do.

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False)
    text = content.decode(found["encoding"] or "utf-8", "replace")
    if text.encode() == content and (found["encoding"] or "\0" not in text):  # Such as ASCII with colour codes.
        return text, "utf-8", True
    if found["encoding"] is None:
        raise NotText("It is binary, not text.")
    return text, found["encoding"], found["confidence"] > chardet.MINIMUM_THRESHOLD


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
