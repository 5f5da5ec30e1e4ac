"""What a run fixes at its start, so that no later edit or upgrade can strand it."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from roundel_contracts.definitions import Agent, Member, Team, Workflow
from roundel_contracts.events.run import RunStarted
from roundel_contracts.seats import walk
from roundel_core.checks import Surroundings, check, names_used
from roundel_core.strategies.keyed import JUDGE


def closure(root: Agent | Team, around: Surroundings) -> list[Agent | Team]:
    """The root, and then every known definition that it uses, however indirectly.

    With `task` and no list of `agents`, that is each of the workspace's own agents that could run; and likewise for a
    pipeline's workflows.
    """
    used, seen, known, wholly = [root], {root.name}, around.definitions, set[str]()
    for definition in used:
        names = names_used(definition)
        for kind in set(_kinds_at_large(definition)) - wholly:
            wholly.add(kind)
            own = (each for name, each in known.items() if each.kind == kind and name not in around.built_in)
            names |= {each.name for each in own if _sound(each, around, set())}
        new = sorted(names - seen)
        seen.update(new)
        used.extend(known[name] for name in new if name in known)
    return used


def pin(used: Sequence[Agent | Team], around: Surroundings, versions: Mapping[str, int]) -> RunStarted:
    """The start of a run of the first of these checked definitions, but for its input."""
    teams = [each for definition in used for each in _teams(definition)]
    wanted = {member.called for definition in used for _, member in walk(definition)}
    wanted.update(name for each in used if isinstance(each, Agent) for name in around.tools if each.has_tool(name))
    patterns = {pattern for each in teams for pattern in _tools_at_large(each)}
    wanted.update(
        name for name in around.tools if name not in around.denied and any(fnmatchcase(name, it) for it in patterns)
    )
    judges = [JUDGE] if any(_may_judge(each, around) for each in teams) else []
    return RunStarted(
        target=used[0].name,
        definitions={definition.name: definition for definition in (*used, *judges)},
        versions=dict(versions),
        strategies={each.strategy: around.strategies[each.strategy].version for each in teams if each.strategy},
        tools={name: around.tools[name] for name in sorted(around.tools) if name in wanted},
    )


def _teams(definition: Agent | Team) -> list[Team | Member]:
    inline = [member for _, member in walk(definition) if member.strategy]
    return [] if isinstance(definition, Agent) else [definition, *inline]


def _kinds_at_large(definition: Agent | Team) -> Iterator[str]:
    if isinstance(definition, Agent) and definition.has_tool("task") and not definition.agents:
        yield "agent"
    if any(each.strategy == "pipeline" and each.workflows is None for each in _teams(definition)):
        yield "workflow"


def _tools_at_large(team: Team | Member) -> Sequence[str]:
    return (("*",) if team.tools is None else team.tools) if team.strategy in ("pipeline", "tool_enhanced") else ()


def _may_judge(team: Team | Member, around: Surroundings) -> bool:
    whens: list[object] = [team.when, *(case.when for case in team.cases)]
    if isinstance(team, Workflow):
        whens += [*(node.when for node in team.nodes), *(edge.when for edge in team.edges)]
    return any(isinstance(when, str) for when in whens) or not around.strategies[team.strategy or ""].built_in


def _sound(definition: Agent | Team, around: Surroundings, seen: set[str]) -> bool:
    seen.add(definition.name)
    others = (around.definitions[name] for name in sorted(names_used(definition)) if name not in seen)
    return not check(definition, around) and all(_sound(other, around, seen) for other in others)
