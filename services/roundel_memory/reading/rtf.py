"""Prepares an RTF file for anydoc, whose model has no raised or hidden text: the one is marked, the other removed."""

import re

from roundel_memory.reading.superscripts import END, LOWERED, RAISED

_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\u-?\d{1,6} ?|\\[\\{}~_-])++)"
    rb"|\\(?P<word>[a-zA-Z]{1,32}|\*)(?P<number>-?\d{1,10})? ?|\\?.",
    re.DOTALL,
)
_SCRIPTS = {b"super": RAISED, b"up": RAISED, b"sub": LOWERED, b"dn": LOWERED, b"nosupersub": ""}
_NOT_TEXT = (b"*", b"pict", b"plain")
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
_UNSET = 25
"""A form's result that stands for its default."""


def prepare(content: bytes) -> tuple[bytes, list[str]]:
    """The file to parse, and what will be missing from its text. Raises `ValueError` if it was cut short."""
    parts: list[bytes] = []
    missing: list[str] = []
    outer: list[tuple[str, bool, int]] = []
    script, hidden, field, at = "", False, -1, content.find(b"{")
    while found := _TOKEN.match(content, at):
        token, word, number, at = found[0], found["word"], found["number"], found.end()
        if token == b"{":
            outer.append((script, hidden, field))
            field = -1
        elif token == b"}":
            if field >= 0:
                token += _form_value(content[field:at])
            script, hidden, field = outer.pop()
            if not outer:
                return b"".join([*parts, token]), missing
        elif found["text"] and (script or hidden) and token.strip(b"\r\n"):
            token = b"" if hidden else _character(script) + token + _character(END)
        elif word == b"bin":
            size = max(int(number or 0), 0)
            token, at = token + content[at : at + size], at + size
        elif word in _SCRIPTS:
            script = _SCRIPTS[word] if number != b"0" else "" if word in (b"super", b"sub") else script
        elif word == b"v":
            hidden = number != b"0"
        elif word == b"field":
            field = at
        elif word in _NOT_TEXT:
            script, hidden = "", False
        if word in _UNREAD:
            missing.append(_UNREAD[word])
        parts.append(token)
    raise ValueError("it ends too soon")


def _form_value(field: bytes) -> bytes:
    """What a check box or a list shows. A text field's value is in the text already."""
    if not (kind := _FORM_TYPE.search(field, 0, 2000)):
        return b""
    numbers = {name: int(number) for name, number in _FORM_NUMBER.findall(field)}
    result = numbers.get(b"defres", 0) if numbers.get(b"res", _UNSET) == _UNSET else numbers[b"res"]
    choices = [b"[ ]", b"[x]"] if kind[1] == b"1" else _FORM_ENTRY.findall(field)
    return b"{ %s }" % b"".join(choices[result : result + 1])


def _character(mark: str) -> bytes:
    return b"{\\uc0\\u%d}" % (ord(mark) - 0x10000)
