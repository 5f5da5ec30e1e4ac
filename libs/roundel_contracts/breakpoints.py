"""Breakpoints: the places where a run stops for a person."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, StrictBool

from roundel_contracts.base import Json, StrictContract, omit_empty
from roundel_contracts.policies import Policy

LOW_CONFIDENCE = 0.3

_WHEN_TRUE = {"before_task": "first", "after_result": "every", "on_low_confidence": LOW_CONFIDENCE}


class Stops(StrictContract):
    before_task: Literal["first", "every"] | None = omit_empty(None)
    after_result: Literal["every", "final"] | None = omit_empty(None)
    on_failure: StrictBool = omit_empty(False)
    on_low_confidence: Annotated[float, Field(gt=0, le=1, strict=True)] | None = omit_empty(None)
    """Stops when an output's confidence is below this number."""
    manual: StrictBool | tuple[str, ...] = omit_empty(False)
    """Stops before the step itself if true, or before the inner steps with these ids or paths."""
    review: Policy | None = omit_empty(None)


def _expand_shorthand(given: Json) -> Json:
    if isinstance(given, bool):
        given = ["on_failure", "on_low_confidence"] if given else []
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        given = dict.fromkeys(given, True)
    if not isinstance(given, dict):
        return given
    return {key: _WHEN_TRUE.get(key, True) if it is True else it for key, it in given.items() if it is not False}


Breakpoints: TypeAlias = Annotated[
    Stops, BeforeValidator(_expand_shorthand, json_schema_input_type=bool | list[str] | dict[str, Json])
]
"""`true`, a list of kinds, or each kind with its setting."""
