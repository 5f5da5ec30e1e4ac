"""Bytes as text, however they were saved."""

import re

from roundel_memory.reading.chunks import Unreadable
from roundel_project.text import NotText, decode

_BINARY = "It is binary, not text. Text, Markdown, HTML, PDF, DOCX, CSV, JSON Lines and source files can be read."
_CONTROL = re.compile("[\x00-\x07\x0e-\x19\x1c-\x1f]")
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")
_OTHER_CODE_PAGES = ["cp1252", "cp932", "euc_jp", "gb18030", "big5", "cp949", "cp1251"]
_SAMPLE = 100_000


def text_of(content: bytes) -> str:
    try:
        text, encoding = decode(content)
    except NotText:
        text, encoding = None, "cp1252"
    if encoding == "cp1252":
        text = _otherwise(content) or text
    if text is None or len(_CONTROL.findall(text, 0, _SAMPLE)) > 1 + min(len(text), _SAMPLE) // 100:
        raise Unreadable(_BINARY)
    return tidied(text)


def tidied(text: str) -> str:
    """Every line ends with a line feed. A log's colour codes go, which would cling to the words beside them."""
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def _otherwise(content: bytes) -> str | None:
    """Nearly any bytes pass for Windows-1252: UTF-8 with a stray byte does, and so do Chinese and Japanese."""
    mended = content.decode(errors="replace")
    if mended.count("\ufffd") * 4 < len(mended) - len(mended.encode("ascii", "ignore")):
        return mended
    if not _NOT_WESTERN.search(content):
        return None
    from charset_normalizer import from_bytes

    likeliest = from_bytes(content, cp_isolation=_OTHER_CODE_PAGES).best()
    return None if likeliest is None else str(likeliest)
