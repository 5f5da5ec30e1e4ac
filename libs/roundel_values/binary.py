"""Detects binary data and its media type, and keeps its base64 out of the text that a model reads."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from roundel_values.attachments import UNKNOWN_TYPE, AttachmentContent, reference_after

_STARTS = {
    "application/zip": rb"PK(?:\x03\x04|\x05\x06)",
    "application/gzip": rb"\x1f\x8b\x08",
    "audio/wav": rb"RIFF.{4}WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]",
    "audio/ogg": rb"OggS\x00",
    "audio/flac": rb"fLaC[\x00\x80]",
    "video/mp4": rb"\x00\x00..ftyp(?:iso|mp4|avc)",
    "video/webm": rb"\x1a\x45\xdf\xa3",
    "image/bmp": rb"BM.{4}\x00{4}",
    "image/tiff": rb"II\*\x00|MM\x00\*",
    "application/vnd.sqlite3": rb"SQLite format 3\x00",
    "image/avif": rb"\x00\x00..ftypavi",
    "image/heic": rb"\x00\x00..ftyp(?:hei|mif)",
    "image/vnd.microsoft.icon": rb"\x00\x00\x01\x00[\x01-\x10]\x00[\x10\x18\x20\x30\x40]{2}",
    "audio/mp4": rb"\x00\x00..ftypM4A",
    "audio/midi": rb"MThd\x00",
    "video/quicktime": rb"\x00\x00..ftypqt",
    "font/woff": rb"wOFF(?:\x00\x01|OTTO)",
    "font/woff2": rb"wOF2(?:\x00\x01|OTTO)",
    "application/x-bzip2": rb"BZh[1-9]1AY&SY",
    "application/x-xz": rb"\xfd7zXZ",
    "application/x-7z-compressed": rb"7z\xbc\xaf",
    "application/zstd": rb"\x28\xb5\x2f\xfd",
    "application/vnd.rar": rb"Rar!\x1a",
    "application/vnd.apache.parquet": rb"PAR1\x15",
    "application/wasm": rb"\x00asm",
    "application/x-elf": rb"\x7fELF",
    "application/x-npy": rb"\x93NUMPY",
    "application/x-ole-storage": rb"\xd0\xcf\x11\xe0",
}
_IN_BASE64 = (
    *("iVBOR", "/9j/", "_9j_", "R0lGOD", "UklGR", "JVBERi", "UEs", "H4sI", "SUQz", "T2dnU", "ZkxhQ", "GkXf"),
    *("Qk0", "Qk1", "Qk2", "Qk3", "SUkqA", "TU0AK", "U1FMa", "TVRoZ", "d09G", "Qlpo", "/Td6W", "_Td6W", "N3q8r"),
    *("KLUv", "UmFyI", "UEFSM", "AGFzb", "f0VMR", "k05VT", "0M8R4", "AAA...Z0eX", "AAABAA"),
)
"""The first base64 characters of each file format that `media_type_of` knows."""
_CURSORS_TOO = ("application/gzip", "application/zstd")

_DIGIT = "[A-Za-z0-9+/_-]"
_BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
_USUAL_LINE = f"(?:{_DIGIT}{{76}}|{_DIGIT}{{64}}|{_DIGIT}{{60}}){_BREAK}"
_SIGNATURE = f"(?:{'|'.join(_IN_BASE64)})".replace("/", r"\\*+/")
_RUN = re.compile(
    rf"""(?:(?<!{_DIGIT})(?!(?<=\\)[nrt])|(?<=\\[nrt]))  # JSON writes a line break with a letter.
    (?:(?=(?:{_DIGIT}|\\/){{24}})(?![0-9a-f-]++(?!{_DIGIT}))  # Not a hash or a UUID.
      |(?:(?<=;base64,)|(?<=64":")|(?<=64":\ ")|(?<=64\\":\\"))(?={_DIGIT}{{2}}))
    (?:{_USUAL_LINE})*+{_DIGIT}*+(?:\\++/{_DIGIT}*+)*+={{0,2}}""",
    re.VERBOSE,
)
"""Text that may be base64: unbroken or in lines of the usual lengths, perhaps with its slashes escaped."""
_FILE_START = re.compile(
    rf"(?=[{''.join(each[0] for each in _IN_BASE64)}])"
    rf"(?:(?<![A-Za-z0-9+])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}})|(?<=\\u[0-9a-f]{{4}})){_SIGNATURE}"
)
_FILE = re.compile(
    rf"""(?:
      (?:{_USUAL_LINE}(?={_DIGIT})(?![A-Za-z][a-z]*+(?!{_DIGIT}|=))
        |(?:{_DIGIT}{{4}}){{8,32}}+(?:{_BREAK}[ ]*+|[ ])(?={_DIGIT}{{32}}|{_DIGIT}{{2,}}+=++(?!{_DIGIT})))
      (?!iVBOR|R0lGOD|JVBERi|[0-9a-f-]{{32,}}+(?!{_DIGIT}))  # Not the next file, a hash or a UUID.
    )*+(?:{_DIGIT}++|\\++/|%2[BbFf]|\\u002[Bb])*+(?:=|%3[Dd]|\\u003[Dd]){{0,2}}""",
    re.VERBOSE,
)
"""The rest of a file's base64 after its signature: in lines of any length, or escaped for a URL or for JSON."""
_ESCAPE = re.compile(r"(?:%|\\u00)([23][BDFbdf])| ")
_DEEP_IN_A_RUN = re.compile(rf"{_DIGIT}{{128}}\Z")
_VALUE_FOLLOWS = r"""\\*["']\s?:\s?b?\\*["']"""
_DATA_URL = re.compile(r"data:([\w.+-]{1,60}/[\w.+-]{1,120})(?:;[\w.%=-]{1,100}){0,5};base64,\Z")
_EMBEDDED_URL_START = re.compile(r"data:(?:image/(?:png|jpeg|gif|webp)|application/pdf);base64,")
_SAID_TO_BE = re.compile(rf"(?:[bB]ase64|b64|b64_json){_VALUE_FOLLOWS}\Z")
_UNDER_A_DATA_KEY = re.compile(rf"(?i:data|blob|content|bytes|body|image|audio){_VALUE_FOLLOWS}\Z")
_TYPE_NEARBY = re.compile(rf"(?i:(?:mime|media|content)[_-]?type{_VALUE_FOLLOWS}|encoding{_VALUE_FOLLOWS}base64)")
_TO_BE_PASSED_ON = re.compile(
    r"(?:cursor|token|next|prev|page|marker|continu|after|before|state|session|key|sig|cert|auth|bearer|cookie|ssh-"
    r"|handle|etag|scroll|offset|resume|id\b)[^,{}]{0,30}\Z|[.%=?&]\Z",
    re.IGNORECASE,
)
"""The text before a value that a model may have to repeat, or before a later part of a URL or a JWT."""
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z])|[0-9/_-])++")
_NEARBY, _LONGEST_KEY = 200, 30
_LOOK_AHEAD = 10_000
_LONGEST_EXAMPLE = 200
"""A shorter run of base64 that ends in dots is only an example, and is kept."""
_SHORTEST_FILE = 16
"""A shorter run of base64 without padding is a file signature, which a program may test for."""
LONGEST_ID, LONGEST_TOKEN = 128, 4096
_SIGNS = ("ase64", "b64", "imeType", "ime_type")
_SIGNS_OF_FILES = {each.rpartition(".")[2].strip("/_") for each in _IN_BASE64}
_AS_SHAPES = bytes(ord("x" if re.match(_DIGIT, chr(code)) or chr(code) == "\\" else " ") for code in range(256))


