"""A function's signature as a tool's parameters. Only the annotations that the schema needs have to resolve."""

import inspect
import linecache
import re
import sys
from collections.abc import Callable
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Self, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic.json_schema import GenerateJsonSchema

from roundel_contracts.base import Json
from roundel_core.expressions.declared_types import decode_fields, numbers_for_python
from roundel_values.digits import holds_written


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values())
    return list(inspect.signature(function).parameters.values())


def context_parameter(function: Callable[..., Any], context_type: type) -> str | None:
    """The name of the parameter of that type, even if imported under `TYPE_CHECKING`, or of an unannotated `ctx`."""
    for parameter in parameters_of(function):
        try:
            hint = _resolved(function, parameter, include_extras=False)
            found = context_type in (hint, *getattr(hint, "__args__", ()))
            found = found or (parameter.name == "ctx" and parameter.annotation is Parameter.empty)
        except (NameError, AttributeError):
            named = _names_of(context_type, function) & set(re.findall(r"\w+", str(parameter.annotation)))
            found = bool(named) or parameter.name == "ctx"
        if found:
            return parameter.name
    return None


def arguments_model(
    function: Callable[..., Any], parameters: list[Parameter]
) -> tuple[type[BaseModel], dict[str, Json]]:
    """A model of the parameters, and its JSON Schema. Fields use aliases, so a parameter may be `json` or `schema`."""
    fields: dict[str, Any] = {}
    for nth, parameter in enumerate(parameters):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"The tool {function.__name__} has the parameter {parameter}. Use named parameters.")
        try:
            hint = _resolved(function, parameter, include_extras=True)
        except (NameError, AttributeError) as error:
            raise TypeError(
                f"The schema of {function.__name__} needs the type of {parameter.name!r}, but {error}. "
                "Define or import it above the tool, and not under TYPE_CHECKING."
            ) from None
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{nth}"] = (Annotated[hint, Field(alias=parameter.name)], default)
    model = create_model(function.__name__, __base__=_Arguments, **fields)
    model.parameters_schema = model.model_json_schema(schema_generator=_Untitled)
    model.parameters_schema.pop("title", None)
    return model, model.parameters_schema


def _names_of(kind: type, function: Callable[..., Any]) -> set[str]:
    """A type's own name, and the aliases under which the function's file imports it."""
    linecache.checkcache(file := getattr(inspect.unwrap(function), "__globals__", {}).get("__file__", ""))
    source = "".join(linecache.getlines(file))
    return {kind.__name__, *re.findall(rf"\b{kind.__name__} as (\w+)", source)}


def _resolved(function: Callable[..., Any], parameter: Parameter, *, include_extras: bool) -> Any:
    if parameter.annotation is Parameter.empty:
        return Any
    inner, alone = inspect.unwrap(function), SimpleNamespace(__annotations__={"hint": parameter.annotation})
    type_parameters = {each.__name__: each for each in getattr(inner, "__type_params__", ())}
    return get_type_hints(alone, getattr(inner, "__globals__", {}), type_parameters, include_extras)["hint"]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    parameters_schema: ClassVar[dict[str, Json]]

    @model_validator(mode="wrap")
    @classmethod
    def _as_declared(cls, given: Json, validate: ModelWrapValidatorHandler[Self]) -> Any:
        """Validate the arguments as they are. Only if that fails, decode the fields that hold JSON text."""

        def attempt(value: Json) -> Any:
            return validate(numbers_for_python(value, cls.parameters_schema) if holds_written(value) else value)

        try:
            return attempt(given)
        except ValidationError:
            if (decoded := decode_fields(given, cls.parameters_schema)) == given:
                raise
        return attempt(decoded)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
