"""Validated arguments as rules and reviewers see them, and invalid ones as the model is told of them."""

from typing import Any

from pydantic import BaseModel, ValidationError

from roundel.tools import Tool
from roundel_contracts.base import Json
from roundel_contracts.explaining import explain
from roundel_contracts.values import clean


def as_json(arguments: BaseModel, sent: dict[str, Json], *, defaults: bool) -> dict[str, Json]:
    """What the tool would be given, so that "500" and 500 are one amount to a rule and to a person."""
    try:
        dumped = clean(arguments.model_dump(mode="json", by_alias=True, exclude_unset=not defaults, warnings=False))
        # What a person approves is sent again, so it must mean the same the second time.
        if defaults or type(arguments).model_validate(dumped) == arguments:
            return dict(dumped)
    except ValueError:
        if defaults:
            raise
    return sent


def complaints(error: ValidationError, tool: Tool[..., Any]) -> str:
    flaws = explain(error.errors()[:10], tool.arguments)
    return f"The arguments do not fit {tool.spec.name}. {' '.join(map(str, flaws))}"
