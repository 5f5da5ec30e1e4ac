"""What a run fixes at its start, so that no later edit or upgrade can strand it."""

from collections.abc import Mapping, Sequence

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Team, walk
from roundel_contracts.events.run import RunStarted
from roundel_core.checks import Surroundings, check, names_used
from roundel_core.strategies import STRATEGIES


def closure(root: Agent | Team, around: Surroundings) -> list[Agent | Team]:
    """The root, and then every known definition that it uses, however indirectly.

    An agent with `task` and no list of `agents` uses every agent that could run.
    """
    used, seen, known, everyone = [root], {root.name}, around.definitions, False
    for definition in used:
        names = names_used(definition)
        if not everyone and isinstance(definition, Agent) and definition.has_tool("task") and not definition.agents:
            everyone = True
            names |= {name for name, each in known.items() if isinstance(each, Agent) and _sound(each, around, set())}
        new = sorted(names - seen)
        seen.update(new)
        used.extend(known[name] for name in new if name in known)
    return used


def _sound(definition: Agent | Team, around: Surroundings, seen: set[str]) -> bool:
    seen.add(definition.name)
    others = (around.definitions[name] for name in sorted(names_used(definition)) if name not in seen)
    return not check(definition, around) and all(_sound(other, around, seen) for other in others)


def pin(used: Sequence[Agent | Team], tools: Mapping[str, ToolSpec], versions: Mapping[str, int]) -> RunStarted:
    """The start of a run of the first of these checked definitions, but for its input."""
    members = [member for definition in used for _, member in walk(definition)]
    strategies = [each.strategy for each in (*used, *members) if not isinstance(each, Agent) and each.strategy]
    wanted = {member.tool for member in members}
    wanted.update(name for each in used if isinstance(each, Agent) for name in tools if each.has_tool(name))
    return RunStarted(
        target=used[0].name,
        definitions={definition.name: definition for definition in used},
        versions=dict(versions),
        strategies={name: max(STRATEGIES[name]) for name in strategies},
        tools={name: tools[name] for name in sorted(tools) if name in wanted},
    )
