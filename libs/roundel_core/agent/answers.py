"""Extracts a JSON value or a confidence from a model's answer."""

import re

from roundel_contracts.base import Json
from roundel_core.expressions.schemas import schema_errors
from roundel_values.json_values import BadValue, parse

_CONFIDENCE = re.compile(r"(?:^|\n)\W{0,4}confidence[\s:=*_]{1,6}([0-9]*\.?[0-9]+) ?(%?)\W{0,4}\Z", re.IGNORECASE)


def value_of(answer: str) -> Json:
    """Parse an answer as JSON, with or without a code fence around it. Raises `BadValue`."""
    try:
        return parse(answer.strip())
    except BadValue:
        if fenced := answer.partition("```")[2].partition("\n")[2].rpartition("```")[0]:
            return parse(fenced)
        raise


def json_in(output: Json) -> Json:
    """Parse an output that is JSON as a whole, and return any other as it is. JSON that it only quotes is ignored."""
    if not isinstance(output, str) or not output.lstrip().startswith(("{", "[", '"', "```")):
        return output
    if output.lstrip().startswith("`") and not output.rstrip().endswith("```"):
        return output
    try:
        return value_of(output) if output.lstrip().startswith("`") else parse(output)
    except BadValue:
        return output


def mismatch(answer: str, schema: dict[str, Json]) -> str | None:
    """Explain to the model why its answer does not fit the schema. None if it fits."""
    try:
        return " ".join(map(str, schema_errors(value_of(answer), schema))) or None
    except BadValue as error:
        return f"It is not JSON: {error}."


def confidence_of(output: Json) -> float | None:
    """Return an object's `confidence`, or that on a text's last line, if it is a number from 0 to 1."""
    if isinstance(output, str) and (said := _CONFIDENCE.search(output.strip()[-200:])):
        given: Json = float(said[1]) / (100 if said[2] else 1)
    else:
        given = value.get("confidence") if isinstance(value := json_in(output), dict) else None
    if isinstance(given, str) and re.fullmatch(r"[0-9]?\.?[0-9]{1,20}", given):
        given = float(given)
    return given if isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given <= 1 else None
