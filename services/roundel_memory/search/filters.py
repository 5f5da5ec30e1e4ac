"""Compiles metadata filters, which use the operators of permission rules, to SQL/JSON paths that Postgres can index."""

import json
import re
from collections.abc import Iterable

from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw, Refused
from roundel_core.error_messages import invalid
from roundel_core.expressions.conditions import flaws_in
from roundel_core.expressions.references import split

ALWAYS, _NEVER = "1 == 1", "1 == 0"

_ORDER = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")
_LONGEST = 65_536


def to_jsonb(value: Json) -> str:
    """Encode a value for `jsonb`, which cannot hold NUL. That becomes its symbol, in metadata and in filters alike."""
    return _NUL.sub(r"\1␀", json.dumps(value, ensure_ascii=False))


def to_jsonpath(condition: dict[str, Json]) -> str:
    if flaws := list(flaws_in(condition, ("filter",))):
        raise invalid("invalid_filter", flaws)
    if len(path := _condition(condition)) > _LONGEST:
        raise bad_filter("It is too long. Give the documents a key that they share, and filter on that.")
    return path


def bad_filter(message: str) -> Refused:
    return invalid("invalid_filter", [Flaw.at(("filter",), message)])


def _condition(condition: dict[str, Json]) -> str:
    return _all(_clause(key, test) for key, test in condition.items())


def _clause(key: str, test: Json) -> str:
    if key in ("$and", "$or"):
        return (_all if key == "$and" else _any)(map(_condition, test))
    if key == "$not":
        return _not(_condition(test))
    field = "$" + "".join(f".{to_jsonb(part)}" for part in split(key))
    names_operators = isinstance(test, dict) and any(name.startswith("$") for name in test)
    return _all(_test(field, *each) for each in (test if names_operators else {"$eq": test}).items())


def _test(field: str, operator: str, operand: Json) -> str:
    """Compile one operator. A list matches if any of its items does."""
    match operator:
        case "$eq":
            return _equals(field, operand)
        case "$in":
            return _any(_equals(field, each) for each in operand)
        case "$ne" | "$nin":
            return _not(_test(field, "$eq" if operator == "$ne" else "$in", operand))
        case "$exists":
            return _not(_equals(field, None)) if operand else _equals(field, None)
        case "$regex":
            return f"{field} like_regex {to_jsonb(operand)}"
        case "$contains" if isinstance(operand, str):
            within = _all([f'{field}.type() == "string"', f'{field} like_regex {to_jsonb(operand)} flag "q"'])
            return _any([_equals(field, operand), within])
        case "$contains":
            return _equals(field, operand)
    return _compares(field, _ORDER[operator], operand)


def _compares(field: str, sign: str, operand: Json) -> str:
    """Compile an ordering.

    Two numeric strings compare as numbers, and other text as text: "2026-03-01" follows "2026".
    """
    as_text, as_number = f"{field} {sign} {to_jsonb(operand)}", f"{field}.double() {sign} {operand}"
    if not isinstance(operand, str):
        return as_number
    if not _NUMBER.fullmatch(operand):
        return as_text
    return _any([as_number, f"exists({field} ? (@ {sign} {to_jsonb(operand)} && (@.double() == 0) is unknown))"])


def _equals(field: str, value: Json) -> str:
    """Compile an equality. A numeric string equals its number, and a missing key equals null."""
    if value is None:
        return _not(f'{field}.type() != "null"')
    if isinstance(value, dict | list):
        raise bad_filter(
            "Compare with text, a number, true, false or null. For a list use $in, and a.b for a key within."
        )
    spelt = value if isinstance(value, str) else json.dumps(value)
    forms = [spelt, f'"{spelt}"'] if _NUMBER.fullmatch(spelt) else [to_jsonb(value)]
    return _any(f"{field} == {form}" for form in forms)


def _not(predicate: str) -> str:
    """Negate a predicate. Comparing different types gives `unknown`, which `exists` turns into false."""
    return f"!exists($ ? ({predicate}))"


def _all(predicates: Iterable[str]) -> str:
    return " && ".join(f"({each})" for each in predicates) or ALWAYS


def _any(predicates: Iterable[str]) -> str:
    return " || ".join(f"({each})" for each in predicates) or _NEVER
