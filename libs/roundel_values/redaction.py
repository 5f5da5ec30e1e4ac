"""Finds the values that `redact` in `roundel.yaml` lists, and swaps them with placeholders."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import translate
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from roundel_values.attachments import is_data_url, with_strings
from roundel_values.json_values import as_text
from roundel_values.masking import MASK, with_named_values

PLACEHOLDER = re.compile(r"redacted:[a-z]+:([0-9a-f]{16})")
"""A placeholder, which has the kind of value and a random id."""
PREFIX = b"redacted:"
_PLACEHOLDER_IN_BYTES = re.compile(PLACEHOLDER.pattern.encode())

Substitute = Callable[[str, str], str]
"""A function from a value's kind and text to its replacement."""

_SHORTEST = 4
"""The shortest value to look for in a result. Replacing shorter ones would ruin ordinary text."""
_BEGINS = r"(?:(?<![0-9A-Za-z%])(?<!\d\.)|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
"""The start of a value: not inside a hash or a fraction, but possibly after an escaped line break or space."""
_ENDS = r"(?![0-9A-Za-z])"
_GAP = re.compile("[ \u00a0\u202f-]")
_STANDS_IN = re.compile(r"(\$\{[^{}]*\}|redacted:[a-z]+:[0-9a-f]{16})")
"""A reference or a placeholder."""
_UNFINISHED = re.compile(r"(?:[A-Za-z]{0,2}\d[\w \u00a0\u202f-]{0,45}|[\w.+%@-]*)\Z", re.A)
"""The end of a text that could become a value if more text followed."""
_LOOK_BACK = 200
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HEX_ID = re.compile(r"(?!AD\d{10}.{12}$)[A-F]{2}\d+[A-F][\dA-F]*")
"""A hexadecimal id that looks like an IBAN. Of the countries that hex can spell, only Andorra's have letters."""


def _card(text: str) -> str | None:
    digits = _GAP.sub("", text)
    luhn = sum(sum(divmod(int(digit) * (1 + nth % 2), 10)) for nth, digit in enumerate(reversed(digits)))
    return digits if 13 <= len(digits) <= 19 and digits[0] in "23456" and luhn % 10 == 0 else None


def _iban(text: str) -> str | None:
    code = _GAP.sub("", text).upper()
    if " " not in text and text[2:] not in (text[2:].upper(), text[2:].lower()):  # A stretch of base64.
        return None
    number = "".join(str(int(each, 36)) for each in code[4:] + code[:4])
    return code if 15 <= len(code) <= 34 and int(number) % 97 == 1 and not _HEX_ID.fullmatch(code) else None


class _Pattern(NamedTuple):
    shape: re.Pattern[str]
    checked: Callable[[str], str | None]
    """Returns the canonical spelling of a value, or None if its checksum fails."""
    longest_first: bool = False


_PATTERNS = {
    "email": _Pattern(re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,10}", re.A), str),
    "iban": _Pattern(
        re.compile(
            rf"{_BEGINS}(?i:[A-Z]{{2}}\d\d(?:{_GAP.pattern}?[A-Z\d]{{4}}){{2,7}}(?:{_GAP.pattern}?[A-Z\d]{{1,3}})?){_ENDS}",
            re.A,
        ),
        _iban,
        longest_first=True,
    ),
    "card": _Pattern(re.compile(rf"{_BEGINS}\d{{4,19}}(?:{_GAP.pattern}\d{{1,6}}){{0,4}}{_ENDS}", re.A), _card),
}


class RedactionRules(Protocol):
    """The `redact` section of `roundel.yaml`."""

    @property
    def fields(self) -> Sequence[str]: ...

    @property
    def patterns(self) -> Sequence[str]: ...


