"""Python values to the JSON of a run's input or output and back, by a type. Numbers keep their digits."""

import inspect
import json
import math
from functools import lru_cache
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from roundel_contracts.base import Json
from roundel_core.error_messages import explain, invalid
from roundel_core.expressions.declared_types import numbers_for_python
from roundel_values import digits

_ANYTHING = TypeAdapter[Any](Any)


def schema_of(type: Any) -> dict[str, Json]:
    """The JSON Schema of what `from_json_value` takes for this type."""
    return _adapter(type).json_schema()


def edit_schema_of(type: Any) -> dict[str, Json]:
    """The JSON Schema of a reviewer's edit. It also refuses text that is no `Decimal`, while the review is open."""
    return _adapter(type).json_schema(schema_generator=_CheckedDecimals)


class _CheckedDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Json]:
        pattern = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$"
        return super().decimal_schema(schema) | {"pattern": pattern, "$comment": "Write a number, such as 4000.50."}


def to_json_value(value: object) -> Json:
    """Models, dataclasses, decimals and times as JSON. Raises `ValueError` for what has no such form."""
    if type(value) is str:  # It may hold a lone surrogate, which Pydantic cannot write.
        return value
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: to_json_value(item) for key, item in value.items()}
    if value is None or type(value) in (int, bool):
        return value
    _refuse_lossy(_ANYTHING.dump_python(value))
    marks = digits.NumberMarkers()
    content = _ANYTHING.dump_json(value, by_alias=True, round_trip=True, context=marks)
    return json.loads(marks.resolve(content), parse_float=digits.number)


def from_json_value(type: Any, value: Json) -> Any:
    """A JSON value as an instance of the type. Raises Pydantic's `ValidationError`."""
    if digits.holds_written(value):  # Pydantic's JSON parser would round these.
        return _adapter(type).validate_python(numbers_for_python(value, schema_of(type)), strict=False)
    return _adapter(type).validate_json(json.dumps(value))


def describe_mismatch(error: ValidationError) -> str:
    """What is wrong with a value, field by field, in the words of the API's own errors."""
    return invalid("invalid_value", explain(error.errors(), None)).problem.detail


def _adapter(type: Any) -> TypeAdapter[Any]:
    """The type's adapter. Only classes are cached: `int | str` equals `str | int`, and annotations may not hash."""
    is_class: bool = inspect.isclass(type)
    return _class_adapter(type) if is_class else TypeAdapter(type)


@lru_cache(maxsize=256)
def _class_adapter(type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(type)


def _refuse_lossy(value: object) -> None:
    """Raise for NaN, infinity and secrets, which Pydantic would silently write as something else."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that JSON can hold.")
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise ValueError(
            f"A {type(value).__name__} would be sent as asterisks, and all that a run is given is stored. "
            "List the secret under `secrets` in roundel.yaml, and have the tool read it with `ctx.secret`."
        )
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_lossy(item)
