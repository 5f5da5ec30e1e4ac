"""Finds all that is wrong with a definition, before any run."""

import fnmatch
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from inspect import signature

from pydantic import ValidationError

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Member, Team, member_ids, model_of, walk
from roundel_contracts.explaining import explain
from roundel_contracts.problems import Flaw, Path, unknown
from roundel_core.agent.reminders import RULES, Rule
from roundel_core.agent.routing import ANY_WILL_DO
from roundel_core.agent.summaries import COMPRESSORS
from roundel_core.expressions import schemas
from roundel_core.expressions.references import BadReference, Reference, references_in
from roundel_core.run.circumstances import MAX_NESTING
from roundel_core.strategies import STRATEGIES

_KINDS = ("agent", "tool", "team", "strategy", "review")
_STAND_IN = "__"
_UNNAMED = "0-unnamed"
"""Each takes the place of a value that is already reported, so that the rest can still be checked."""


@dataclass(frozen=True)
class Surroundings:
    """What a definition may refer to."""

    definitions: Mapping[str, Agent | Team]
    tools: Mapping[str, ToolSpec]
    models: Collection[str]
    """All that an agent's `model` may be: names, and the tiers and abilities that some model has."""
    max_nesting: int = MAX_NESTING
    reminders: Mapping[str, Rule] = field(default_factory=lambda: RULES)
    compressors: Collection[str] = tuple(COMPRESSORS)


def check_all(documents: Sequence[Json], around: Surroundings) -> list[tuple[Agent | Team | None, list[Flaw]]]:
    """Each document as a definition, with its flaws. They may refer to each other. Use none that has a flaw."""
    parsed = [parse(document) for document in documents]
    new: dict[str, Agent | Team] = {}
    for definition, flaws in parsed:
        if definition and definition.name != _UNNAMED and new.setdefault(definition.name, definition) is not definition:
            flaws.append(Flaw.at(("name",), f"Another definition is called {definition.name!r}. Rename one."))
    around = replace(around, definitions={**around.definitions, **new})
    for definition, flaws in parsed:
        reported = {flaw.path for flaw in flaws}
        flaws += [flaw for flaw in (check(definition, around) if definition else ()) if flaw.path not in reported]
    return parsed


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
                holder[flaw.path[-1]] = _STAND_IN
        except (LookupError, TypeError):
            continue
    try:
        if model is Team:
            members = rest.setdefault("members", [{}])
            for member in _raw_members(members):
                if not any(kind in member for kind in _KINDS):
                    member["review"] = _STAND_IN
            rest.setdefault("strategy", "sequential")
        return model.model_validate({"name": _UNNAMED, **rest})
    except ValidationError:
        return None


def _raw_members(members: list[Json]) -> Iterator[Json]:
    for member in members:
        yield member
        yield from _raw_members(member.get("members") or [])


def check(definition: Agent | Team, around: Surroundings) -> list[Flaw]:
    """The flaws in what a well-shaped definition means."""
    if isinstance(definition, Agent):
        return list(_agent(definition, around))
    flaws = [*_team(definition, (), frozenset())]
    for path, member in walk(definition):
        flaws += _member(member, path, around)
        if member.team:
            flaws += _nesting(member.team, [definition.name], (*path, "team"), around)
    return flaws


def _agent(agent: Agent, around: Surroundings) -> Iterator[Flaw]:
    for index, tool in enumerate(agent.tools):
        if (
            tool not in around.tools
            and tool not in ("*", _STAND_IN)
            and not fnmatch.filter(around.tools, tool if "*" in tool else "")
        ):
            yield Flaw.at(("tools", index), unknown("tool", tool, around.tools))
    if agent.model not in around.models and not (agent.model in ANY_WILL_DO and "default" in around.models):
        message = unknown("model", agent.model, around.models)
        yield Flaw.at(("model",), f"{message} List it in roundel.yaml, or set a provider's usual key variable.")
    agents = [name for name, each in around.definitions.items() if each.kind == "agent"]
    for index, name in enumerate(agent.agents):
        if name not in agents:
            yield Flaw.at(("agents", index), unknown("agent", name, agents))
    if agent.agents and not agent.has_tool("task"):
        yield Flaw.at(("agents",), "These are started with the tool `task`. Add it to `tools`.")
    if agent.output_schema is not None:
        yield from schemas.flaws_in(agent.output_schema, ("output_schema",))
    if agent.compression and agent.compression.method not in (methods := ["model", *around.compressors]):
        yield Flaw.at(("compression", "method"), unknown("method", agent.compression.method, methods))
    for name, settings in agent.reminders.items():
        if name not in around.reminders:
            yield Flaw.at(("reminders", name), unknown("reminder rule", name, around.reminders))
        elif isinstance(settings, dict):
            known = list(signature(around.reminders[name]).parameters)[1:]
            for key in sorted(settings.keys() - known):
                yield Flaw.at(("reminders", name, key), unknown("setting", key, known))


