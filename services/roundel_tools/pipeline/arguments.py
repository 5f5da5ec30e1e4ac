"""A call's validated arguments: as rules and reviewers see them, and as the write gate compares them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from datetime import UTC, datetime
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from roundel.tools import Tool
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_core.error_messages import explain
from roundel_core.tool_calls import call_identity
from roundel_values.json_values import as_text, clean, digest

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_MAX_PLAIN_DIGITS = 100


def by_name(arguments: BaseModel) -> dict[str, Any]:
    """Return the validated values, by the names that a call gives them."""
    if isinstance(arguments, RootModel):
        return dict(arguments.root)
    return {field.alias or key: vars(arguments)[key] for key, field in type(arguments).model_fields.items()}


def as_json(arguments: BaseModel, only: set[str] | None = None) -> dict[str, Json]:
    """Return the validated arguments with their defaults, so that "500" and 500 are equal. Raises `ValueError`."""
    return dict(clean(arguments.model_dump(mode="json", by_alias=True, warnings=False, include=only)))


def for_approval(arguments: BaseModel, sent: dict[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """The given arguments, and the defaults of the others, as a reviewer is shown them.

    What a person approves is sent again, so a value is shown as validated only if it means the same the second time.
    """
    model, wanted, shown = type(arguments), by_name(arguments), dict(sent)

    def differing(candidate: dict[str, Json]) -> set[str]:
        try:
            again = by_name(model.model_validate(candidate))
            return {name for name in wanted if name not in again or again[name] != wanted[name]}
        except (Exception, SystemExit):  # From a validator of the user's.
            return {*wanted, ""}

    unsettled = differing(shown)  # Those that come out differently each time, as from a default factory.
    for name, value in _each_as_json(arguments):
        if (left := differing(shown | {name: value})) <= unsettled - {name}:
            shown[name], unsettled = value, left
            continue
        # It holds something that cannot be shown, such as a secret. The other defaults inside it still can be.
        for key in dict.fromkeys(_keys_added(shown.get(name), value)):
            filled = _with_key(shown[name], value, key)
            if differing(shown | {name: filled}) <= unsettled - {name}:
                shown[name] = filled
    return {name: shown.pop(name) for name in sent}, shown


def has_unseen_defaults(model: type[BaseModel], approved: dict[str, Json]) -> bool:
    """Whether a reviewer would now be shown a default that the approved arguments lack, at any depth.

    Only what can be shown counts. That is in the arguments after the next approval, so this cannot hold for ever.
    """
    given, defaults = for_approval(model.model_validate(approved), approved)
    return any(True for _ in _keys_added(approved, given | defaults))


def describe_errors(error: ValidationError, tool: Tool[..., Any], *, approved: bool) -> str:
    name, flaws = tool.spec.name, " ".join(map(str, explain(error.errors()[:10], tool.arguments)))
    if approved:
        remedy = "If the tool changed while the call waited, make a new call, or start a new run."
        return f"The approved arguments do not fit {name} as it is now, so the call did not run. {flaws} {remedy}"
    return f"The arguments do not fit {name}. {flaws}"


def _each_as_json(arguments: BaseModel) -> Iterator[tuple[str, Json]]:
    """Convert one argument at a time, so that one with no JSON form hides no other."""
    for key in [None] if isinstance(arguments, RootModel) else type(arguments).model_fields:
        with suppress(ValueError):
            yield from as_json(arguments, {key} if key else None).items()


def _keys_added(before: Json, after: Json) -> Iterator[str]:
    """The keys that `after` has and `before` lacks, at any depth."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, item in after.items():
            yield from _keys_added(before[key], item) if key in before else (key,)
    elif isinstance(before, list) and isinstance(after, list):
        for pair in zip(before, after, strict=False):
            yield from _keys_added(*pair)


def _with_key(before: Json, after: Json, key: str) -> Json:
    """`before`, with `key` wherever only `after` has it."""
    if isinstance(before, dict) and isinstance(after, dict):
        added = {key: after[key]} if key in after and key not in before else {}
        return {name: _with_key(item, after.get(name), key) for name, item in before.items()} | added
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [_with_key(*pair, key) for pair in zip(before, after, strict=True)]
    return before


class TypedArguments(RootModel[dict[str, Any]]):
    """The arguments of a `durable` agent's tool, as the Python values that its framework has made of them."""


def identity_of(tool: ToolSpec, arguments: BaseModel, sent: dict[str, Json]) -> str:
    """Hash the arguments in a canonical form, for the write gate. One with no JSON form counts as it was sent."""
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
    """Yield the fields that differ from their defaults, since a dataclass does not record which were set."""
    for field in fields(instance):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if (value := getattr(instance, field.name)) != default:
            yield field.name, value


def _is_tag(field: FieldInfo) -> bool:
    """Whether a field has one possible value. Such a field tells a union's members apart, even as a default."""
    return get_origin(field.annotation) is Literal and len(get_args(field.annotation)) == 1


def _is_default(value: Any, field: FieldInfo, values: dict[str, Any]) -> bool:
    if not field.is_required():
        with suppress(Exception):  # From a factory or an `__eq__` of the user's.
            default = field.get_default(call_default_factory=True, validated_data=values)
            return bool(value == default or _canonical(value) == _canonical(default))
    return False


def _without_defaults(value: Json, schema: Json, root: dict[str, Json]) -> Json:
    """Drop the values that equal their JSON Schema's defaults, which is all that MCP servers and plugins declare."""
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
