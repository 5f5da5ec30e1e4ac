"""Makes a Pydantic model of arguments from a JSON Schema, for tools of MCP servers, plugins and frameworks."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from pydantic import BaseModel, RootModel, field_validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw
from roundel_core.expressions.declared_types import decode_fields, numbers_for_server
from roundel_models.wire.tool_schemas import repair_schema
from roundel_values.digits import holds_written
from roundel_values.json_values import as_text
from roundel_values.masking import MASK

_PATTERN_SECONDS = 0.1


def arguments_model(schema: dict[str, Json]) -> type[BaseModel]:
    """Build the model. A schema that mixes drafts, or has an invalid keyword, is applied as far as it makes sense."""
    draft = validators.validator_for(schema, default=Draft202012Validator)
    try:
        # No formats: its patterns are JavaScript's, which `re` may refuse.
        draft.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError:
        draft, schema = Draft202012Validator, repair_schema(schema)
    # With a registry of its own, a `$ref` to another document is an error and is not fetched.
    validator = validators.extend(draft, {"pattern": _pattern})(  # type: ignore[no-untyped-call]
        {key: value for key, value in schema.items() if key != "$schema"}, registry=Registry()
    )
    defaults = {
        name: each["default"]
        for name, each in schema.get("properties", {}).items()
        if isinstance(each, dict) and each.get("default") is not None and MASK not in as_text(each["default"])
    }

    class Arguments(RootModel[dict[str, Any]]):
        @field_validator("root")
        @classmethod
        def _validate(cls, given: dict[str, Json]) -> dict[str, Json]:
            """Validate, and fill in the defaults, so that rules and reviewers see what the server gets."""
            try:
                if not (fits := validator.is_valid(given)):
                    given = decode_fields(given, schema)
                if holds_written(given):
                    given, fits = numbers_for_server(given, schema), False
                if not fits and (errors := list(islice(validator.iter_errors(given), 10))):
                    raise ValueError(" ".join(map(_describe_error, errors)))
                for name, default in defaults.items():
                    if name not in given and validator.is_valid(given | {name: default}):
                        given = given | {name: default}
            except Unresolvable as error:
                message = f"Its schema refers to {error.ref!r}, which is not in it. Have the server include that."
                raise ValueError(message) from None
            return given

    return Arguments


def _describe_error(error: ValidationError) -> str:
    """Describe an error. A long value is left out, not cut, since scrubbing would miss half of a secret."""
    shown = repr(error.instance)
    message = error.message.replace(shown, "The value") if len(shown) > 100 else error.message
    return str(Flaw.at(tuple(error.absolute_path), f"{message}."))


def _pattern(validator: object, pattern: str, instance: Json, schema: Json) -> Iterator[ValidationError]:
    """Apply the `pattern` keyword with a timeout, since it runs on the service's own event loop."""
    try:
        if isinstance(instance, str) and not regex.search(pattern, instance, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"{instance!r} does not match {pattern!r}")
    except TimeoutError:
        raise ValueError(f"Matching a value against {pattern!r} takes too long. Give a shorter one.") from None
    except regex.error:
        return  # Left to the server, in whose dialect it is.
