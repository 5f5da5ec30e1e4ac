"""Counts the members that a team is sure to start at once, so that too many are refused before they start."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from roundel_contracts.definitions import Agent, Member, Team, Workflow
from roundel_contracts.problems import Flaw, Path
from roundel_core.limits import ITEMS_AT_ONCE, MAX_FAN_OUT, MAX_STEP_DEPTH
from roundel_core.members import walk_members
from roundel_core.validation.context import ValidationContext

_FAN_OUTS_AT_ONCE = 3
"""How many full fan-outs may start at once."""
_FIRST_MEMBER_FIRST = (
    "sequential", "nested_sequential", "prompt_cached_sequential", "nested", "tool_enhanced",
    "teaching", "refinement", "adaptive", "delegation_chain",
)  # fmt: skip


def most_members(max_fan_out: int) -> int:
    """Return how many steps may start at once, including those in nested teams."""
    return _FAN_OUTS_AT_ONCE * max(max_fan_out, MAX_FAN_OUT)


def fan_out_flaws(team: Team, context: ValidationContext) -> list[Flaw]:
    """Find the first place where too many members start together. What depends on an input or answer counts as none."""
    count, most = MemberCount(context.definitions), most_members(context.max_fan_out)
    holders: list[tuple[Path, Team | Member]] = [((), team), *walk_members(team)]
    for path, holder in holders:
        if (started := count.below(holder, context.max_fan_out, 0)) > most:
            message = (
                f"With the teams inside it, this starts {started} members at once, and the limit is {most}. "
                f"Use `for_each` with a lower `concurrency`, or raise ROUNDEL_MAX_FAN_OUT from {context.max_fan_out}."
            )
            return [Flaw.at(path, message)]
    return []


class MemberCount:
    """Counts the steps that start together with a given one. `room` is a fan-out's share of the open items."""

    def __init__(self, definitions: Mapping[str, Agent | Team]) -> None:
        self._definitions = definitions
        self._known: dict[tuple[int, int], int] = {}

    def below(self, holder: Team | Member, room: int, depth: int) -> int:
        if isinstance(holder, Team) or holder.for_each is None:
            return self._inside(holder, room, depth)
        if isinstance(holder.for_each, str) or not holder.for_each:
            return 0
        return self.for_items(holder, len(holder.for_each), room, depth)

    def for_items(self, holder: Member, length: int, room: int, depth: int = 0) -> int:
        items = min(holder.concurrency or ITEMS_AT_ONCE, length)
        return min(items, max(1, room)) * (1 + self._inside(holder, room // items, depth + 1))

    def _inside(self, holder: Team | Member, room: int, depth: int) -> int:
        team = holder if isinstance(holder, Team) or holder.strategy else self._definitions.get(holder.definition or "")
        if not isinstance(team, Team | Member) or depth > MAX_STEP_DEPTH:
            return 0
        if (key := (id(team), room)) not in self._known:
            branches = [1 + self.below(member, room, depth + 1) for member in _branches(team)]
            first = sum(1 + self.below(member, room, depth + 1) for member in _first(team))
            self._known[key] = first + min(branches, default=0)
        return self._known[key]


def _branches(team: Team | Member) -> Sequence[Member]:
    """Return a conditional team's branches, if it is sure to start one of them at once."""
    judged = any(isinstance(when, str) for when in (team.when, *(case.when for case in team.cases)))
    branches = (team.then, team.otherwise, team.default, *(case.then for case in team.cases))
    return [each for each in branches if each] if (team.otherwise or team.default) and not judged else ()


def _first(team: Team | Member) -> Sequence[Member]:
    """Return the members that a team starts with, whatever its input."""
    if isinstance(team, Workflow):
        sources = defaultdict[str, set[str | None]](set)
        for edge in team.edges:
            sources[edge.to].add(edge.source if edge.when is None else None)
        triggers = {node.id for node in team.nodes if node.type == "trigger"}
        return team.steps[:1] or [node for node in team.nodes if node.works and sources[node.id] == triggers]
    if team.strategy in ("parallel", "debate"):
        return team.members
    if team.strategy == "two_phase":
        return team.members[: team.gather or -1]
    return team.members[:1] if team.strategy in _FIRST_MEMBER_FIRST else ()
