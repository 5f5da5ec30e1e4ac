"""Validated arguments as rules and reviewers see them, and invalid ones as the model is told of them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError

from roundel.tools import Tool
from roundel_contracts.base import Json
from roundel_core.error_messages import explain
from roundel_values.json_values import clean


def by_name(arguments: BaseModel) -> dict[str, Any]:
    """The validated values, by the names that a call gives them."""
    if isinstance(arguments, RootModel):
        return dict(arguments.root)
    return {field.alias or key: vars(arguments)[key] for key, field in type(arguments).model_fields.items()}


def as_json(arguments: BaseModel, only: set[str] | None = None) -> dict[str, Json]:
    """What the tool would be given, defaults too, so that "500" and 500 are one amount. Raises `ValueError`."""
    return dict(clean(arguments.model_dump(mode="json", by_alias=True, warnings=False, include=only)))


def for_approval(arguments: BaseModel, sent: dict[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """The given arguments, and the defaults of the others, as a reviewer is shown them.

    What a person approves is sent again, so a value is shown as validated only if it means the same the second time.
    """
    model, wanted, shown = type(arguments), by_name(arguments), dict(sent)

    def differing(candidate: dict[str, Json]) -> set[str]:
        try:
            again = by_name(model.model_validate(candidate))
            return {name for name in wanted if name not in again or again[name] != wanted[name]}
        except (Exception, SystemExit):  # From a validator of the user's.
            return {*wanted, ""}

    unsettled = differing(shown)  # Those that come out differently each time, as from a default factory.
    for name, value in _each_as_json(arguments):
        if (left := differing(shown | {name: value})) <= unsettled - {name}:
            shown[name], unsettled = value, left
            continue
        # It holds something that cannot be shown, such as a secret. The other defaults inside it still can be.
        for key in dict.fromkeys(_keys_added(shown.get(name), value)):
            filled = _with_key(shown[name], value, key)
            if differing(shown | {name: filled}) <= unsettled - {name}:
                shown[name] = filled
    return {name: shown.pop(name) for name in sent}, shown


def has_unseen_defaults(model: type[BaseModel], approved: dict[str, Json]) -> bool:
    """Whether a reviewer would now be shown a default that the approved arguments lack, at any depth.

    Only what can be shown counts. That is in the arguments after the next approval, so this cannot hold for ever.
    """
    given, defaults = for_approval(model.model_validate(approved), approved)
    return any(True for _ in _keys_added(approved, given | defaults))


def describe_errors(error: ValidationError, tool: Tool[..., Any], *, approved: bool) -> str:
    name, flaws = tool.spec.name, " ".join(map(str, explain(error.errors()[:10], tool.arguments)))
    if approved:
        remedy = "If the tool changed while the call waited, make a new call, or start a new run."
        return f"The approved arguments do not fit {name} as it is now, so the call did not run. {flaws} {remedy}"
    return f"The arguments do not fit {name}. {flaws}"


def _each_as_json(arguments: BaseModel) -> Iterator[tuple[str, Json]]:
    """One argument at a time, so that one which JSON cannot hold hides no other."""
    for key in [None] if isinstance(arguments, RootModel) else type(arguments).model_fields:
        with suppress(ValueError):
            yield from as_json(arguments, {key} if key else None).items()


def _keys_added(before: Json, after: Json) -> Iterator[str]:
    """The keys that `after` has and `before` lacks, at any depth."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, item in after.items():
            yield from _keys_added(before[key], item) if key in before else (key,)
    elif isinstance(before, list) and isinstance(after, list):
        for pair in zip(before, after, strict=False):
            yield from _keys_added(*pair)


def _with_key(before: Json, after: Json, key: str) -> Json:
    """`before`, with `key` wherever only `after` has it."""
    if isinstance(before, dict) and isinstance(after, dict):
        added = {key: after[key]} if key in after and key not in before else {}
        return {name: _with_key(item, after.get(name), key) for name, item in before.items()} | added
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [_with_key(*pair, key) for pair in zip(before, after, strict=True)]
    return before
