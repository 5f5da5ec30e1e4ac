"""The flaws in a team: whether its strategy has what it needs, and what each member can refer to."""

from collections.abc import Iterator
from functools import partial

from roundel_contracts.definitions import Member, Team, Workflow
from roundel_contracts.problems import Flaw, Path
from roundel_core.error_messages import unknown
from roundel_core.members import member_entries
from roundel_core.strategies.order import PIPELINE_ROLES, MemberOrder
from roundel_core.validation.context import UNNAMED, ValidationContext
from roundel_core.validation.members import keys_of
from roundel_core.validation.scopes import Scope, condition_flaws, reference_flaws

_ROLES = {"debate": ("synthesizer",), "pipeline": PIPELINE_ROLES}


def team_flaws(team: Team | Member, path: Path, outside: Scope, context: ValidationContext) -> Iterator[Flaw]:
    yield from _shape(team, path, context)
    members, order = member_entries(team), MemberOrder(team)
    ids, seen = frozenset(each.id for each in members), set()
    before_any = Scope(ids, outer=outside, in_a_for_each=outside.in_a_for_each)
    # A strategy that is not known has been reported, and its members are taken in the order in which they stand.
    precedes = order.may_precede if team.strategy in context.strategies else order.before
    whens = [(("when",), team.when), *((("cases", nth, "when"), case.when) for nth, case in enumerate(team.cases))]
    for place, when in whens:
        yield from (() if when is None else condition_flaws(when, (*path, *place), before_any, context))
    for nth, gate in enumerate(team.gates):
        if gate.member and gate.member not in ids:
            yield Flaw.at((*path, "gates", nth, "member"), unknown("member", gate.member, ids))
    for place, id, member in members:
        here, scope = (*path, *place), before_any._replace(can_have_ended=partial(precedes, other=id))
        if id in seen:
            yield Flaw.at((*here, "id"), f"Another member has the id {id!r}. Give each its own.")
        seen.add(id)
        yield from reference_flaws(member.for_each, (*here, "for_each"), scope)
        scope = scope._replace(in_a_for_each=scope.in_a_for_each or member.for_each is not None)
        for key in ("input", "args", "review", "sleep", "key"):
            yield from reference_flaws(getattr(member, key), (*here, key), scope)
        if member.strategy:
            yield from team_flaws(member, here, scope, context)


def _shape(team: Team | Member, path: Path, context: ValidationContext) -> Iterator[Flaw]:
    name, count = team.strategy or "", len(team.members)
    about = context.strategies.get(name)
    if about is None or (name == "graph" and not isinstance(team, Workflow)):
        message = (
            "A graph is a workflow. Put it in workflows/." if about else unknown("strategy", name, context.strategies)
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
        if "*" not in tool and tool not in context.tools:
            yield Flaw.at((*path, "tools", nth), unknown("tool", tool, context.tools))
    workflows = [other for other, each in context.definitions.items() if isinstance(each, Workflow)]
    for nth, workflow in enumerate(team.workflows or ()):
        if workflow not in workflows:
            yield Flaw.at((*path, "workflows", nth), unknown("workflow", workflow, workflows))
