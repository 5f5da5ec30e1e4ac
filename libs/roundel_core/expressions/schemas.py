"""JSON Schemas from outside, applied so that nothing is fetched, and no pattern or reference can hang."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count, islice
from typing import Any

from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw, Path
from roundel_core.expressions import patterns
from roundel_values.json_values import shorten

_MAX_LOOKUPS = 100_000
_EXAMPLES = {"date": "2030-01-31", "date-time": "2030-01-31T09:00:00Z", "time": "09:00:00Z", "duration": "P3DT4H"}


def schema_errors(value: Json, schema: dict[str, Json], *, formats: bool = True, name_keys: bool = False) -> list[Flaw]:
    """Return a value's first few errors. A broken schema fails every value. Without `formats`, `format` is ignored.

    `name_keys` lists the keys of an expected object. It is for people: a model's prompts must stay as recorded.
    """
    try:
        errors = list(islice(_validator(schema, formats).iter_errors(value), 5))
    except Exception as error:  # A reference that leads nowhere or never ends, or a pattern that backtracks.
        return [Flaw.at((), f"It could not be checked: {shorten(str(error), 200) or type(error).__name__}.")]
    return [Flaw.at(tuple(it.absolute_path), f"{shorten(it.message, 300)}.{_advice(it, name_keys)}") for it in errors]


def _advice(error: Any, name_keys: bool) -> str:
    """Return the keys of an expected object, or the schema's `$comment` on why a value is refused."""
    if name_keys and error.validator == "type" and (keys := error.schema.get("properties")):
        return f" Give a JSON object. Its keys are: {shorten(', '.join(keys), 300)}."
    says = error.validator in ("const", "pattern") and "$comment" in error.schema
    return f" {shorten(str(error.schema['$comment']), 300)}" if says else ""


def flaws_in(schema: dict[str, Json], path: Path) -> Iterator[Flaw]:
    from jsonschema import Draft202012Validator as Validator

    for error in islice(Validator(Validator.META_SCHEMA).iter_errors(schema), 5):
        yield Flaw.at((*path, *error.absolute_path), f"This is not JSON Schema: {shorten(error.message, 200)}.")
    yield from _unsupported(schema, path)


def _unsupported(value: Json, path: Path) -> Iterator[Flaw]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        if key == "$ref" and isinstance(item, str) and not item.startswith("#"):
            yield Flaw.at((*path, key), "Other documents are not fetched. Put what it names under $defs.")
        elif key == "pattern" and isinstance(item, str) and (flaw := patterns.flaw_in(item)):
            yield Flaw.at((*path, key), flaw)
        elif key in ("patternProperties", "$dynamicRef") and path[-1] != "properties":
            yield Flaw.at((*path, key), "This keyword is not supported. Use additionalProperties, or $ref.")
        else:
            yield from _unsupported(item, (*path, key))


def _validator(schema: dict[str, Json], formats: bool) -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators  # Slow to import, and seldom needed.
    from referencing import Registry

    lookups = count()

    def pattern(validator: Any, expression: str, value: Json, _: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not patterns.flaw_in(expression) and not patterns.found(expression, value):
            yield ValidationError(f"{value!r} does not match {expression!r}")

    def reference(*arguments: Any) -> Any:
        if next(lookups) > _MAX_LOOKUPS:
            raise RecursionError("the schema's references do not end")
        return Draft202012Validator.VALIDATORS["$ref"](*arguments)

    def format(validator: Any, name: str, value: Json, _: Json) -> Iterator[ValidationError]:
        if formats and isinstance(value, str) and not _format_checker(name)(value):
            example = f", such as {_EXAMPLES[name]}" if name in _EXAMPLES else ""
            yield ValidationError(f"{shorten(repr(value), 200)} is not in the format {name!r}{example}")

    keywords = {"pattern": pattern, "$ref": reference, "format": format}
    extended = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    return extended(_without_dialects(schema), registry=Registry())


@lru_cache(maxsize=64)
def _format_checker(name: str) -> Callable[[str], bool]:
    """`jsonschema` knows few formats by itself. One that JSON Schema does not define passes anything."""
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid


def _without_dialects(value: Json) -> Json:
    """Remove each `$schema` key, which would switch to the library's own, unbounded validator."""
    if isinstance(value, dict):
        return {key: _without_dialects(v) for key, v in value.items() if key != "$schema" or not isinstance(v, str)}
    return [_without_dialects(item) for item in value] if isinstance(value, list) else value
