"""Conditions on a tool's arguments that could never hold, because of what its parameters are."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation

from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw, Path
from roundel_core.error_messages import unknown
from roundel_core.expressions.conditions import tests_in

_COMPARISONS = ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin")
_WANTED = {"integer": "a number", "number": "a number", "boolean": "true or false", "string": "text"}


def misfits_in(condition: dict[str, Json], schemas: Sequence[dict[str, Json]], path: Path) -> Iterator[Flaw]:
    """Against the parameters of all the tools that the condition is for."""
    for place, parts, operators in tests_in(condition, path):
        described = [
            each["properties"][parts[1]] for each in schemas if parts[1:2] and parts[1] in each.get("properties", {})
        ]
        is_open = any(each.get("additionalProperties") for each in schemas)
        if parts[0] != "arguments" or (parts[1:] and not described and not is_open):
            known = {f"arguments.{name}" for each in schemas for name in each.get("properties", {})}
            yield Flaw.at(place, unknown("path", ".".join(parts[:2]), known))
        types = {type for each in described for type in _types(each)} - {"null"} if len(parts) == 2 else set()
        for name in _COMPARISONS if types and types <= _WANTED.keys() else ():
            operands = operators.get(name, []) if name in ("$in", "$nin") else [operators.get(name)]
            if any(each is not None and not any(_fits(each, type) for type in types) for each in operands):
                wanted = " or ".join(sorted({_WANTED[type] for type in types}))
                yield Flaw.at(place, f"Compare this with {wanted}. An operator begins with $, as in {{$gt: 100}}.")


def _types(schema: Json) -> Iterator[str]:
    if isinstance(schema, dict) and "anyOf" in schema:
        yield from (type for each in schema["anyOf"] for type in _types(each))
    else:
        type = schema.get("type", "any") if isinstance(schema, dict) else "any"
        yield from type if isinstance(type, list) else [type]


def _fits(operand: Json, type: str) -> bool:
    if type == "boolean" or isinstance(operand, bool | dict | list):
        return type == "boolean" and isinstance(operand, bool)
    try:
        return type == "string" or Decimal(str(operand)).is_finite()
    except InvalidOperation:
        return False
