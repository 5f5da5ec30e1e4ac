"""A tool's JSON Schema, rewritten so that every provider takes it: one that is refused fails the whole request.

The result is valid draft 2020-12 (Anthropic), with plain property names (Anthropic), `items` on every array (OpenAI)
and a plain object at the top (both). It only guides the model. Calls are checked against the tool's own schema.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote

from pydantic_core import to_json

from roundel_contracts.base import Json
from roundel_values.json_values import digest

_Schema = dict[str, Json]

_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_.-]+")
_MAX_MERGES = 200
_TYPES = {name: name for name in ("object", "array", "string", "number", "integer", "boolean", "null")}
_TYPES |= {"dict": "object", "list": "array", "str": "string", "float": "number", "int": "integer", "bool": "boolean"}
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_ONE_SCHEMA = ("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else")
_NOT_AT_THE_TOP = {*_COMBINATIONS, "$ref", "not", "enum", "const", "if", "then", "else", "items"}


def _is_pattern(value: Json) -> bool:
    """True if Python can compile the pattern, which is what OpenAI requires."""
    try:
        return bool(re.compile(value))
    except (re.error, TypeError, OverflowError, RecursionError):
        return False


_PLAIN: dict[str, Callable[[Json], bool]] = {
    **dict.fromkeys(("title", "description", "format", "$comment"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("contentMediaType", "contentEncoding"), lambda value: isinstance(value, str)),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), lambda value: type(value) in (int, float)
    ),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
        lambda value: type(value) is int and value >= 0,
    ),
    **dict.fromkeys(("uniqueItems", "deprecated"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(("enum", "examples"), lambda value: isinstance(value, list) and bool(value)),
    **dict.fromkeys(("const", "default"), lambda value: True),
    "multipleOf": lambda value: type(value) in (int, float) and value > 0,
    "pattern": _is_pattern,
}
"""The keywords that hold no schema, each with whether a value is valid for it."""


class WireSchema(NamedTuple):
    schema: _Schema
    wire_keys: dict[str, str]
    """The property names that had to change, with what the model sees instead."""
    own_keys: dict[str, str]
    """The inverse of `wire_keys`."""


def wire_schema(schema: _Schema) -> WireSchema:
    """Rewrite a tool's schema for providers. The result is cached, so callers must not change it."""
    return _rewritten(to_json(schema))


def repair_schema(schema: _Schema) -> _Schema:
    """Keep the valid parts of a schema, as draft 2020-12, without changing its property names or alternatives."""
    rewrite = _Rewrite(schema, renames=False)
    top, definitions = rewrite.of(schema), rewrite.definitions()
    return top | {"$defs": definitions} if definitions else top


def rename_keys(value: Json, keys: dict[str, str]) -> Json:
    """Rename the keys of a call's arguments, at any depth. No key replaces one that is already there."""
    if keys and isinstance(value, list):
        return [rename_keys(item, keys) for item in value]
    if keys and isinstance(value, dict):
        return {
            key if keys.get(key, key) in value else keys[key]: rename_keys(item, keys) for key, item in value.items()
        }
    return value


@lru_cache(maxsize=2048)
def _rewritten(encoded: bytes) -> WireSchema:
    rewrite = _Rewrite(root := json.loads(encoded))
    top = rewrite.of(root)
    definitions = rewrite.definitions()
    top = _Flattening(definitions).of(top) | {"type": "object"} | ({"$defs": definitions} if definitions else {})
    return WireSchema(top, rewrite.keys, {wire: own for own, wire in rewrite.keys.items()})


