"""The flaws in a team: whether its strategy has what it needs, and what each member can refer to."""

from collections.abc import Iterator, Sequence

from roundel_contracts.definitions import Member, Team, Workflow
from roundel_contracts.problems import Flaw, Path, unknown
from roundel_contracts.seats import Place, places
from roundel_core.checks.members import keys_of
from roundel_core.checks.scopes import Scope, condition_flaws, reference_flaws
from roundel_core.checks.surroundings import UNNAMED, Surroundings
from roundel_core.strategies.graph import ancestors

_IN_ORDER = ("sequential", "nested_sequential", "prompt_cached_sequential", "refinement", "teaching")
_ROLES = {"debate": ("synthesizer",), "pipeline": ("researcher", "planner", "executor", "reviewer", "release")}


def team_flaws(team: Team | Member, path: Path, outside: Scope, around: Surroundings) -> Iterator[Flaw]:
    yield from _shape(team, path, around)
    seats = places(team)
    ids, seen = frozenset(each.id for each in seats), set()
    outer = outside.finished - ids
    whens = [(("when",), team.when), *((("cases", nth, "when"), case.when) for nth, case in enumerate(team.cases))]
    for place, when in whens:
        yield from (
            () if when is None else condition_flaws(when, (*path, *place), Scope(outer, ids, outside.in_a_fan), around)
        )
    for nth, gate in enumerate(team.gates):
        if gate.member and gate.member not in ids:
            yield Flaw.at((*path, "gates", nth, "member"), unknown("member", gate.member, ids))
    for (place, id, member), before in zip(
        seats, _before_each(team, seats, team.strategy in around.strategies), strict=True
    ):
        here, scope = (*path, *place), Scope(outer | before, (ids | outside.unfinished) - before, outside.in_a_fan)
        if id in seen:
            yield Flaw.at((*here, "id"), f"Another member has the id {id!r}. Give each its own.")
        seen.add(id)
        yield from reference_flaws(member.for_each, (*here, "for_each"), scope)
        scope = scope._replace(in_a_fan=scope.in_a_fan or member.for_each is not None)
        for key in ("input", "args", "review"):
            yield from reference_flaws(getattr(member, key), (*here, key), scope)
        if member.strategy:
            yield from team_flaws(member, here, scope, around)


def _before_each(team: Team | Member, seats: Sequence[Place], known: bool) -> list[frozenset[str]]:
    """For each member, those that can have run before it. Where that depends on what is said, any can."""
    ids = [each.id for each in seats]
    if isinstance(team, Workflow) and team.nodes:
        before = ancestors(team)
        return [frozenset(before[id].intersection(ids)) for id in ids]
    if team.strategy == "pipeline":
        turn = [_ROLES["pipeline"].index(each.role) if each.role in _ROLES["pipeline"] else 0 for each in seats]
        return [frozenset(id for id, other in zip(ids, turn, strict=True) if other < own) for own in turn]
    if team.strategy == "debate":
        speakers = frozenset(each.id for each in seats if each.role == "members")
        return [frozenset() if each.role == "members" else speakers for each in seats]
    if team.strategy in ("parallel", "conditional", "multi_conditional", "nested", "tool_enhanced"):
        return [frozenset()] * len(ids)
    if team.strategy in (*_IN_ORDER, "graph") or not known:
        return [frozenset(ids[:nth]) for nth in range(len(ids))]
    if team.strategy in ("two_phase", "adaptive"):
        first = 1 if team.strategy == "adaptive" else team.gather or len(ids) - 1
        return [
            frozenset(ids[: 0 if nth < first else 1 if team.strategy == "adaptive" else nth]) for nth in range(len(ids))
        ]
    return [frozenset(ids)] * len(ids)


def _shape(team: Team | Member, path: Path, around: Surroundings) -> Iterator[Flaw]:
    name, count = team.strategy or "", len(team.members)
    about = around.strategies.get(name)
    if about is None or (name == "graph" and not isinstance(team, Workflow)):
        message = (
            "A graph is a workflow. Put it in workflows/." if about else unknown("strategy", name, around.strategies)
        )
        yield from () if name == UNNAMED else [Flaw.at((*path, "strategy"), message)]
        return
    keys, wanted = [key for key in keys_of(team) if key != "members"], [*about.needs, *about.takes]
    if count < about.least or (about.most is not None and count > about.most):
        limit = "exactly" if about.most == about.least else "at least" if count < about.least else "at most"
        takes = f"{limit} {max(about.least, min(count, about.most or 0))} `members`, and has {count}"
        yield Flaw.at((*path, "members"), f"{name} takes {takes if about.most != 0 else 'no `members`'}.")
    for key in (key for key in about.needs if key not in keys):
        yield Flaw.at((*path, key), f"{name} needs this key. Add it.")
    for key in (key for key in keys if key not in wanted):
        yield Flaw.at(
            (*path, key), f"{name} has no use for this key." + (f" It takes: {', '.join(wanted)}." if wanted else "")
        )
    for role in (role for role in team.roles if role not in _ROLES.get(name, team.roles)):
        yield Flaw.at((*path, "roles", role), unknown(f"role in a {name} called", role, _ROLES[name]))
    if team.gather and team.gather >= count:
        yield Flaw.at((*path, "gather"), f"That leaves none of its {count} members to reason. Lower it.")
    if name == "tool_enhanced" and count == 1 and not team.members[0].agent:
        yield Flaw.at((*path, "members", 0), "Its member must be an agent.")
    for nth, tool in enumerate(team.tools or ()):
        if "*" not in tool and tool not in around.tools:
            yield Flaw.at((*path, "tools", nth), unknown("tool", tool, around.tools))
    workflows = [other for other, each in around.definitions.items() if isinstance(each, Workflow)]
    for nth, workflow in enumerate(team.workflows or ()):
        if workflow not in workflows:
            yield Flaw.at((*path, "workflows", nth), unknown("workflow", workflow, workflows))