def _team(team: Team | Member, path: Path, finished_outside: frozenset[str]) -> Iterator[Flaw]:
    if team.strategy and team.strategy not in STRATEGIES:
        yield Flaw.at((*path, "strategy"), unknown("strategy", team.strategy, STRATEGIES))
    members = team.members or ()
    ids = member_ids(members)
    finished, seen = set(finished_outside.difference(ids)), set()
    for index, (id, member) in enumerate(zip(ids, members, strict=True)):
        here = (*path, "members", index)
        if id in seen:
            yield Flaw.at((*here, "id"), f"Another member has the id {id!r}. Give each its own.")
        for key in ("input", "args", "review"):
            yield from _references(getattr(member, key), (*here, key), finished, ids)
        if member.members:
            yield from _team(member, here, frozenset(finished))
        seen.add(id)
        if team.strategy != "parallel":
            finished.add(id)


def _references(template: Json, path: Path, finished: set[str], siblings: list[str]) -> Iterator[Flaw]:
    for place, text in references_in(template, path):
        try:
            step = Reference.parse(text).step
        except BadReference as error:
            yield Flaw.at(place, str(error))
            continue
        if step in siblings and step not in finished:
            yield Flaw.at(place, f"The step {step!r} has not finished when this one starts. Run it earlier.")
        elif step is not None and step not in finished:
            yield Flaw.at(place, unknown("earlier step", step, finished))


def _member(member: Member, path: Path, around: Surroundings) -> Iterator[Flaw]:
    kinds = [kind for kind in _KINDS if getattr(member, kind)]
    if len(kinds) != 1:
        found = f", not {' and '.join(kinds)}" if kinds else ""
        yield Flaw.at(path, f"Give exactly one of {', '.join(_KINDS)}{found}.")
    elif member.review == _STAND_IN:
        return
    elif bool(member.strategy) != bool(member.members):
        yield Flaw.at(path, "`strategy` and `members` go together. Give both or neither.")
    elif member.args is not None and not member.tool:
        yield Flaw.at((*path, "args"), "Only a tool takes `args`. Use `input`.")
    elif member.policy and not member.review:
        yield Flaw.at((*path, "policy"), "Only a `review` takes this. For a tool, write a rule in roundel.yaml.")
    elif member.input is not None and member.kind in ("tool", "review"):
        remedy = "Use `args`" if member.tool else "Put references in its message"
        yield Flaw.at((*path, "input"), f"A {member.kind} takes no `input`. {remedy}.")
    elif member.tool:
        yield from _tool(member, path, around)
    elif name := member.agent or member.team:
        named = around.definitions.get(name)
        if named is None:
            known = [other for other, each in around.definitions.items() if each.kind == member.kind]
            yield Flaw.at((*path, member.kind), unknown(member.kind, name, known))
        elif named.kind != member.kind:
            yield Flaw.at((*path, member.kind), f"{name!r} is not that. Write `{named.kind}: {name}`.")


def _tool(member: Member, path: Path, around: Surroundings) -> Iterator[Flaw]:
    spec = around.tools.get(member.name)
    if spec is None:
        yield Flaw.at((*path, "tool"), unknown("tool", member.name, around.tools))
        return
    if spec.in_run:
        yield Flaw.at((*path, "tool"), f"Only an agent can call {spec.name}. Use an `agent` or a `review` here.")
        return
    args, known = member.args or {}, spec.parameters.get("properties", {})
    for name in args:
        if name not in known and not spec.parameters.get("additionalProperties"):
            yield Flaw.at((*path, "args", name), unknown(f"argument of {spec.name} called", name, known))
    for name in spec.parameters.get("required", ()):
        if name not in args:
            yield Flaw.at((*path, "args"), f"{spec.name} needs the argument {name!r}. Add it under `args`.")


def _nesting(name: str, above: list[str], path: Path, around: Surroundings) -> list[Flaw]:
    """The first cycle, or chain that is too long, through the named team."""
    chain = " → ".join([*above, name])
    if name in above:
        return [Flaw.at(path, f"These teams contain each other: {chain}. Remove one link.")]
    if len(above) > around.max_nesting:
        return [Flaw.at(path, f"Named teams nest at most {around.max_nesting} deep: {chain}. Flatten one.")]
    inner = around.definitions.get(name)
    for used in dict.fromkeys(member.team for _, member in (walk(inner) if inner else ())):
        if used and (flaws := _nesting(used, [*above, name], path, around)):
            return flaws
    return []


def names_used(definition: Agent | Team) -> set[str]:
    """The other definitions that this one names."""
    if isinstance(definition, Agent):
        return set(definition.agents)
    return {name for _, member in walk(definition) if (name := member.agent or member.team)}