class _Rewrite:
    """Keeps the keywords that are known and valid, in their order, and moves all that is referred to under `$defs`."""

    def __init__(self, root: _Schema, *, renames: bool = True) -> None:
        self.keys: dict[str, str] = {}
        self._root, self._renames = root, renames
        self._names: dict[str, str] = {}
        """The name in `$defs` of each reference."""
        self._referred_to: list[tuple[str, Json]] = []

    def definitions(self) -> dict[str, _Schema]:
        return {name: self.of(target) for name, target in self._referred_to}  # The list grows meanwhile.

    def of(self, schema: Json) -> _Schema:
        if not isinstance(schema, dict):
            return {"not": {}} if schema is False else self.of({"type": schema}) if isinstance(schema, str) else {}
        written: _Schema = {}
        for key, value in _as_draft_2020(schema).items():
            if key in _PLAIN and _PLAIN[key](value):
                written[key] = value
            elif key not in _PLAIN and (kept := self._keyword(key, value)) is not None:
                written[key] = kept
        if ("array" in written.get("type", ()) or "prefixItems" in written) and "items" not in written:
            written["items"] = _any_of(written.get("prefixItems", [{}]))
        return written

    def _keyword(self, key: str, value: Json) -> Json:
        """Rewrite the value of a keyword, or return None to drop it."""
        match key, value:
            case "type", _:
                given = (_TYPES.get(str(each).lower()) for each in (value if isinstance(value, list) else [value]))
                types = list(dict.fromkeys(given))
                return None if None in types or not types else types if isinstance(value, list) else types[0]
            case "properties", dict():
                return {self._key(name): self._property(name, part) for name, part in value.items()}
            case "patternProperties", dict():
                return {pattern: self.of(part) for pattern, part in value.items() if _is_pattern(pattern)}
            case "required", list():
                return list(dict.fromkeys(self._key(name) for name in value if isinstance(name, str)))
            case "$ref", str():
                return self._reference(value)
            case "additionalProperties", bool():
                return value
            case _, dict() if key in _ONE_SCHEMA:
                return self.of(value)
            case _, [_, *_] if key in (*_COMBINATIONS, "prefixItems"):
                return [self.of(part) for part in value]
        return None

    def _key(self, name: str) -> str:
        return name if not self._renames or _KEY.fullmatch(name) else self.keys.setdefault(name, _plain_name(name))

    def _property(self, name: str, schema: Json) -> _Schema:
        written = self.of(schema)
        if name in self.keys:
            written["description"] = f"Stands for `{name}`. {written.get('description', '')}".strip()
        return written

    def _reference(self, reference: str) -> str | None:
        """Rewrite a reference, or return None if it is dangling or leads to another document."""
        if reference not in self._names:
            start, *path = unquote(reference).split("/")
            target: Json = self._root if start == "#" else None
            for part in (each.replace("~1", "/").replace("~0", "~") for each in path):
                members = {str(nth): item for nth, item in enumerate(target)} if isinstance(target, list) else target
                target = members.get(part) if isinstance(members, dict) else None
            if target is None:
                return None
            name = reference.removeprefix("#/$defs/")
            self._names[reference] = name if _KEY.fullmatch(name) else _plain_name(reference)
            self._referred_to.append((self._names[reference], target))
        return f"#/$defs/{self._names[reference]}"


def _plain_name(name: str) -> str:
    return f"{_FORBIDDEN.sub('_', name).strip('_')[:55]}_{digest(name)[:8]}"


def _as_draft_2020(schema: _Schema) -> _Schema:
    """Translate the keywords of older drafts and OpenAPI to draft 2020-12."""
    schema = dict(schema)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.get("additionalItems")
    if schema.get("items") is False and isinstance(schema.get("prefixItems"), list):
        schema.setdefault("maxItems", len(schema["prefixItems"]))
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if schema.get(exclusive) is True:
            schema[exclusive] = schema.pop(bound, None)
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if isinstance(properties := schema.get("properties"), dict) and not isinstance(schema.get("required"), list):
        marked = [name for name, part in properties.items() if isinstance(part, dict) and part.get("required") is True]
        schema["required"] = marked or None
    return schema


def _any_of(schemas: list[_Schema]) -> _Schema:
    different = list({to_json(schema): schema for schema in schemas}.values())
    return different[0] if len(different) == 1 else {"anyOf": different}


class _Flattening:
    """Merges a schema's alternatives and parts into one object, which has the properties of them all."""

    def __init__(self, definitions: dict[str, _Schema]) -> None:
        self._definitions, self._merges = definitions, count()

    def of(self, schema: _Schema) -> _Schema:
        flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
        flat["properties"] = dict(flat.get("properties", {}))
        if next(self._merges) > _MAX_MERGES:  # References that go round in a circle.
            return flat
        parts = [self._definitions[schema["$ref"].removeprefix("#/$defs/")]] if "$ref" in schema else []
        parts = [self.of(part) for part in (*parts, *schema.get("allOf", ()))]
        parts += [self._either(schema[key]) for key in ("anyOf", "oneOf") if key in schema]
        for part in parts:
            for name, more in part["properties"].items():
                flat["properties"][name] = more | flat["properties"].get(name, {})
            if required := [*flat.get("required", ()), *part.get("required", ())]:
                flat["required"] = list(dict.fromkeys(required))
            if said := list(dict.fromkeys(each["description"] for each in (flat, part) if each.get("description"))):
                flat["description"] = " ".join(said)
        return flat

    def _either(self, alternatives: list[_Schema]) -> _Schema:
        """Merge alternatives.

        Only what all of them require is required, and the description says what goes together.
        """
        forms = [self.of(each) for each in alternatives if "object" in each.get("type", "object")] or [self.of({})]
        kinds: dict[str, list[_Schema]] = {}
        for form in forms:
            for name, part in form["properties"].items():
                kinds.setdefault(name, []).append(part)
        required = [name for name in forms[0].get("required", ()) if all(name in f.get("required", ()) for f in forms)]
        told = f"Give the arguments of one of these forms: {' or '.join(map(_outline, forms))}." if forms[1:] else None
        properties = {name: _any_of(parts) for name, parts in kinds.items()}
        return {"properties": properties, "required": required, "description": told}


def _outline(form: _Schema) -> str:
    """Describe one alternative, such as `(method="card", number, note?)`."""
    required, arguments = form.get("required", ()), []
    for name, part in (dict.fromkeys(required, {}) | form["properties"]).items():  # noqa: RUF024
        values = [part["const"]] if "const" in part else part.get("enum", ())
        fixed = f"={to_json(values[0]).decode()}" if len(values) == 1 else ""
        arguments.append(f"{name}{'' if name in required else '?'}{fixed}")
    return f"({', '.join(arguments)})"
