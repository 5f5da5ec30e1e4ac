"""YAML as JSON values that remember their lines.

Values are built from the parser's events, for three reasons: `on`, `no` and `007` must stay text; a repeated key
must be an error; and nesting and aliases must be bounded before anything recurses or is copied.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import yaml

from roundel_contracts.base import Json
from roundel_contracts.problems import Path
from roundel_project.findings import UnreadableSource
from roundel_project.limits import MIB, LimitSettings
from roundel_values.digits import WrittenNumber, number
from roundel_values.json_values import TooDeep, clean, clean_text

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,100})")
_FLOAT = re.compile(r"(?:(-)|\+)?(?=\.?[0-9])(0|[1-9][0-9]*)?\.([0-9]*)([eE][-+]?[0-9]+)?")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

yaml.SafeDumper.add_representer(WrittenNumber, lambda dumper, value: dumper.represent_float(value))


@dataclass
class YamlDocument:
    value: Json = None
    lines: dict[Path, int] = field(default_factory=dict)
    loose: bool = False
    """True if a part of the file was not valid YAML, and was read as text."""

    def line_of(self, path: Path) -> int:
        """The line of the key at `path`, or else of its nearest ancestor."""
        return next((self.lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in self.lines), 1)


def most_bytes() -> int:
    """The size limit of a file. A setting below 1 MiB is left to the server, as it is not meant for `roundel.yaml`."""
    return max(MIB, LimitSettings.load().max_definition_bytes)


def too_large(most: int) -> str:
    return f"over {most} bytes (ROUNDEL_MAX_DEFINITION_BYTES). Split it."


def _too_deep() -> str:
    return f"This is nested more than {LimitSettings.load().max_depth} levels deep (ROUNDEL_MAX_DEPTH). Flatten it."


def read_yaml(text: str, first_line: int = 1) -> YamlDocument:
    try:
        return _Builder(yaml.parse(text, _LOADER), first_line).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise UnreadableSource(_advice(error, text.split("\n")[line:]), line + first_line) from None
    except TooDeep:  # Expanding its aliases made the document too deep.
        raise UnreadableSource(_too_deep(), first_line) from None
    except yaml.YAMLError as error:
        raise UnreadableSource(f"This is not YAML: {str(error).splitlines()[0]}.", first_line) from None


def _advice(error: yaml.MarkedYAMLError, lines: list[str]) -> str:
    if lines and re.match(r" *\t", lines[0]):
        return "This line is indented with a tab, which YAML does not allow. Use spaces."
    if lines and re.match(r"[^{\[,]*+[{\[,].*(?<![\"'])\$\{", lines[0]):
        return 'Inside { } or [ ], a reference needs quotes: "${input.path}".'
    if "nesting" in (error.problem or ""):  # The parser has a far higher limit of its own, and may meet it first.
        return _too_deep()
    remedy = "Check the indentation, and put quotes around text that holds ': ' or begins with *, {, [ or @."
    return f"This is not YAML: {error.problem}. {remedy}"


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], first_line: int) -> None:
        self._events = events
        self._first_line = first_line
        self._lines: dict[Path, int] = {}
        self._anchors: dict[str, tuple[Json, int]] = {}
        self._size, self._most = 0, most_bytes()
        self._deepest = LimitSettings.load().max_depth

    def document(self) -> YamlDocument:
        values = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, ())) is not None:
                values.append(value)
                if len(values) > 1:
                    raise UnreadableSource(
                        "A second document begins here. Give it a file of its own.", self._line(event)
                    )
        return YamlDocument(clean(values[0], self._deepest) if values else None, self._lines)

    def _node(self, event: yaml.Event, path: Path) -> Json:
        self._lines.setdefault(path, self._line(event))
        if len(path) >= self._deepest and isinstance(event, yaml.CollectionStartEvent):
            raise UnreadableSource(_too_deep(), self._line(event))
        before = self._size
        self._size += 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableSource(
                    f"No &{event.anchor} comes before this. Quote it if it is text.", self._line(event)
                )
            value, size = self._anchors[event.anchor]
            self._size += size
        elif isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            self._size += len(event.value)
        else:
            value = self._list(path) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(path)
        if self._size > self._most:
            raise UnreadableSource(
                f"With its aliases expanded, this file is {too_large(self._most)}", self._line(event)
            )
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) and event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _list(self, path: Path) -> list[Json]:
        items: list[Json] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, (*path, len(items))))
        return items

    def _mapping(self, path: Path) -> dict[str, Json]:
        members: dict[str, Json] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise UnreadableSource("A key must be text. Quote a value that begins with { or [.", self._line(event))
            key = clean_text(event.value)
            if key in members:
                message = f"The key {key!r} is also on line {self._lines[(*path, key)]}. Keep one of the two."
                raise UnreadableSource(message, self._line(event))
            self._lines[(*path, key)] = self._line(event)
            self._size += len(key)
            members[key] = self._node(next(self._events), (*path, key))
        merged = members.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise UnreadableSource("`<<` takes an alias of keys with values.", self._lines[(*path, "<<")])
            members = other | members
        return members

    def _line(self, event: yaml.Event) -> int:
        return self._first_line + (event.start_mark.line if event.start_mark else 0)


def _scalar(event: yaml.ScalarEvent) -> Json:
    text = event.value
    if event.style or event.tag:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if found := _FLOAT.fullmatch(text):
        sign, whole, fraction, exponent = found.groups("")
        with suppress(ValueError):
            return number(f"{sign}{whole or 0}.{fraction or 0}{exponent}")  # In JSON's spelling.
    return text
