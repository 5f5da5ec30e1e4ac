"""Tells what binary data is, and keeps it out of the text that a model reads."""

import re
from base64 import b64decode

from roundel_contracts.attachments import UNKNOWN_TYPE, Content

_STARTS = {
    "application/zip": rb"PK\x03\x04",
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
}

_DIGIT = "[A-Za-z0-9+/_-]"
_BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
_RUN = re.compile(
    rf"""(?<!{_DIGIT})
    (?:(?=(?:{_DIGIT}|\\/){{24}})(?![0-9a-f-]++(?!{_DIGIT}))  # Not a hash or a UUID.
      |(?:(?<=;base64,)|(?<=64":")|(?<=64":\ ")|(?<=64\\":\\"))(?={_DIGIT}{{2}}))
    (?:{_DIGIT}{{76}}{_BREAK}|{_DIGIT}{{64}}{_BREAK}|{_DIGIT}{{60}}{_BREAK})*+{_DIGIT}*+(?:\\++/{_DIGIT}*+)*+={{0,2}}""",
    re.VERBOSE,
)
"""What may be base64: in one piece or in lines of the usual lengths, perhaps with its slashes escaped."""
_VALUE_FOLLOWS = r"""\\*["']\s?:\s?b?\\*["']"""
_DATA_URL = re.compile(r"data:([\w.+-]{1,60}/[\w.+-]{1,120})(?:;[\w.%=-]{1,100}){0,5};base64,\Z")
_SAID_TO_BE = re.compile(rf"(?:[bB]ase64|b64|b64_json){_VALUE_FOLLOWS}\Z")
_UNDER_A_DATA_KEY = re.compile(rf"(?i:data|blob|content|bytes|body|image|audio){_VALUE_FOLLOWS}\Z")
_TYPE_NEARBY = re.compile(rf"(?i:(?:mime|media|content)[_-]?type{_VALUE_FOLLOWS}|encoding{_VALUE_FOLLOWS}base64)")
_TO_BE_PASSED_ON = re.compile(
    r"(?:cursor|token|next|prev|page|marker|continu|after|before|state|session|key|sig|cert|auth|bearer|cookie|ssh-"
    r"|handle|etag|id\b)[^,{}]{0,30}\Z|[.%=?&]\Z",
    re.IGNORECASE,
)
"""What comes before a value that a model may have to repeat, or before a later part of a URL or a JWT."""
_FILE_STARTS = re.compile("iVBOR|[/_]9j[/_]|R0lG|UklG|JVBE|UEsD|SUQz|T2dn|ZkxhQ|AAA|GkXf|Qk|SUkq|TU0A|U1FM")
"""Of the kinds that `media_type_of` knows. Not gzip's, since cursors are gzipped too."""
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z])|[0-9/_-])++")
_NEARBY, _LONGEST_KEY = 200, 30
_LOOK_AHEAD = 10_000
_LONGEST_EXAMPLE = 200
"""A shorter run that ends in dots only shows what base64 looks like."""
LONGEST_ID, LONGEST_TOKEN = 128, 4096
_SIGNS = ("ase64", "b64", "iVBORw0KGg", "JVBERi0", "/9j/", "R0lGOD", "UEsDB", "imeType", "ime_type")
_AS_SHAPES = bytes(ord("x" if re.match(_DIGIT, chr(code)) or chr(code) == "\\" else " ") for code in range(256))


def media_type_of(data: bytes) -> str | None:
    """By its first bytes, for the kinds of file that tools commonly give."""
    if (shown := Content.of(data).media_type) != UNKNOWN_TYPE:
        return shown
    return next((kind for kind, start in _STARTS.items() if re.match(start, data, re.DOTALL)), None)


def as_plain_text(data: bytes) -> str | None:
    """None if the bytes are binary data, and not text in UTF-8."""
    try:
        return None if b"\0" in data or media_type_of(data) else data.decode()
    except UnicodeDecodeError:
        return None


def from_base64(text: str) -> bytes | None:
    """In either alphabet, with or without padding and line breaks. None if it is not base64."""
    try:
        digits = re.sub(rf"{_BREAK}|\\++(?=/)", "", text).strip().rstrip("=").replace("-", "+").replace("_", "/")
        return b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None


def mark_for(size: int, media_type: str) -> str:
    return f"{size} bytes of {'binary data' if media_type == UNKNOWN_TYPE else media_type}"


def without_base64(
    text: str, enough: int | None = None, *, bare: int = LONGEST_ID, taken: list[Content] | None = None
) -> str:
    """With the kind and size of any binary data in place of its base64. Past `enough` characters, it stays as it is.

    Base64 that nothing names as a file counts if it has more than `bare` characters, and is no token or cursor.
    What is left out is added to `taken`.
    """
    enough = len(text) if enough is None else enough
    if not _may_hold_base64(text[: enough + _LOOK_AHEAD]):
        return text
    pieces, done, position = [], 0, 0
    while enough > 0 and (start := _RUN.search(text, position, done + enough + _LOOK_AHEAD)):
        found = _RUN.match(text, start.start()) or start  # It may go on past the part that was searched.
        position = found.end()
        if marked := _binary_in(found, bare):
            begins, content = marked
            pieces.append(f"{text[done:begins]}[{mark_for(len(content.data), content.media_type)}]")
            if taken is not None:
                taken.append(content)
            done, enough = position, enough - len(pieces[-1])
    return "".join([*pieces, text[done:]])


def _may_hold_base64(text: str) -> bool:
    """Far quicker than a search. A UUID is too short to count by its length alone."""
    shapes = text.encode("ascii", "replace").translate(_AS_SHAPES)
    return b"x" * 44 in shapes or any(map(text.__contains__, _SIGNS))


def _binary_in(found: re.Match[str], bare: int) -> tuple[int, Content] | None:
    """Where the mark for a run begins, and the data. None if the run is to be shown."""
    run, text, start = found[0], found.string, found.start()
    if len(run) < _LONGEST_EXAMPLE and text.startswith(("...", "…"), found.end()):
        return None
    before = text[max(0, start - _NEARBY) : start]
    url = _DATA_URL.search(before) if before.endswith(";base64,") else None
    if not (url or _is_named(found, before) or (len(run) > bare and _is_bare_data(run, before))):
        return None
    if not (data := from_base64(run)) or as_plain_text(data) is not None:
        return None
    declared = url[1].lower() if url else UNKNOWN_TYPE
    return start - len(url[0]) if url else start, Content(media_type_of(data) or declared, data)


def _is_named(found: re.Match[str], before: str) -> bool:
    """Whether its first bytes, its key or a key beside it says that it is a file."""
    run, key = found[0], before[-_LONGEST_KEY:]
    if _SAID_TO_BE.search(key) or (_FILE_STARTS.match(run) and media_type_of(from_base64(run[:24]) or b"")):
        return True
    around = before + found.string[found.end() : found.end() + _NEARBY]
    return bool(_UNDER_A_DATA_KEY.search(key) and _TYPE_NEARBY.search(around)) and not _WORDS.fullmatch(run)


def _is_bare_data(run: str, before: str) -> bool:
    return (len(run) > LONGEST_TOKEN or not _TO_BE_PASSED_ON.search(before[-50:])) and _looks_encoded(run[:65536])


def _looks_encoded(run: str) -> bool:
    """Hexadecimal, a sequence of DNA, a row of dashes and a long path are in the same alphabet."""
    return len(set(run)) > 40 and sum(map(str.islower, run)) < 0.6 * len(run)
