"""Prepares an RTF file for anydoc: marks raised text, removes hidden text, and spells out symbols and forms' values."""

import re
from functools import partial

from roundel_memory.parsers.superscripts import END, LOWERED, RAISED
from roundel_memory.parsers.symbol_fonts import shown_by

_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\u-?\d{1,6} ?|\\[\\{}~_-])++)"
    rb"|\\(?P<word>[a-zA-Z]{1,32}|\*)(?P<number>-?\d{1,10})? ?|\\?.",
    re.DOTALL,
)
_SCRIPTS = {b"super": RAISED, b"up": RAISED, b"sub": LOWERED, b"dn": LOWERED, b"nosupersub": ""}
_NOT_TEXT = (b"*", b"pict", b"plain", b"leveltext", b"listtext", b"pntext")
_UNREAD = {
    **dict.fromkeys((b"header", b"headerl", b"headerr", b"headerf"), "page headers and footers"),
    **dict.fromkeys((b"footer", b"footerl", b"footerr", b"footerf"), "page headers and footers"),
    b"annotation": "comments",
    b"objdata": "embedded files",
    b"pict": "pictures",
}
_FORM_TYPE = re.compile(rb"\\fftype([12])\b")
_FORM_NUMBER = re.compile(rb"\\ff(res|defres)(\d{1,3})")
_FORM_ENTRY = re.compile(rb"\\ffl\b ?([^{}]*)\}")
_SYMBOL_FONT = re.compile(rb"\\f(\d{1,6})\\[^;]{0,200}?[ }](Symbol|Wingdings)(?:\{[^;]{0,100})?;")
_FONTS_WITHIN = 100_000
_IN_A_SYMBOL_FONT = re.compile(rb"\\u(-?\d+) ?(?:\\'..|\?)?|\\'(..)|\\?[^\r\n]")
_SYMBOL_FIELD = re.compile(rb'\s*\{\\\*\\fldinst[^"]{0,300}?SYMBOL (\d{1,3}) +\\\\f +"([ -~]{1,40}?)"')
_UNSET = 25
"""A form's result that stands for its default."""


def prepare(content: bytes) -> tuple[bytes, list[str]]:
    """Return the file to parse, and what its text will lack. Raises `ValueError` if the file is truncated."""
    parts: list[bytes] = []
    missing: list[str] = []
    outer: list[tuple[str, bool, str, int]] = []
    script, hidden, font, field, at = "", False, "", -1, content.find(b"{")
    declared = list(_SYMBOL_FONT.finditer(content, 0, _FONTS_WITHIN))
    fonts, fonts_end = {each[1]: each[2].decode() for each in declared}, declared[-1].end() if declared else 0
    while found := _TOKEN.match(content, at):
        token, word, number, at = found[0], found["word"], found["number"], found.end()
        if token == b"{":
            outer.append((script, hidden, font, field))
            field = -1
        elif token == b"}":
            if field >= 0:
                token += _field_value(content[field:at])
            script, hidden, font, field = outer.pop()
            if not outer:
                return b"".join([*parts, token]), missing
        elif found["text"] and (script or hidden or font) and token.strip(b"\r\n"):
            token = _IN_A_SYMBOL_FONT.sub(partial(_sign, font), token) if font else token
            token = b"" if hidden else _character(script) + token + _character(END) if script else token
        elif word == b"f":
            font = fonts.get(number, "") if at > fonts_end else ""
        elif word == b"bin":
            size = max(int(number or 0), 0)
            token, at = token + content[at : at + size], at + size
        elif word in _SCRIPTS:
            script = _SCRIPTS[word] if number != b"0" else "" if word in (b"super", b"sub") else script
        elif word in (b"v", b"deleted"):
            hidden = number != b"0"
        elif word == b"field":
            field = at
        elif word in _NOT_TEXT:
            script, hidden, font = "", False, ""
        if word in _UNREAD:
            missing.append(_UNREAD[word])
        parts.append(token)
    raise ValueError("it ends too soon")


def _sign(font: str, found: re.Match[bytes]) -> bytes:
    code = int(found[1]) & 0xFFFF if found[1] else int(found[2], 16) if found[2] else found[0][-1]
    return _character(shown_by(font, code))


def _field_value(field: bytes) -> bytes:
    """What a symbol, a check box or a list shows. Any other field's value is in the text already."""
    if symbol := _SYMBOL_FIELD.match(field):
        return _character(shown_by(symbol[2].decode(), int(symbol[1])))
    if not (kind := _FORM_TYPE.search(field, 0, 2000)):
        return b""
    numbers = {name: int(number) for name, number in _FORM_NUMBER.findall(field)}
    result = numbers.get(b"defres", 0) if numbers.get(b"res", _UNSET) == _UNSET else numbers[b"res"]
    choices = [b"[ ]", b"[x]"] if kind[1] == b"1" else _FORM_ENTRY.findall(field)
    return b"{ %s }" % b"".join(choices[result : result + 1])


def _character(mark: str) -> bytes:
    return b"{\\uc0\\u%d}" % int.from_bytes(mark.encode("utf-16-be", "surrogatepass"), signed=True)
