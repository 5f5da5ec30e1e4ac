"""An answer's JSON Schema, reduced to what providers accept. Roundel itself checks values against the whole schema."""

from collections.abc import Iterator
from itertools import count

from roundel_contracts.base import Json
from roundel_contracts.conversation import Prompt

_MAX_PARTS = 500
_MAX_DEPTH = 9
_MAX_CHARS = 15_000
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_INEXPRESSIBLE = {"allOf", "patternProperties", "prefixItems", "if", "dependentSchemas", "dependentRequired"}


class _Inexpressible(Exception):
    pass


def answer_schema(prompt: Prompt) -> dict[str, Json] | None:
    """The shape of the answer, without limits on its values. None if no strict mode could hold the model to it."""
    if prompt.output_schema is None or not prompt.settings.json_mode:
        return None
    try:
        schema = _Reduction(prompt.output_schema).of(prompt.output_schema, 0)
    except _Inexpressible:
        return None
    return schema if schema.get("type") == "object" and len(str(schema)) <= _MAX_CHARS else None


def optional_keys(schema: dict[str, Json]) -> int:
    return sum(len(part["properties"]) - len(part["required"]) for part in _parts(schema) if "properties" in part)


def unions(schema: dict[str, Json]) -> int:
    return sum("anyOf" in part for part in _parts(schema))


def openai_format(schema: dict[str, Json]) -> dict[str, Json]:
    """Wrap a schema for OpenAI. It is strict only if it has no optional keys, which strict mode forbids."""
    return {"name": "answer", "schema": schema, "strict": not optional_keys(schema)}


def _parts(schema: dict[str, Json]) -> Iterator[dict[str, Json]]:
    yield schema
    items = [schema["items"]] if "items" in schema else []
    for part in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        yield from _parts(part)


class _Reduction:
    """Reduces a schema. References are inlined, so a recursive schema ends at the limit on depth."""

    def __init__(self, root: dict[str, Json]) -> None:
        self._root, self._parts = root, count()

    def of(self, schema: Json, depth: int) -> dict[str, Json]:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or next(self._parts) > _MAX_PARTS:
            raise _Inexpressible
        described = {"description": schema["description"]} if "description" in schema else {}
        variants = self._variants(schema, depth)
        return {**(variants[0] if len(variants) == 1 else {"anyOf": variants}), **described}

    def _variants(self, schema: dict[str, Json], depth: int) -> list[dict[str, Json]]:
        choices = schema.get("anyOf") or schema.get("oneOf")
        if _INEXPRESSIBLE & schema.keys() or ("properties" in schema and (choices or "$ref" in schema)):
            raise _Inexpressible
        if "$ref" in schema:
            return [self.of(self._target(schema["$ref"]), depth)]
        if choices:
            return [self.of(choice, depth + 1) for choice in choices]
        if values := [schema["const"]] if "const" in schema else schema.get("enum"):
            return self._literals(values)
        if not (types := schema.get("type")):
            raise _Inexpressible
        return [self._typed(schema, each, depth) for each in ([types] if isinstance(types, str) else types)]

    def _literals(self, values: list[Json]) -> list[dict[str, Json]]:
        by_type: dict[str, list[Json]] = {}
        for value in values:
            if type(value) not in _TYPES or next(self._parts) > _MAX_PARTS or {'"', "\n"} & set(str(value)):
                raise _Inexpressible
            by_type.setdefault(_TYPES[type(value)], []).append(value)
        return [{"type": kind} | ({} if kind == "null" else {"enum": some}) for kind, some in by_type.items()]

    def _typed(self, schema: dict[str, Json], kind: str, depth: int) -> dict[str, Json]:
        if kind == "array":
            return {"type": kind, "items": self.of(schema.get("items"), depth + 1)}
        if kind != "object":
            return {"type": kind}
        properties, required = schema.get("properties", {}), schema.get("required", ())
        # Closing an object that is meant to take other keys would keep the model from writing them.
        if schema.get("additionalProperties", not properties) is not False or set(required) - properties.keys():
            raise _Inexpressible
        return {
            "type": kind,
            "properties": {key: self.of(part, depth + 1) for key, part in properties.items()},
            "required": [key for key in properties if key in required],
            "additionalProperties": False,
        }

    def _target(self, reference: str) -> Json:
        """Resolve a reference, unless it leads to another reference. Thus every chain of them goes deeper."""
        section, _, name = reference.removeprefix("#/").partition("/")
        target = self._root.get(section, {}).get(name) if section in ("$defs", "definitions") else None
        return None if isinstance(target, dict) and "$ref" in target else target
