"""A document as a definition, with all the flaws in its shape."""

from collections.abc import Iterator
from copy import deepcopy

from pydantic import ValidationError

from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Team, Workflow, model_of
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import explain
from roundel_core.validation.context import STAND_IN, UNNAMED
from roundel_core.validation.members import KINDS


def parse(document: Json) -> tuple[Agent | Team | None, list[Flaw]]:
    """The flaws in a document's shape, and what is left without them, for `check` to go on with."""
    model = model_of(document)
    try:
        return model.model_validate(document), []
    except ValidationError as error:
        flaws = explain(error.errors(), model)
    return (_salvage(model, document, flaws) if isinstance(document, dict) else None), flaws


def _salvage(model: type[Agent] | type[Team], document: Json, flaws: list[Flaw]) -> Agent | Team | None:
    rest = deepcopy(document)
    for flaw in flaws:
        holder = rest
        try:
            for part in flaw.path[:-1]:
                holder = holder[part]
            if isinstance(holder, dict):
                holder.pop(flaw.path[-1], None)
            elif flaw.path[-2] == "members":
                holder[flaw.path[-1]] = {}
            else:
                holder[flaw.path[-1]] = STAND_IN
        except (LookupError, TypeError):
            continue
    try:
        if model is Team:
            members = rest.get("members", [])
            for member in _raw_members(members):
                if not any(kind in member for kind in KINDS):
                    member["review"] = STAND_IN
            rest.setdefault("strategy", UNNAMED)
        for node in rest.get("nodes", ()) if model is Workflow else ():
            if isinstance(node, dict):
                node.setdefault("type", next((kind for kind in KINDS[:4] if kind in node), "review"))
        return model.model_validate({"name": UNNAMED, **rest})
    except ValidationError:
        return None


def _raw_members(members: list[Json]) -> Iterator[Json]:
    for member in members:
        yield member
        yield from _raw_members(member.get("members") or [])
