"""Conditions on JSON values, such as `{arguments.cents: {$gt: 10000}}`."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw, Path
from roundel_core.error_messages import unknown
from roundel_core.expressions import patterns
from roundel_core.expressions.references import MISSING, look_up, split


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _comparable(left: Json, right: Json) -> tuple[Json, Json]:
    """Text counts as the number that it spells, when it meets a number.

    A Decimal is text in JSON, and an id without quotes is a number in YAML. Neither may slip past a rule for that.
    """
    if (_is_number(left) and isinstance(right, str)) or (isinstance(left, str) and _is_number(right)):
        with suppress(InvalidOperation):
            numbers = Decimal(str(left)), Decimal(str(right))
            return (left, right) if any(number.is_nan() for number in numbers) else numbers
    return left, right


def _equal(left: Json, right: Json) -> bool:
    return bool(operator.eq(*_comparable(left, right))) and isinstance(left, bool) == isinstance(right, bool)


def _ordered(compare: Callable[[Json, Json], bool]) -> Callable[[Json, Json], bool]:
    def test(value: Json, bound: Json) -> bool:
        if isinstance(bound, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", bound):
            bound = Decimal(bound)  # Or "500" would be more than "1000".
        value, bound = _comparable(value, bound)
        return ((_is_number(value) and _is_number(bound)) or type(value) is type(bound) is str) and compare(
            value, bound
        )

    return test


def _contains(value: Json, part: Json) -> bool:
    if isinstance(value, list):
        return any(_equal(item, part) for item in value)
    return isinstance(value, str | dict) and isinstance(part, str) and part in value


_OPERATORS: dict[str, Callable[[Json, Json], bool]] = {
    "$eq": _equal,
    "$ne": lambda value, other: not _equal(value, other),
    "$gt": _ordered(operator.gt),
    "$gte": _ordered(operator.ge),
    "$lt": _ordered(operator.lt),
    "$lte": _ordered(operator.le),
    "$in": lambda value, choices: _contains(choices, value),
    "$nin": lambda value, choices: not _contains(choices, value),
    "$exists": lambda value, wanted: (value is not None) == wanted,
    "$contains": _contains,
    "$regex": lambda value, pattern: isinstance(value, str) and patterns.found(pattern, value),
}


def holds(condition: dict[str, Json], subject: Json) -> bool:
    """Whether a condition without flaws holds. A `$regex` that backtracks raises `TimeoutError`."""
    return all(_clause_holds(key, test, subject) for key, test in condition.items())


def _clause_holds(key: str, test: Json, subject: Json) -> bool:
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(holds(each, subject) for each in test)
    if key == "$not":
        return not holds(test, subject)
    found = look_up(subject, split(key))
    value = None if found is MISSING else found
    return all(_OPERATORS[name](value, operand) for name, operand in _operators(test).items())


def _operators(test: Json) -> dict[str, Json]:
    names_operators = isinstance(test, dict) and any(str(key).startswith("$") for key in test)
    return test if names_operators else {"$eq": test}


def flaws_in(condition: Json, path: Path = ()) -> Iterator[Flaw]:
    if not isinstance(condition, dict):
        yield Flaw.at(path, "Give a condition here, such as {arguments.cents: {$gt: 100}}.")
        return
    for key, test in condition.items():
        here = (*path, key)
        if key == "$not":
            yield from flaws_in(test, here)
        elif key in ("$and", "$or") and isinstance(test, list):
            for index, each in enumerate(test):
                yield from flaws_in(each, (*here, index))
        elif key in ("$and", "$or"):
            yield Flaw.at(here, "Give a list of conditions here.")
        elif key.startswith("$"):
            yield Flaw.at(here, unknown("way to join conditions", key, ["$and", "$or", "$not"]))
        else:
            for name, operand in _operators(test).items():
                if message := _operand_flaw(name, operand):
                    yield Flaw.at((*here, name), message)


def _operand_flaw(name: str, operand: Json) -> str | None:
    if name not in _OPERATORS:
        return unknown("operator", name, _OPERATORS)
    if name == "$eq" and isinstance(operand, dict) and operand and all(f"${key}" in _OPERATORS for key in operand):
        return f"Write ${next(iter(operand))}: an operator begins with $."
    if name in ("$in", "$nin") and not isinstance(operand, list):
        return "Give a list here."
    if name == "$exists" and not isinstance(operand, bool):
        return "Give true or false here."
    if name in ("$gt", "$gte", "$lt", "$lte") and not (_is_number(operand) or isinstance(operand, str)):
        return "Give a number or text here."
    return patterns.flaw_in(operand) if name == "$regex" else None


def tests_in(condition: dict[str, Json], path: Path = ()) -> Iterator[tuple[Path, list[str], dict[str, Json]]]:
    """Each path that a condition without flaws looks up, with its place and its operators."""
    for key, test in condition.items():
        if key == "$not":
            yield from tests_in(test, (*path, key))
        elif key in ("$and", "$or"):
            for index, each in enumerate(test):
                yield from tests_in(each, (*path, key, index))
        else:
            yield (*path, key), split(key), _operators(test)


_COMPARISONS = ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin")
_WANTED = {"integer": "a number", "number": "a number", "boolean": "true or false", "string": "text"}


def type_flaws(condition: dict[str, Json], schemas: Sequence[dict[str, Json]], path: Path) -> Iterator[Flaw]:
    """Find the tests in a condition that could never hold, given the parameter schemas of its tools."""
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