def media_type_of(data: bytes) -> str | None:
    """The media type that the first bytes show, for the formats that tools commonly return."""
    if (shown := AttachmentContent.of(data).media_type) != UNKNOWN_TYPE:
        return shown
    return next((kind for kind, start in _STARTS.items() if re.match(start, data, re.DOTALL)), None)


def as_plain_text(data: bytes) -> str | None:
    """The bytes as UTF-8 text, or None if they are binary."""
    try:
        return None if b"\0" in data or media_type_of(data) else data.decode()
    except UnicodeDecodeError:
        return None


def from_base64(text: str) -> bytes | None:
    """Decode base64 in either alphabet, with or without padding and line breaks. Return None if it is invalid."""
    try:
        digits = re.sub(rf"{_BREAK}|\\++(?=/)", "", text).strip().rstrip("=").replace("-", "+").replace("_", "/")
        return b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None


def mark_for(size: int, media_type: str) -> str:
    return f"{size} bytes of {'binary data' if media_type == UNKNOWN_TYPE else media_type}"


def without_base64(
    text: str, enough: int | None = None, *, bare: int = LONGEST_ID, taken: list[AttachmentContent] | None = None
) -> str:
    """The text with the type and size of binary data instead of its base64, up to `enough` characters.

    Base64 that nothing names as a file counts if it has more than `bare` characters, and is no token or cursor.
    What is left out is added to `taken`.
    """
    enough = len(text) if enough is None else enough
    # A long run of other data may stand before a file, and leave room for it once it is marked.
    if any(map(text.__contains__, _SIGNS_OF_FILES)):
        text = _with_marks(text, len(text), _FILE_START, _file_at, taken)
    if not _may_hold_base64(text[: enough + _LOOK_AHEAD]):
        return text
    return _with_marks(text, enough, _RUN, partial(_binary_at, bare), taken)


