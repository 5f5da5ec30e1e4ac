"""Which reader a file gets."""

from collections.abc import Callable
from pathlib import PurePosixPath

from roundel_memory.reading.chunks import Read
from roundel_memory.reading.decoding import text_of
from roundel_memory.reading.prose import read_markdown, read_source, read_text
from roundel_memory.reading.tables import read_csv, read_json_lines
from roundel_memory.reading.web_pages import read_html

PACKED = (".pdf", ".docx")
"""What these hold can be far larger than they are."""

_READERS: dict[str, Callable[[str], Read]] = {
    **dict.fromkeys(("", ".txt", ".text", ".rst", ".adoc", ".log"), read_text),
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".csv", ".tsv"), read_csv),
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
}


def format_of(name: str, content: bytes) -> str:
    if content.startswith(b"%PDF-"):
        return ".pdf"
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in (".doc", ".docm", ".dotx"):
        return ".docx"
    return suffix if suffix in _READERS or suffix in PACKED else "source"


def parse(form: str, content: bytes) -> Read:
    if form == ".pdf":
        from roundel_memory.reading.pdf import read_pdf

        return read_pdf(content)
    if form == ".docx":
        from roundel_memory.reading.word import read_docx

        return read_docx(content)
    return _READERS.get(form, read_source)(text_of(content))
