"""Paths into JSON values, and references such as `${input.order}`. Inserted text is never expanded again."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from roundel_contracts.base import Json
from roundel_contracts.problems import Path
from roundel_values.json_values import as_text

MISSING = object()


def split(path: str) -> list[str]:
    """Split a path into its parts: `a.b[0].c` and `a.b.0.c` both give a, b, 0, c."""
    return re.sub(r"\[(\d+)\]", r".\1", path).split(".")


def look_up(value: Json, parts: Sequence[str]) -> Json:
    """What is at the path, or `MISSING`."""
    for part in parts:
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", part) and int(part) < len(value):
            value = value[int(part)]
        else:
            return MISSING
    return value


MAX_FILLED_CHARS = 64 * 1024 * 1024

_OF_A_RUN = ("input", "steps", "item", "index")
_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")


class BadReference(ValueError):
    """A reference is malformed, or names something that is not there."""


@dataclass(frozen=True, slots=True)
class ParsedReference:
    text: str
    root: str
    step: str | None
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, roots: tuple[str, ...] = _OF_A_RUN) -> "ParsedReference":
        match split(text.strip()):
            case ["steps", step, "output", *parts] if all(parts) and "steps" in roots:
                return cls(text, "steps", step, tuple(parts))
            case [root, *parts] if all(parts) and root in roots and root != "steps":
                return cls(text, root, None, tuple(parts))
        usual = " or ".join("${steps.ID.output…}" if root == "steps" else f"${{{root}…}}" for root in roots[:2])
        raise BadReference(
            f"${{{text[:100]}}} is not a reference. Write {usual}, or $${{ for the characters themselves."
        )


def fill(template: Json, facts: Mapping[str, Json], roots: tuple[str, ...] = _OF_A_RUN) -> Json:
    """Fill in a template. A run's facts have `input` and `steps`, and within a `for_each` also `item` and `index`."""
    room = MAX_FILLED_CHARS

    def value_of(text: str) -> Json:
        nonlocal room
        reference = ParsedReference.parse(text, roots)
        whole = look_up(facts, ("steps", reference.step, "output") if reference.step else (reference.root,))
        if whole is MISSING:
            what = f"the step {reference.step!r}, which has not finished" if reference.step else "what is not here"
            raise BadReference(f"${{{text}}} names {what}.")
        value = look_up(whole, reference.parts)
        if value is MISSING:
            where = f"the {reference.root}" if reference.step is None else f"the output of {reference.step!r}"
            remedy = "Give JSON that has it as the input, or mend" if reference.root == "input" else "Mend"
            lacking = ".".join(reference.parts)
            raise BadReference(f"${{{text}}} finds nothing: {where} has no {lacking!r}. {remedy} the reference.")
        room -= len(as_text(value))
        if room < 0:
            raise BadReference(f"With ${{{text}}}, the references come to more than 64 MiB. Pass on less.")
        return value

    return _fill(template, value_of)


def _fill(template: Json, value_of: Callable[[str], Json]) -> Json:
    if isinstance(template, dict):
        return {key: _fill(item, value_of) for key, item in template.items()}
    if isinstance(template, list):
        return [_fill(item, value_of) for item in template]
    if not isinstance(template, str):
        return template
    if (alone := _REFERENCE.fullmatch(template)) and alone[1] is not None:
        return value_of(alone[1])
    return _REFERENCE.sub(lambda found: "${" if found[1] is None else as_text(value_of(found[1])), template)


def references_in(template: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """The text of each reference, with its place."""
    if isinstance(template, str):
        yield from ((path, found[1]) for found in _REFERENCE.finditer(template) if found[1] is not None)
    elif isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            yield from references_in(item, (*path, key))
