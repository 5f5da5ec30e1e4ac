"""Parses a file. One that could take much time or memory is parsed in a child process with limits."""

import json
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import PurePosixPath

from roundel_memory.parsers.chunks import CHUNK_CHARS, Chunk, ParsedFile, UnparsableFile, one_line
from roundel_memory.parsers.formats import PACKED, format_of, parse
from roundel_memory.parsers.text import normalise_text, read_text

MAX_SECONDS = 60
MAX_PDF_SECONDS = 180
"""The timeout for a PDF, which is longer since every word is measured, to find tables and superscripts."""
MAX_MEMORY_BYTES = 2 << 30

_SMALL_BYTES = 64 << 10
_CHILDREN = threading.BoundedSemaphore(2)


def parse_file(name: str, content: bytes) -> ParsedFile:
    """Parse a file into chunks. Its title defaults to its name. Raises `UnparsableFile`."""
    if not content:
        raise UnparsableFile("It is empty.")
    form = format_of(name, content)
    found = _parse_in_child(form, content) if form in PACKED or len(content) > _SMALL_BYTES else parse(form, content)
    if not any(chunk.text.strip() for chunk in found.chunks):
        raise UnparsableFile(f"It is empty: there is no text in it. {found.note}".strip())
    return replace(found, title=found.title or one_line(PurePosixPath(name).name))


def chunk_text(text: str) -> tuple[Chunk, ...]:
    """Split plain text into chunks by its paragraphs. Blank text has no chunks."""
    return read_text(normalise_text(text)).chunks


def _parse_in_child(form: str, content: bytes) -> ParsedFile:
    seconds = MAX_PDF_SECONDS if form == "pdf" else MAX_SECONDS
    command = [sys.executable, "-P", "-m", "roundel_memory.parsers.child", form, f"{seconds + 1}"]
    command += [f"{MAX_MEMORY_BYTES}", f"{CHUNK_CHARS.get()}"]
    try:
        with _CHILDREN:
            child = subprocess.run(command, input=content, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise UnparsableFile(f"Reading it took more than {seconds} seconds. Split it, or save it again.") from None
    if child.returncode:
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnparsableFile(
            f"Its reader stopped ({one_line(last) or f'signal {-child.returncode}'}): it is corrupt, or needs more "
            f"than {MAX_MEMORY_BYTES >> 20} MiB of memory. Split it, or save it again."
        )
    outcome = json.loads(child.stdout)
    if "unreadable" in outcome:
        raise UnparsableFile(outcome["unreadable"])
    return ParsedFile(outcome["title"], tuple(Chunk(**chunk) for chunk in outcome["chunks"]), outcome["note"])
