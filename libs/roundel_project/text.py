"""Text files, however they were saved. All bytes that declare no encoding become text here."""

import codecs
import re
from contextlib import suppress

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949", "koi8-r", "cp866", "iso8859-2", "cp850", "mac_roman"),
    *("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr"),
)
"""The encodings that editors and spreadsheets save. Allowing rarer ones makes the detector wrong more often."""
_WESTERN_HEAD_START = 0.02
"""A bonus for Windows-1252's confidence. chardet has no such option, and often reads a lone `£` as `Ł`."""
_ASCII_LINES = re.compile(rb"(?<=\n)[^\0\x1b\x80-\xff]*\n")
"""Lines of ASCII, which would outweigh the lines that tell code pages apart. The first line may name an encoding."""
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
    encoding, is_likely = _detect(content)
    if not is_likely:
        raise BadEncoding(f"Its encoding cannot be told: it may be {encoding}. Save it as UTF-8.")
    try:
        return content.decode(encoding, errors), encoding
    except UnicodeDecodeError as error:
        raise BadEncoding(f"It is {encoding} that is damaged at byte {error.start}. Save it as UTF-8.") from None


def decode_with_note(content: bytes) -> tuple[str, str]:
    """The text, and a note if its encoding is a guess or some of it is damaged. Only binary data is `NotText`."""
    encoding, is_likely = _detect(content)
    text = content.decode(encoding, "replace")
    if not (is_likely and encoding.startswith(("utf-", "ascii"))):
        return text, f"Its encoding was taken to be {encoding}. If letters or signs are wrong, save it as UTF-8."
    return text, f"Characters that are damaged, and not {encoding}, are shown as \ufffd." * ("\ufffd" in text)


def _detect(content: bytes) -> tuple[str, bool]:
    """The encoding, and whether to rely on it. Windows-1252 is relied on, as browsers do when nothing else shows."""
    if _is_utf8(content):
        return "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8", True
    import chardet  # Loading it takes longer than most commands do.

    sample = _ASCII_LINES.sub(b"", content)
    found = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(found, key=lambda each: each["confidence"] + _WESTERN_HEAD_START * (each["encoding"] == "cp1252"))
    if best["encoding"] is None:
        raise NotText("It is binary, not text.")
    return best["encoding"], best["encoding"] == "cp1252" or best["confidence"] > chardet.MINIMUM_THRESHOLD


def _is_utf8(content: bytes) -> bool:
    """True for UTF-8, even with a few stray bytes. One such byte makes chardet read all of it as a code page."""
    if b"\0" in content or (content.isascii() and b"\x1b$" in content):  # UTF-16 and ISO-2022 can be valid UTF-8.
        return False
    sound = content.decode(errors="ignore")
    strays = len(content.decode(errors="replace")) - len(sound)
    return not strays or strays <= len(sound) - len(sound.encode("ascii", "ignore"))


def as_utf8(content: bytes) -> bytes:
    """Convert a file back to UTF-8, if a shell or an editor saved it in another Unicode encoding."""
    with suppress(NotText):
        text, encoding = decode(content)
        return text.encode() if encoding.startswith("utf-") else content
    return content


def encode_like(original: bytes, encoding: str, text: str) -> bytes:
    """Encode text as `original` was encoded, with its byte order. Raises `UnicodeEncodeError`."""
    if encoding in ("utf-16", "utf-32"):  # These would write in this machine's order.
        return next(mark + text.encode(exact) for mark, exact in _BYTE_ORDERS if original.startswith(mark))
    return text.encode(encoding)
