"""Paths in a trigger's condition that none of its events has, so that it would never start a run, or always."""

from collections.abc import Iterator, Sequence
from functools import cache

from roundel_contracts.base import Contract, Json
from roundel_contracts.events import PAYLOADS
from roundel_contracts.problems import Flaw, Path
from roundel_contracts.records import CloudEvent
from roundel_core.error_messages import unknown
from roundel_core.expressions.conditions import tests_in


def strange_paths(condition: dict[str, Json], types: Sequence[str], path: Path) -> Iterator[Flaw]:
    for place, parts, _ in tests_in(condition, path):
        start = int(parts[0] == "data")
        roots = [_schema(PAYLOADS[type]) for type in types] if start else [_schema(CloudEvent)]
        named = {name: each for root in roots for name, each in root.get("$defs", {}).items()}
        shapes = roots
        for nth, part in enumerate(parts[start:], start):
            shapes = [shape for each in shapes for shape in _alternatives(each, named)]
            if not (inner := [found for shape in shapes if (found := _at(shape, part)) is not None]):
                known = {".".join([*parts[:nth], key]) for shape in shapes for key in shape.get("properties", {})}
                if nth == 0 and any(part in _schema(PAYLOADS[type]).get("properties", {}) for type in types):
                    known = {f"data.{part}"}
                yield Flaw.at(place, unknown("path in such an event called", ".".join(parts[: nth + 1]), known))
                break
            shapes = inner


@cache
def _schema(model: type[Contract]) -> dict[str, Json]:
    return model.model_json_schema(mode="serialization")


def _alternatives(schema: dict[str, Json], named: dict[str, Json]) -> Iterator[dict[str, Json]]:
    if "$ref" in schema:
        yield from _alternatives(named[schema["$ref"].rpartition("/")[2]], named)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        yield from (shape for each in choices for shape in _alternatives(each, named))
    else:
        yield schema


def _at(shape: dict[str, Json], part: str) -> dict[str, Json] | None:
    """The schema of what a value of this shape has there, if it can have anything. `{}` is any value."""
    if "properties" in shape:
        inner = shape["properties"].get(part)
    elif shape.get("type") == "array":
        inner = shape.get("items", {}) if part.isdigit() else None
    else:
        inner = shape.get("additionalProperties", {}) if shape.get("type", "object") == "object" else None
    return inner if inner is None or isinstance(inner, dict) else {}
