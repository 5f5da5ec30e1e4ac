"""Keeps each large value once in a workflow's decision, however many of its commands are given that value.

A worker deduplicates the decision, and the orchestrator expands it into commands that share one object.
"""

from functools import reduce
from hashlib import sha256
from operator import getitem

from roundel_contracts.activations import ValuePath, WorkflowDecision
from roundel_contracts.base import Json
from roundel_values.digits import encode
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES

_FIELDS = ("input", "value")
_MAX_PATH = 6
"""The longest path at which a repeat is looked for. A large value is hashed once for each level above it."""


def deduplicate(decision: WorkflowDecision) -> WorkflowDecision:
    """Return the decision with null in place of each later copy of a large value, and those places in `repeats`."""
    if len(decision.commands) < 2:
        return decision
    originals: dict[bytes, ValuePath] = {}
    repeats: list[tuple[ValuePath, ValuePath]] = []

    def strip(value: Json, path: ValuePath) -> Json:
        if len(path) > _MAX_PATH or not is_larger_than(value, LARGE_BYTES):
            return value
        if (original := originals.setdefault(sha256(encode(value)).digest(), path)) != path:
            repeats.append((path, original))
            return None
        if isinstance(value, dict):
            return {key: strip(item, (*path, key)) for key, item in value.items()}
        return [strip(item, (*path, nth)) for nth, item in enumerate(value)] if isinstance(value, list) else value

    commands = tuple(
        it.model_copy(update={field: strip(getattr(it, field), (nth, field)) for field in _FIELDS})
        for nth, it in enumerate(decision.commands)
    )
    return decision.model_copy(update={"commands": commands, "repeats": tuple(repeats)})


def expand(decision: WorkflowDecision) -> WorkflowDecision:
    """Undo `deduplicate`, filling in the decision's nested values in place."""
    if not decision.repeats:
        return decision
    values: Json = [{field: getattr(it, field) for field in _FIELDS} for it in decision.commands]
    for (*parents, key), original in decision.repeats:
        reduce(getitem, parents, values)[key] = reduce(getitem, original, values)
    commands = tuple(it.model_copy(update=value) for it, value in zip(decision.commands, values, strict=True))
    return decision.model_copy(update={"commands": commands, "repeats": ()})
