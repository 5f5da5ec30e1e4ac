"""What an answer holds besides its text: a JSON value, and a confidence."""

import re

from roundel_contracts.base import Json
from roundel_core.expressions.schemas import schema_errors
from roundel_values.json_values import BadValue, parse

_CONFIDENCE = re.compile(r"(?:^|\n)\W{0,4}confidence[\s:=*_]{1,6}([0-9]*\.?[0-9]+) ?(%?)\W{0,4}\Z", re.IGNORECASE)


def value_of(answer: str) -> Json:
    """Models like to put their JSON in a code fence. Raises `BadValue`."""
    try:
        return parse(answer.strip())
    except BadValue:
        if fenced := answer.partition("```")[2].partition("\n")[2].rpartition("```")[0]:
            return parse(fenced)
        raise


def json_in(output: Json) -> Json:
    """The value that a text holds, if all of it is JSON: what it merely quotes is not its word. Else, as it is."""
    if not isinstance(output, str) or not output.lstrip().startswith(("{", "[", '"', "```")):
        return output
    if output.lstrip().startswith("`") and not output.rstrip().endswith("```"):
        return output
    try:
        return value_of(output) if output.lstrip().startswith("`") else parse(output)
    except BadValue:
        return output


def mismatch(answer: str, schema: dict[str, Json]) -> str | None:
    """What is wrong with an answer, in words for the model."""
    try:
        return " ".join(map(str, schema_errors(value_of(answer), schema))) or None
    except BadValue as error:
        return f"It is not JSON: {error}."


def confidence_of(output: Json) -> float | None:
    """The `confidence` of an object, or a text's last line that gives one. Only a number from 0 to 1 is one."""
    if isinstance(output, str) and (said := _CONFIDENCE.search(output.strip()[-200:])):
        given: Json = float(said[1]) / (100 if said[2] else 1)
    else:
        given = value.get("confidence") if isinstance(value := json_in(output), dict) else None
    if isinstance(given, str) and re.fullmatch(r"[0-9]?\.?[0-9]{1,20}", given):
        given = float(given)
    return given if isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given <= 1 else None
