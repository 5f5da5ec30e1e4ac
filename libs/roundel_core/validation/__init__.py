"""Validates definitions before any run, and reports all their flaws."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

from pydantic import ValidationError
from pydantic_core import to_json

from roundel_contracts.base import Json
from roundel_contracts.breakpoints import Stops
from roundel_contracts.definitions import PYTHON, Agent, Team, TeamOptions, Workflow, code_of, model_of
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import explain, unknown
from roundel_core.expressions import schemas
from roundel_core.members import member_entries, walk_members
from roundel_core.strategies.team import JUDGE
from roundel_core.validation.agents import agent_flaws
from roundel_core.validation.context import PLACEHOLDER, UNNAMED, ValidationContext
from roundel_core.validation.fan_out_limits import fan_out_flaws
from roundel_core.validation.scopes import StepScope, key_flaws
from roundel_core.validation.teams import KINDS, member_flaws, nesting_flaws, policy_flaws, team_flaws
from roundel_core.validation.workflows import graph_flaws

__all__ = ["ValidationContext", "check", "check_all", "names_used", "parse", "unknown_breakpoints"]


def check_all(documents: Sequence[Json], context: ValidationContext) -> list[tuple[Agent | Team | None, list[Flaw]]]:
    """Parse and check documents that may refer to each other. Use no definition that comes back with flaws."""
    too_large = Flaw.at(
        (), f"A definition may have {context.max_bytes} bytes (ROUNDEL_MAX_DEFINITION_BYTES). Split it."
    )
    parsed = [parse(each) if len(to_json(each)) <= context.max_bytes else (None, [too_large]) for each in documents]
    new: dict[str, Agent | Team] = {}
    for definition, flaws in parsed:
        if definition and definition.name != UNNAMED and new.setdefault(definition.name, definition) is not definition:
            flaws.append(Flaw.at(("name",), f"Another definition is called {definition.name!r}. Rename one."))
    context = replace(context, definitions={**context.definitions, **new})
    for definition, flaws in parsed:
        reported = {flaw.path for flaw in flaws}
        flaws += [flaw for flaw in (check(definition, context) if definition else ()) if flaw.path not in reported]
    return parsed


def check(definition: Agent | Team, context: ValidationContext) -> list[Flaw]:
    """Return the flaws in the meaning of a definition that has parsed."""
    if definition.name == JUDGE.name and definition is not JUDGE:
        return [Flaw.at(("name",), "This is the name of Roundel's own judge of sentences. Choose another.")]
    flaws = list(schemas.flaws_in(definition.input_schema, ("input_schema",))) if definition.input_schema else []
    for path, each in (((), definition), *walk_members(definition)):
        flaws += policy_flaws(getattr(each, "policy", None), (*path, "policy"), context.channels, context.signs_in)
        stops = each.breakpoints.review if each.breakpoints else None
        flaws += policy_flaws(stops, (*path, "breakpoints", "review"), context.channels, context.signs_in)
    flaws += key_flaws(definition.concurrency_limit)
    if isinstance(definition, Agent):
        return [*flaws, *agent_flaws(definition, context)]
    if code_of(definition) or definition.strategy == PYTHON:
        is_sound = code_of(definition) and definition.strategy == PYTHON and not member_entries(definition)
        return flaws if is_sound else [Flaw.at(("code",), "Write a Python workflow with @workflow, in workflows/*.py.")]
    flaws += [*team_flaws(definition, (), StepScope(), context)]
    flaws += [] if names_used(definition) else unknown_breakpoints([definition], None)
    flaws += graph_flaws(definition, context) if isinstance(definition, Workflow) else ()
    clear: dict[str, int] = {}
    for path, member in walk_members(definition):
        flaws += member_flaws(member, path, context)
        if name := member.team or member.workflow:
            place = (*path, "team" if member.team else "workflow")
            flaws += nesting_flaws(name, [definition.name], place, context, clear)
    return flaws or fan_out_flaws(definition, context)


def unknown_breakpoints(used: Sequence[Agent | Team], of_the_run: Stops | None) -> list[Flaw]:
    """Find manual breakpoints that name no step, and so would never stop anything."""
    holders = [
        each for definition in used for each in (definition, *(member for _, member in walk_members(definition)))
    ]
    if any(isinstance(each, TeamOptions) and each.strategy in ("pipeline", PYTHON) for each in holders):
        return []  # Its steps are not known before its plan is made, or its code has run.
    ids = {place.id for each in holders for place in member_entries(each)} | {each.name for each in used}
    named = [
        it
        for stops in (of_the_run, *(each.breakpoints for each in holders))
        if stops and not isinstance(stops.manual, bool)
        for it in stops.manual
    ]
    strange = [name for name in named if not {part for part in name.split("/") if not part.isdigit()} <= ids]
    return [Flaw.at(("breakpoints", "manual"), unknown("step", name, ids)) for name in strange]


def names_used(definition: Agent | Team) -> set[str]:
    """The other definitions that this one names."""
    if isinstance(definition, Agent):
        return set(definition.agents)
    members = [member for _, member in walk_members(definition)]
    planned = {name for each in (definition, *members) for name in each.workflows or ()}
    return {member.definition for member in members if member.definition} | planned


def parse(document: Json) -> tuple[Agent | Team | None, list[Flaw]]:
    """Parse a document. Returns what is left without its malformed parts, for `check`, and the flaws in its shape."""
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
                holder[flaw.path[-1]] = PLACEHOLDER
        except (LookupError, TypeError):
            continue
    try:
        if model is Team:
            members = rest.get("members", [])
            for member in _raw_members(members):
                if not any(kind in member for kind in KINDS):
                    member["review"] = PLACEHOLDER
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
