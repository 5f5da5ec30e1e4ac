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
}

_DIGIT = "[A-Za-z0-9+/_-]"
_BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
_RUN = rf"(?:{_DIGIT}{{76}}{_BREAK}|{_DIGIT}{{64}}{_BREAK}|{_DIGIT}{{60}}{_BREAK})*+{_DIGIT}*+={{0,2}}"
"""Base64, in one piece or in lines of the usual lengths."""
_VALUE_FOLLOWS = r"""\\*+["']\s?:\s?\\*+["']"""
_BASE64 = re.compile(
    rf"""(?:data:(?P<declared>[\w.+-]{{1,60}}/[\w.+-]{{1,120}})(?:;[\w.%=-]{{1,300}}){{0,5}};base64,(?={_DIGIT}{{8}})
    |(?P<key>["'](?:base64|b64_json){_VALUE_FOLLOWS}
      |["'](?:data|blob|content|bytes|image|audio|\w{{0,40}}(?:[bB]ase64|b64)){_VALUE_FOLLOWS}(?={_DIGIT}{{256}}))
    |(?<!{_DIGIT})(?=iVBORw0KGg|JVBERi0|R0lGOD[dl]h|(?:[/_]9j[/_]|UklGR|UEsDB|SUQz|T2dnUw){_DIGIT}{{20}}
      |{_DIGIT}{{4096}}|(?:{_DIGIT}{{60,76}}+{_BREAK}){{60}})
    )(?P<run>{_RUN})""",
    re.VERBOSE,
)
"""A data URL, the value of a key that says so, a known kind of file, or a run too long for a token or a cursor."""
_LOOK_AHEAD = 10_000
_LONGEST_EXAMPLE = 200
"""A shorter run that ends in dots only shows what base64 looks like."""
_HINT = re.compile(rf"base64|b64_json|iVBOR|JVBER|R0lGO|{_DIGIT}{{24}}")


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
        digits = re.sub(_BREAK, "", text).strip().rstrip("=").replace("-", "+").replace("_", "/")
        return b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None


def mark_for(size: int, media_type: str) -> str:
    return f"{size} bytes of {'binary data' if media_type == UNKNOWN_TYPE else media_type}"


def shows_a_sign_of_base64(text: str) -> bool:
    """Far quicker than a search, and blind to a bare run of anything but a PNG, a JPEG or a PDF."""
    return any(sign in text for sign in ("base64", "iVBORw0KGg", "/9j/", "JVBERi0"))


def without_base64(text: str, enough: int | None = None) -> str:
    """With the kind and size of any binary data in place of its base64. Past `enough` characters, it stays as it is."""
    enough = len(text) if enough is None else enough
    if not _HINT.search(text, 0, enough + _LOOK_AHEAD):
        return text
    pieces, done = [], 0
    while enough > 0 and (start := _BASE64.search(text, done, done + enough + _LOOK_AHEAD)):
        found = _BASE64.match(text, start.start()) or start  # It may go on past the part that was searched.
        pieces.append(text[done : found.start()] + _described(found))
        done, enough = found.end(), enough - len(pieces[-1])
    return "".join([*pieces, text[done:]])


def _described(found: re.Match[str]) -> str:
    run = found["run"]
    if len(run) < _LONGEST_EXAMPLE and found.string.startswith(("...", "…"), found.end()):
        return found[0]
    data = from_base64(run)
    if not data or as_plain_text(data) is not None:
        return found[0]
    kind = media_type_of(data) or found["declared"]
    if not (kind or "64" in (found["key"] or "") or _looks_encoded(run)):
        return found[0]
    return f"{found['key'] or ''}[{mark_for(len(data), kind or UNKNOWN_TYPE)}]"


def _looks_encoded(run: str) -> bool:
    """Hexadecimal, a sequence of DNA and a row of dashes are in the same alphabet."""
    return len(set(run[:65536])) > 40
