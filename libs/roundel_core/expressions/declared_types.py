"""Reads a call's arguments as their JSON Schema declares them: JSON text where no text is wanted, and exact numbers."""

from collections.abc import Callable
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_core.expressions.references import look_up
from roundel_values.digits import WrittenNumber, plain_if_equal
from roundel_values.json_values import MAX_DEPTH, BadValue, parse

_ANY = "any"
_MAX_BRANCHES = 1000
_LARGEST_WHOLE = 10**100
_JOINS = ("anyOf", "oneOf", "allOf")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class _Place(NamedTuple):
    """The schemas that may describe one value, with references and unions spelt out."""

    branches: list[dict[str, Json]]
    root: dict[str, Json]

    @classmethod
    def of(cls, schemas: list[Json], root: dict[str, Json]) -> "_Place":
        branches, seen = [], set[int]()
        while schemas and len(seen) < _MAX_BRANCHES:
            schema = schemas.pop()
            if schema is False or id(schema) in seen:
                continue
            seen.add(id(schema))
            schema = schema if isinstance(schema, dict) else {}
            inner = [each for key in _JOINS if isinstance(schema.get(key), list) for each in schema[key]]
            if isinstance(reference := schema.get("$ref"), str):
                parts = [part.replace("~1", "/").replace("~0", "~") for part in reference.split("/")[1:]]
                inner.append(look_up(root, parts))
            schemas += inner
            if not inner or "type" in schema or "properties" in schema:
                branches.append(schema)
        return cls(branches, root)

    def types(self) -> set[str]:
        return {name for branch in self.branches for name in _types(branch)}

    def admits(self, value: Json) -> bool:
        """Whether a value fits by type, `enum` and `const`. Other keywords are left to validation."""
        own = _type_of(value)
        fitting = {_ANY, own, "number" if own == "integer" else own}
        return any(fitting & _types(branch) and value in _choices(branch, value) for branch in self.branches)

    def member(self, key: str) -> "_Place":
        objects = self._holding("object")
        named = [each["properties"][key] for each in objects if key in _mapping(each.get("properties"))]
        others = [
            schema
            for each in objects
            for schema in _mapping(each.get("patternProperties")).values() or [each.get("additionalProperties")]
        ]
        return _Place.of(named or others, self.root)

    def item(self, nth: int) -> "_Place":
        schemas = []
        for each in self._holding("array"):
            first = each.get("prefixItems", each.get("items"))  # Older drafts give a tuple's items as a list.
            schemas.append(first[nth] if isinstance(first, list) and nth < len(first) else each.get("items"))
        return _Place.of(schemas, self.root)

    def _holding(self, kind: str) -> list[dict[str, Json]]:
        return [branch for branch in self.branches if _types(branch) & {kind, _ANY}]


def decode_fields(arguments: Json, schema: dict[str, Json]) -> Json:
    """Parse each string argument as JSON where the schema refuses the string but accepts the parsed value."""
    return _walk(arguments, _Place.of([schema], schema), _decoded, MAX_DEPTH)


def numbers_for_python(arguments: Json, schema: dict[str, Json]) -> Json:
    """Prepare numbers for Pydantic, which builds a `Decimal` from their exact digits. An untyped one is a float."""
    return _walk(arguments, _Place.of([schema], schema), _for_python, MAX_DEPTH)


def numbers_for_server(arguments: Json, schema: dict[str, Json]) -> Json:
    """Prepare numbers for an MCP server or a plugin, which reads them as floats.

    A number that a float would round is sent as text. Raises `ValueError` if the schema does not allow text.
    """
    return _walk(arguments, _Place.of([schema], schema), _for_server, MAX_DEPTH)


def _walk(value: Json, place: _Place, read: Callable[[Json, _Place, int], Json], room: int) -> Json:
    value = read(value, place, room)
    if isinstance(value, dict):
        return {key: _walk(item, place.member(key), read, room - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item, place.item(nth), read, room - 1) for nth, item in enumerate(value)]
    return value


def _decoded(value: Json, place: _Place, room: int) -> Json:
    inner = value
    while isinstance(inner, str) and not place.admits(inner):
        try:
            inner = parse(inner, max(room, 0))
        except BadValue:
            return value
    return inner if inner is value or place.admits(inner) else value


def _for_python(value: Json, place: _Place, room: int) -> Json:
    if not isinstance(value, WrittenNumber):
        return value
    if "number" in (types := place.types()):  # `Decimal | float` would choose the float for any number.
        return value.text if "string" in types and not value.fits_float else value
    return _whole(value) if "integer" in types and _ANY not in types else plain_if_equal(value)


def _for_server(value: Json, place: _Place, room: int) -> Json:
    if not isinstance(value, WrittenNumber):
        return value
    types = place.types()
    if "integer" in types and not types & {"number", _ANY}:
        return _whole(value)
    if value.fits_float or not types & {"number", _ANY}:
        return float(value)
    if "string" in types:
        return value.canonical
    if value.is_integer() and abs(value) < _LARGEST_WHOLE:
        return int(value)
    raise ValueError(f"{value.text[:60]} would reach this tool rounded to {float(value)}. Give at most 15 digits.")


def _whole(value: WrittenNumber) -> Json:
    """Convert a number for an integer parameter. A fraction that a float would lose goes as text, to be refused."""
    if value.is_integer():
        return int(value)
    return float(value) if value.fits_float else value.text


def _types(branch: dict[str, Json]) -> set[str]:
    stated = branch.get("type", "object" if "properties" in branch else _ANY)
    return {name for name in (stated if isinstance(stated, list) else [stated]) if isinstance(name, str)}


def _type_of(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "null")


def _choices(branch: dict[str, Json], otherwise: Json) -> list[Json]:
    return branch["enum"] if isinstance(branch.get("enum"), list) else [branch.get("const", otherwise)]


def _mapping(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}
