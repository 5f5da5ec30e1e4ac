"""Validated arguments as rules and reviewers see them, and invalid ones as the model is told of them."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from roundel.tools import Tool
from roundel_contracts.base import Json
from roundel_contracts.explaining import explain
from roundel_contracts.values import clean


def as_json(arguments: BaseModel) -> dict[str, Json]:
    """What the tool would be given, defaults too, so that "500" and 500 are one amount. Raises `ValueError`."""
    return dict(clean(arguments.model_dump(mode="json", by_alias=True, warnings=False)))


def for_approval(arguments: BaseModel, sent: dict[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """The given arguments, and the defaults of the others.

    What a person approves is sent again, so a value is shown as validated only if it means the same the second time.
    """
    shown = dict(sent)
    with suppress(ValueError):
        for name, value in as_json(arguments).items():
            with suppress(ValueError):
                if vars(type(arguments).model_validate(shown | {name: value})) == vars(arguments):
                    shown[name] = value
    return {name: shown.pop(name) for name in sent}, shown


def describe_errors(error: ValidationError, tool: Tool[..., Any]) -> str:
    flaws = explain(error.errors()[:10], tool.arguments)
    return f"The arguments do not fit {tool.spec.name}. {' '.join(map(str, flaws))}"