def embedded_urls(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each `data:` URL of an image or a PDF in a text.

    A URL counts only if its file encodes to the same characters again, so that storing the file loses nothing.
    """
    for header in _EMBEDDED_URL_START.finditer(text):
        start, end, content = _file_at(text, header.end())
        if content and content.url == text[start:end]:
            yield start, end


def with_references(text: str, reference_of: Callable[[str], str | None]) -> str:
    """Replace a text that is a `data:` URL, or else those embedded in it, by the references that they have."""
    if whole := reference_of(text):
        return whole
    pieces, done = [], 0
    for start, end in embedded_urls(text):
        if reference := reference_of(text[start:end]):
            pieces += [text[done:start], reference_after(text[done:start], reference)]
            done = end
    return "".join([*pieces, text[done:]])


class _Span(NamedTuple):
    """A stretch of text, and the binary data that it holds, if any."""

    start: int
    end: int
    content: AttachmentContent | None = None


def _with_marks(
    text: str,
    enough: int,
    pattern: re.Pattern[str],
    read: Callable[[str, int], _Span],
    taken: list[AttachmentContent] | None,
) -> str:
    pieces, done, position = [], 0, 0
    while enough > 0 and (found := pattern.search(text, position, done + enough + _LOOK_AHEAD)):
        start, end, content = read(text, found.start())  # It may go on past the part that was searched.
        position = max(end, found.start() + 1)
        if content:
            pieces.append(f"{text[done:start]}[{mark_for(len(content.data), content.media_type)}]")
            if taken is not None:
                taken.append(content)
            done, enough = position, enough - len(pieces[-1])
    return "".join([*pieces, text[done:]])


def _may_hold_base64(text: str) -> bool:
    """A quick test that spares most texts the search. A UUID is too short to pass by its length alone."""
    shapes = text.encode("ascii", "replace").translate(_AS_SHAPES)
    return b"x" * 44 in shapes or any(map(text.__contains__, _SIGNS))


def _file_at(text: str, start: int) -> _Span:
    """The span of base64 at `start` if its first bytes show a file format, whatever its length and context."""
    before, head = text[max(0, start - _NEARBY) : start], _FILE.match(text, start, start + 48)
    kind = media_type_of(_bytes_in(head[0])) if head else None
    if not kind or (kind in _CURSORS_TOO and _TO_BE_PASSED_ON.search(before[-50:])):
        return _Span(start, start)
    if (_DEEP_IN_A_RUN.search(before) and _looks_encoded(before)) or not (found := _FILE.match(text, start)):
        return _Span(start, start)
    if _is_an_example(found) or (len(found[0]) < _SHORTEST_FILE and not found[0].endswith("=")):
        return _Span(start, found.end())
    url = _DATA_URL.search(before)
    return _Span(start - len(url[0]) if url else start, found.end(), AttachmentContent(kind, _bytes_in(found[0])))


def _binary_at(bare: int, text: str, start: int) -> _Span:
    """The span of other binary data at `start`, if its context or its length shows that it is base64."""
    if not (found := _RUN.match(text, start)) or _is_an_example(found):
        return _Span(start, found.end() if found else start)
    run, before = found[0], text[max(0, start - _NEARBY) : start]
    url = _DATA_URL.search(before) if before.endswith(";base64,") else None
    if not (url or _is_named(found, before) or (len(run) > bare and _is_bare_data(run, before))):
        return _Span(start, found.end())
    declared = url[1].lower() if url else UNKNOWN_TYPE
    if not (data := _bytes_in(run)) or (as_plain_text(data) is not None and not declared.startswith("image/")):
        return _Span(start, found.end())
    return _Span(
        start - len(url[0]) if url else start, found.end(), AttachmentContent(media_type_of(data) or declared, data)
    )


def _bytes_in(run: str) -> bytes:
    """Decode a run of base64. If it was truncated, its last digit may make no whole byte."""
    run = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", run)
    return from_base64(run) or from_base64(run.rstrip()[:-1]) or b""


def _is_an_example(found: re.Match[str]) -> bool:
    return len(found[0]) < _LONGEST_EXAMPLE and found.string.startswith(("...", "…"), found.end())


def _is_named(found: re.Match[str], before: str) -> bool:
    """Whether the key of a run of base64, or a nearby key, says that it is a file."""
    run, key = found[0], before[-_LONGEST_KEY:]
    if _SAID_TO_BE.search(key):
        return True
    around = before + found.string[found.end() : found.end() + _NEARBY]
    return bool(_UNDER_A_DATA_KEY.search(key) and _TYPE_NEARBY.search(around)) and not _WORDS.fullmatch(run)


def _is_bare_data(run: str, before: str) -> bool:
    return (len(run) > LONGEST_TOKEN or not _TO_BE_PASSED_ON.search(before[-50:])) and _looks_encoded(run[:65536])


def _looks_encoded(run: str) -> bool:
    """Whether a run is varied enough for base64. Hex, DNA, a row of dashes and a long path use the same alphabet."""
    return len(set(run)) > 40 and sum(map(str.islower, run)) < 0.6 * len(run)
