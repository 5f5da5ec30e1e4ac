"""A call's identity for the write gate: the digest of its validated arguments, in one spelling."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from datetime import UTC, datetime
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_core.tool_calls import call_identity
from roundel_values.json_values import as_text, digest

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_MAX_PLAIN_DIGITS = 100


class TypedArguments(RootModel[dict[str, Any]]):
    """The arguments of a `durable` agent's tool, as the Python values that its framework has made of them."""


def identity_of(tool: ToolSpec, arguments: BaseModel, sent: dict[str, Json]) -> str:
    """An argument that has no JSON form once it is validated counts as it was sent."""
    if isinstance(arguments, TypedArguments):
        return call_identity(tool, _canonical(arguments.root))
    if isinstance(arguments, RootModel):
        return call_identity(tool, _without_defaults(arguments.root, tool.parameters, tool.parameters))
    canonical = {}
    for name, value in _given(arguments):
        try:
            canonical[name] = _canonical(value)
        except Exception:  # Its type may be any of the user's.
            canonical[name] = sent.get(name)
    return call_identity(tool, canonical)


def _canonical(value: Any) -> Json:
    match value:
        case Enum():
            return _canonical(value.value)
        case None | str() | int() | float():
            return value
        case RootModel():
            return _canonical(value.root)
        case BaseModel():
            return {name: _canonical(item) for name, item in _given(value)}
        case Mapping():
            return {as_text(_canonical(key)): _canonical(item) for key, item in value.items()}
        case list() | tuple():
            return [_canonical(item) for item in value]
        case set() | frozenset():
            items = [_canonical(item) for item in value]
            with suppress(TypeError):
                return sorted(items)
            return sorted(items, key=digest)
        case Decimal():
            number = value.normalize(_EXACT) or Decimal(0)
            return format(number, "f" if abs(number.adjusted()) < _MAX_PLAIN_DIGITS else "e")
        case datetime() if value.utcoffset() is not None:
            return to_jsonable_python(value.astimezone(UTC))
        case SecretStr() | SecretBytes() | Secret():
            return _canonical(value.get_secret_value())
        case Iterator():
            raise ValueError("Reading it would leave nothing for the tool.")
        case _ if is_dataclass(value):
            return {name: _canonical(item) for name, item in _given_to_dataclass(value)}
    return to_jsonable_python(value)


def _given(model: BaseModel) -> Iterator[tuple[str, Any]]:
    """The fields that were set to something other than their default, by alias."""
    values = vars(model)
    for key, field in type(model).model_fields.items():
        if _is_tag(field) or (key in model.model_fields_set and not _is_default(values[key], field, values)):
            yield field.validation_alias if isinstance(field.validation_alias, str) else key, values[key]
    yield from (model.model_extra or {}).items()


def _given_to_dataclass(instance: Any) -> Iterator[tuple[str, Any]]:
    """A dataclass does not say which of its fields were set."""
    for field in fields(instance):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if (value := getattr(instance, field.name)) != default:
            yield field.name, value


def _is_tag(field: FieldInfo) -> bool:
    """A field with one possible value tells the members of a union apart, even where it is the default."""
    return get_origin(field.annotation) is Literal and len(get_args(field.annotation)) == 1


def _is_default(value: Any, field: FieldInfo, values: dict[str, Any]) -> bool:
    if not field.is_required():
        with suppress(Exception):  # From a factory or an `__eq__` of the user's.
            default = field.get_default(call_default_factory=True, validated_data=values)
            return bool(value == default or _canonical(value) == _canonical(default))
    return False


def _without_defaults(value: Json, schema: Json, root: dict[str, Json]) -> Json:
    """For an MCP server's or a plugin's tool, whose defaults are known only from its JSON Schema."""
    if isinstance(schema, dict) and isinstance(reference := schema.get("$ref"), str):
        section, _, name = reference.removeprefix("#/").partition("/")
        schema = root[section].get(name) if isinstance(root.get(section), dict) else None
    if isinstance(schema, dict) and isinstance(value, list):
        return [_without_defaults(item, schema.get("items"), root) for item in value]
    if not (isinstance(schema, dict) and isinstance(value, dict) and isinstance(schema.get("properties"), dict)):
        return value
    described = {name: each for name, each in schema["properties"].items() if isinstance(each, dict)}
    return {
        name: _without_defaults(item, described.get(name), root)
        for name, item in value.items()
        if described.get(name, {}).get("default", MISSING) != item
    }