class ValueRedactor:
    """Finds the values that the rules list, in JSON or in text, and replaces them."""

    def __init__(self, rules: RedactionRules) -> None:
        self.fields, self.patterns = rules.fields, rules.patterns

    def redact(self, value: Any, substitute: Substitute, *, listed: bool = False) -> Any:
        """A copy with each value replaced through `substitute`. `listed` means that it is all in a listed field."""
        if isinstance(value, dict):
            return {
                self._in_text(key, substitute): self.redact(item, substitute, listed=listed or self._lists(key))
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return type(value)(self.redact(item, substitute, listed=listed) for item in value)
        if value is None or isinstance(value, bool):
            return value
        text = as_text(value)
        if is_data_url(text):
            return value
        changed = self._whole(text, substitute) if listed else self._in_text(text, substitute)
        return value if changed == text else changed

    def masked(self, text: str) -> str:
        """The text with each value masked irreversibly, for a service's own log."""
        return self._in_text(text, lambda kind, value: MASK)

    @cached_property
    def _field_names(self) -> re.Pattern[str]:
        return re.compile("|".join(map(translate, self.fields)), re.IGNORECASE)

    def _lists(self, name: str) -> bool:
        return bool(self.fields and self._field_names.fullmatch(name[:200]))

    def _whole(self, text: str, substitute: Substitute) -> str:
        """Replace a listed field's whole text. A card gets the same placeholder there as in a sentence."""
        if not text or _STANDS_IN.fullmatch(text):
            return text
        if len(parts := _STANDS_IN.split(text)) > 1:  # Inside a new placeholder, they would never be filled in.
            return "".join(self._whole(part, substitute) if part.strip() else part for part in parts)
        for kind in self.patterns:
            for start, end, value in _found(_PATTERNS[kind], text):
                if (start, end) == (0, len(text)):
                    return substitute(kind, value)
        return substitute("field", text)

    def _in_text(self, text: str, substitute: Substitute) -> str:
        if self.fields:
            text = with_named_values(text, self._lists, lambda value: self._whole(value, substitute))
        for kind in (kind for kind in _PATTERNS if kind in self.patterns):
            kept, done = [], 0
            for start, end, value in _found(_PATTERNS[kind], text):
                kept += [text[done:start], substitute(kind, value)]
                done = end
            text = "".join([*kept, text[done:]])
        return text


class StreamRedactor:
    """Passes streamed text on until the first value to redact. The rest comes with the redacted whole answer."""

    def __init__(self, rules: RedactionRules) -> None:
        self._redactor = ValueRedactor(rules)
        self._before = self._held = ""
        self._has_ended = False

    def take(self, piece: str) -> str:
        if not (self._redactor.fields or self._redactor.patterns):
            return piece
        text = "" if self._has_ended else self._held + piece
        if self._has_ended or self._redactor.masked(self._before + text) != self._before + text:
            self._has_ended = True
            return ""
        unfinished = _UNFINISHED.search(text, max(0, len(text) - _LOOK_BACK))
        assert unfinished
        safe, self._held = text[: unfinished.start()], unfinished[0]
        self._before = (self._before + safe)[-_LOOK_BACK:]
        return safe


def _found(pattern: _Pattern, text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and canonical text of each value. A match may include nearby words, so each prefix is tried."""
    place = 0
    while match := pattern.shape.search(text, place):
        start = match.start()
        ends = [*(gap.start() for gap in _GAP.finditer(text, start, match.end()) if "@" not in match[0]), match.end()]
        place = ends[0]
        near = _UUID.finditer(text, max(0, start - 24), start + 36) if "@" not in match[0] else ()
        if any(uuid.start() <= start < uuid.end() for uuid in near):
            continue
        if not PLACEHOLDER.fullmatch(text, text.rfind("redacted:", max(0, start - 16), start), ends[0]):
            for end in reversed(ends) if pattern.longest_first else ends:
                if value := pattern.checked(text[start:end]):
                    yield start, (place := end), value
                    break


def placeholder(kind: str, id: str) -> str:
    return f"redacted:{kind}:{id}"


def ids_in(payload: bytes) -> set[str]:
    """The id of each placeholder in encoded JSON."""
    return {id.decode() for id in _PLACEHOLDER_IN_BYTES.findall(payload)}


def placeholders_in(arguments: Any, parameters: Sequence[str]) -> set[str]:
    """The placeholders in these parameters of a call."""
    texts: dict[str, str] = {}
    _within(arguments, parameters, lambda text: texts.setdefault(text, text))
    return {found[0] for text in texts for found in PLACEHOLDER.finditer(text)}


def with_values(arguments: Any, parameters: Sequence[str], values: Mapping[str, str]) -> Any:
    """The arguments, with each placeholder in these parameters turned back into its value."""
    return _within(arguments, parameters, lambda text: PLACEHOLDER.sub(lambda found: values[found[0]], text))


def with_placeholders(value: Any, values: Mapping[str, str]) -> Any:
    """The value with each of `values` replaced by its placeholder, since a tool may return what it was given."""
    if not (known := {text: each for each, text in values.items() if len(text) >= _SHORTEST}):
        return value
    either = re.compile("|".join([PLACEHOLDER.pattern, *map(re.escape, sorted(known, key=len, reverse=True))]))

    def hidden(item: Any) -> Any:
        if isinstance(item, dict):
            return {known.get(key, key): hidden(member) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [*map(hidden, item)]
        if isinstance(item, str):
            return either.sub(lambda found: known.get(found[0], found[0]), item)
        return known.get(str(item), item) if type(item) is int else item

    return hidden(value)


def _within(arguments: Any, parameters: Sequence[str], change: Callable[[str], str]) -> Any:
    for name, _, part in (each.partition(".") for each in parameters):
        if isinstance(arguments, dict) and name in arguments:
            given = arguments[name]
            arguments = arguments | {name: _within(given, [part], change) if part else with_strings(given, change)}
    return arguments
