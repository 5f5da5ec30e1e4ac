"""What a run fixes at its start, so that no later edit or upgrade can strand it."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from roundel_contracts.conversation import compensation_of
from roundel_contracts.definitions import Agent, Member, Team, Workflow, code_of
from roundel_contracts.events.run import RunStarted
from roundel_core.members import walk_members
from roundel_core.strategies import FOR_EACH, STRATEGIES
from roundel_core.strategies.team import JUDGE
from roundel_core.validation import ValidationContext, check, names_used


def with_dependencies(root: Agent | Team, context: ValidationContext) -> list[Agent | Team]:
    """The root, and then every known definition that it uses, however indirectly.

    With `task` and no list of `agents`, that is each of the workspace's own agents that could run.
    """
    used, seen, known, wholly = [root], {root.name}, context.definitions, set[str]()
    for definition in used:
        names = names_used(definition)
        for kind in set(_implicit_kinds(definition, context)) - wholly:
            wholly.add(kind)
            own = (each for name, each in known.items() if each.kind == kind and name not in context.built_in)
            names |= {each.name for each in own if _is_valid(each, context, set())}
        new = sorted(names - seen)
        seen.update(new)
        used.extend(known[name] for name in new if name in known)
    return used


def pin(used: Sequence[Agent | Team], context: ValidationContext, versions: Mapping[str, int]) -> RunStarted:
    """The start of a run of the first of these checked definitions, but for its input."""
    teams = [each for definition in used for each in _teams(definition)]
    wanted = {member.called for definition in used for _, member in walk_members(definition)}
    wanted.update(name for each in used if isinstance(each, Agent) for name in context.tools if each.has_tool(name))
    patterns = {pattern for each in teams for pattern in _implicit_tools(each, context)}
    wanted.update(
        name for name in context.tools if name not in context.denied and any(fnmatchcase(name, it) for it in patterns)
    )
    wanted.update([compensation_of(name) for name in wanted if name])
    judges = [JUDGE] if any(_may_judge(each, context) for each in teams) else []
    strategies = {each.strategy: context.strategies[each.strategy].version for each in teams if each.strategy}
    if any(member.for_each is not None for definition in used for _, member in walk_members(definition)):
        strategies[FOR_EACH] = max(STRATEGIES[FOR_EACH])
    return RunStarted(
        target=used[0].name,
        definitions={definition.name: definition for definition in (*used, *judges)},
        versions=dict(versions),
        strategies=strategies,
        tools={name: context.tools[name] for name in sorted(context.tools) if name in wanted},
        attaches=True,
    )


def _teams(definition: Agent | Team) -> list[Team | Member]:
    inline = [member for _, member in walk_members(definition) if member.strategy]
    return [] if isinstance(definition, Agent) or code_of(definition) else [definition, *inline]


def _implicit_kinds(definition: Agent | Team, context: ValidationContext) -> Iterator[str]:
    if isinstance(definition, Agent) and definition.has_tool("task") and not definition.agents:
        yield "agent"
    if any(_may_plan_anything(each, context) and each.workflows is None for each in _teams(definition)):
        yield "workflow"


def _implicit_tools(team: Team | Member, context: ValidationContext) -> Sequence[str]:
    if team.tools is not None:
        return team.tools
    return ("*",) if team.strategy == "tool_enhanced" or _may_plan_anything(team, context) else ()


def _may_plan_anything(team: Team | Member, context: ValidationContext) -> bool:
    """Whether a team is a version 1 pipeline, whose plan may call anything. Only a replay pins that version."""
    return team.strategy == "pipeline" and context.strategies["pipeline"].version == 1


def _may_judge(team: Team | Member, context: ValidationContext) -> bool:
    whens: list[object] = [team.when, *(case.when for case in team.cases)]
    if isinstance(team, Workflow):
        whens += [*(node.when for node in team.nodes), *(edge.when for edge in team.edges)]
    return any(isinstance(when, str) for when in whens) or not context.strategies[team.strategy or ""].built_in


def _is_valid(definition: Agent | Team, context: ValidationContext, seen: set[str]) -> bool:
    seen.add(definition.name)
    others = (context.definitions[name] for name in sorted(names_used(definition)) if name not in seen)
    return not check(definition, context) and all(_is_valid(other, context, seen) for other in others)
