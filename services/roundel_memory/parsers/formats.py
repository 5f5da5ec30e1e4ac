"""Detects a file's format, and calls its parser.

Content counts before the name, so no encoded format passes for text.
"""

import codecs
import io
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import cast

from roundel_memory.parsers.chunks import ParsedFile, UnparsableFile, left_out_note
from roundel_memory.parsers.records import read_csv, read_json_lines, read_notebook
from roundel_memory.parsers.text import normalise_text, read_markdown, read_source, read_text
from roundel_project.text import NotText, as_utf8, decode_with_note

PACKED = ("pdf", "docx", "xlsx", "pptx", "rtf", "mail", "outlook")
"""The formats whose content can be far larger than the file."""

_READABLE = "Text, Markdown, HTML, PDF, DOCX, XLSX, PPTX, RTF, e-mail, CSV, JSON Lines and source files can be read."
_BY_SUFFIX = {
    **dict.fromkeys(("", ".txt", ".text", ".rst", ".adoc", ".log"), "text"),
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".csv", ".tsv", ".xls"), "csv"),  # Many programs export CSV under Excel's name.
    **dict.fromkeys((".jsonl", ".ndjson"), "json_lines"),
    **dict.fromkeys((".eml", ".emlx", ".mbox", ".mht", ".mhtml"), "mail"),
    ".ipynb": "notebook",
    ".pdf": "pdf",
    ".docx": "docx",
    ".xlsx": "xlsx",
    ".pptx": "pptx",
}
_OF_TEXT: dict[str, Callable[[str], ParsedFile]] = {
    "text": read_text,
    "source": read_source,
    "markdown": read_markdown,
    "csv": read_csv,
    "json_lines": read_json_lines,
    "notebook": read_notebook,
}
_SIGNATURES = {
    "pdf": re.compile(rb"\s*%PDF-"),
    "rtf": re.compile(rb"\s*\{\\rtf"),
    "mail": re.compile(
        rb"(?:From [^\n]*\n|\d+ *\n)?(?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*+)*?"
        rb"(?i:MIME-Version: *1|Content-Transfer-Encoding:|Content-Type: *multipart/|Message-ID: *<)"
    ),
}
_WEB_PAGE = re.compile(rb"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|table|meta|head)\b", re.IGNORECASE)
_MAIN_PART = re.compile(r"word/document\d*\.xml|xl/workbook\.xml|ppt/presentation\.xml")
_BY_FOLDER = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_IN_A_COMPOUND_FILE = {
    "EncryptedPackage": "It is encrypted. Save a copy without the password.",
    "PowerPoint Document": "It is in PowerPoint's old .ppt format. Save it as PPTX.",
    "WordDocument": "It is in Word's old .doc format. Save it as DOCX.",
    "Workbook": "It is in Excel's old .xls format. Save it as XLSX.",
}
_REFUSED = {
    rb"(?s)PK.{28}mimetype.{0,60}opendocument|\s*<\?xml.{0,200}<office:document\b": (
        "It is in an OpenDocument format. Save it as DOCX, XLSX or PPTX."
    ),
    rb"(?s)\s*<\?xml.{0,200}(<\?mso-application|<Workbook\b)": "It is Office's XML. Save it as DOCX, XLSX or PPTX.",
    rb"%!PS": "It is PostScript. Convert it to PDF.",
    rb"\s*-----BEGIN PGP MESSAGE": "It is encrypted. Save a copy in the clear.",
    rb"begin [0-7]{3} [^\n]+\nM": "It is uuencoded. Decode it first.",
    rb"(?is)BEGIN:V(CARD|CALENDAR).*?[;=]QUOTED-PRINTABLE": "It is encoded as quoted-printable. Export it as CSV.",
}
_BASE64 = re.compile(
    r"(?<=;base64,)[A-Za-z0-9+/]{40,}+=*"
    r"|(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{400,}+|(?:[A-Za-z0-9+/]{60,80}+\n ?){4,}+(?:[A-Za-z0-9+/]{1,80}+=*$)?)=*",
    re.MULTILINE,
)
_BEGINNING = 64 << 10
_MAX_NESTING = 8


def format_of(name: str, content: bytes) -> str:
    """Detect a file's format. Raises `UnparsableFile` for one that is recognised but not supported."""
    if content.startswith(_COMPOUND_FILE):
        if "__substg1.0_".encode("utf-16-le") in content:
            return "outlook"
        causes = (cause for stream, cause in _IN_A_COMPOUND_FILE.items() if stream.encode("utf-16-le") in content)
        raise UnparsableFile(next(causes, f"It is binary, not text. {_READABLE}"))
    beginning = content[:_BEGINNING].removeprefix(codecs.BOM_UTF8)
    if beginning.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        beginning = beginning.decode("utf-16", "replace").encode()
    if cause := next((cause for pattern, cause in _REFUSED.items() if re.match(pattern, beginning)), None):
        raise UnparsableFile(cause)
    if content.startswith(b"PK"):
        with suppress(zipfile.BadZipFile, ValueError, RuntimeError), zipfile.ZipFile(io.BytesIO(content)) as archive:
            for part in filter(_MAIN_PART.fullmatch, archive.namelist()):
                return _BY_FOLDER[part.partition("/")[0]]
    if form := next((form for form, pattern in _SIGNATURES.items() if pattern.match(beginning)), ""):
        return form
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in ("", ".txt", ".doc", ".xls", ".xlsx", ".docx") and _WEB_PAGE.match(
        beginning
    ):  # As web applications export.
        return "html"
    return _BY_SUFFIX.get(suffix, "source")


def parse(form: str, content: bytes, nesting: int = 0) -> ParsedFile:
    """Parse a file in this process. A parser that needs a large library is imported on first use."""
    try:
        if form in _OF_TEXT:
            text, note = decode_with_note(content)
            return _read_as_text(_OF_TEXT[form], normalise_text(text)).with_note(note)
        if form == "html":
            from roundel_memory.parsers.html import read_html

            return read_html(content)
    except NotText as error:
        raise UnparsableFile(f"{error} {_READABLE}") from None
    if form == "pdf":
        from roundel_memory.parsers.pdf import read_pdf

        return read_pdf(content)
    if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = as_utf8(content)
    if form in ("mail", "outlook"):
        from roundel_memory.parsers.mail import read_mail, read_outlook

        return (read_mail if form == "mail" else read_outlook)(content, partial(_read_attachment, nesting + 1))
    from roundel_memory.parsers.office import Kind, read_office

    return read_office(cast(Kind, form), content)


def _read_as_text(reader: Callable[[str], ParsedFile], text: str) -> ParsedFile:
    """Parse text without any base64 in it, such as a picture's in Markdown. The lines keep their numbers."""

    def gap(found: re.Match[str]) -> str:
        is_base64 = all(re.search(kind, found[0]) for kind in ("[g-z]", "[G-Z]", "[0-9]"))  # No list of hashes, or DNA.
        return "…" + "\n" * found[0].count("\n") if is_base64 else found[0]

    kept = _BASE64.sub(gap, text)
    if kept == text:
        return reader(text)
    if not kept.strip("…\n"):
        raise UnparsableFile("It is encoded as base64. Decode it first.")
    found = reader(kept)
    return replace(found, note=found.note or left_out_note(["data in base64"]))


def _read_attachment(nesting: int, name: str, content: bytes) -> ParsedFile:
    if nesting > _MAX_NESTING:
        raise UnparsableFile(f"It lies within more than {_MAX_NESTING} messages.")
    if not content:
        raise UnparsableFile("It is empty, or is not a file.")
    return parse(format_of(name, content), content, nesting)
