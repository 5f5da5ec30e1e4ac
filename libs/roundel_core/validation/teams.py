"""The flaws in a team and its members: the strategy's keys, what each member runs, and what it can refer to."""

from collections.abc import Collection, Iterator
from functools import partial

from roundel_contracts.definitions import Member, StepOptions, Team, TeamOptions, Workflow
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Flaw, Path
from roundel_core.error_messages import unknown
from roundel_core.members import member_entries, walk_members
from roundel_core.strategies.order import PIPELINE_ROLES, MemberOrder
from roundel_core.validation.context import PLACEHOLDER, UNNAMED, ValidationContext
from roundel_core.validation.scopes import StepScope, condition_flaws, reference_flaws
from roundel_values import durations

_ROLES = {"debate": ("synthesizer",), "pipeline": PIPELINE_ROLES}


def team_flaws(team: Team | Member, path: Path, outside: StepScope, context: ValidationContext) -> Iterator[Flaw]:
    yield from _shape(team, path, context)
    members, order = member_entries(team), MemberOrder(team)
    ids, seen = frozenset(each.id for each in members), set()
    before_any = StepScope(ids, outer=outside, in_a_for_each=outside.in_a_for_each)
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


KINDS = ("agent", "skill", "tool", "team", "workflow", "strategy", "plugin", "review", "sleep", "wait")
_OF_A_STRATEGY = {
    name: it.alias or name for name, it in TeamOptions.model_fields.items() if name not in StepOptions.model_fields
}


def keys_of(arrangement: TeamOptions) -> list[str]:
    """Return the strategy keys that a team or member sets, as they are spelt in a file."""
    return [
        key
        for name, key in _OF_A_STRATEGY.items()
        if getattr(arrangement, name) != TeamOptions.model_fields[name].get_default(call_default_factory=True)
    ]


def member_flaws(member: Member, path: Path, context: ValidationContext) -> Iterator[Flaw]:
    kinds = [kind for kind in KINDS if getattr(member, kind)]
    if len(kinds) != 1 or member.function:
        found = f", not {' and '.join(kinds)}" if kinds else ""
        yield Flaw.at(path, f"Give exactly one of {', '.join(KINDS)}{found}.")
    elif member.review == PLACEHOLDER:
        return
    elif not member.strategy and (keys := keys_of(member)):
        yield Flaw.at((*path, keys[0]), f"`strategy` and `{keys[0]}` go together. Give both or neither.")
    elif member.for_each is None and (member.concurrency or member.max_failures is not None):
        yield Flaw.at(path, "`concurrency` and `max_failures` go with `for_each`.")
    elif isinstance(member.for_each, str) and not member.for_each.startswith("${"):
        yield Flaw.at((*path, "for_each"), 'Give a list, or one reference to a list, such as "${input.items}".')
    elif bool(member.plugin) != bool(member.action):
        yield Flaw.at((*path, "action"), "`plugin` and `action` go together. Give both or neither.")
    elif member.args is not None and not member.called:
        yield Flaw.at((*path, "args"), "Only a tool or a plugin takes `args`. Use `input`.")
    elif member.policy and not member.review:
        yield Flaw.at((*path, "policy"), "Only a `review` takes this. For a tool, write a rule in roundel.yaml.")
    elif member.compensate and member.kind != "team":
        yield Flaw.at((*path, "compensate"), "Only a team or a workflow takes this. Put it on the one around it.")
    elif member.key is not None and not member.wait:
        yield Flaw.at((*path, "key"), "Only a `wait` takes this.")
    elif member.sleep and "${" not in str(member.sleep) and (flaw := durations.flaw_in(member.sleep)):
        yield Flaw.at((*path, "sleep"), flaw)
    elif member.input is not None and member.kind in ("tool", "plugin", "review", "sleep", "wait"):
        remedies = {"review": "Put references in its message", "sleep": "Leave it out", "wait": "Use `key`"}
        remedy = remedies.get(member.kind, "Use `args`")
        yield Flaw.at((*path, "input"), f"A {member.kind} takes no `input`. {remedy}.")
    elif member.kind != "team" and any(gate.member for gate in member.gates):
        yield Flaw.at((*path, "gates"), "Only a team has members. Leave `member` out.")
    elif member.called:
        yield from _tool_flaws(member, path, context)
    elif name := member.definition:
        (kind,), named = kinds, context.definitions.get(name)
        if named is None:
            known = [other for other, each in context.definitions.items() if each.kind == kind]
            yield Flaw.at((*path, kind), unknown(kind, name, known))
        elif named.kind != kind:
            yield Flaw.at((*path, kind), f"{name!r} is not that. Write `{named.kind}: {name}`.")


def policy_flaws(policy: Policy | None, path: Path, channels: Collection[str], signs_in: bool) -> Iterator[Flaw]:
    if policy and policy.group and not signs_in:
        yield Flaw.at((*path, "group"), "Only people who sign in can meet a group. Set `auth.oidc` in roundel.yaml.")
    for nth, name in enumerate(policy.notify if policy else ()):
        if name not in channels:
            yield Flaw.at(
                (*path, "notify", nth), unknown("channel under `notify` in roundel.yaml called", name, channels)
            )


def _tool_flaws(member: Member, path: Path, context: ValidationContext) -> Iterator[Flaw]:
    assert member.called
    spec = context.tools.get(member.called)
    if spec is None or spec.compensates:
        known = [
            name
            for name, each in context.tools.items()
            if each.is_action == bool(member.plugin) and not each.compensates
        ]
        what = "action of an enabled plugin called" if member.plugin else "tool"
        absent = member.plugin and not any(name.startswith(f"{member.plugin}.") for name in known)
        remedy = f" Have an admin install and enable {member.plugin} first." if absent else ""
        yield Flaw.at((*path, member.kind), unknown(what, member.called, known) + remedy)
        return
    if spec.in_run:
        yield Flaw.at((*path, "tool"), f"Only an agent can call {spec.name}. Use an `agent` or a `review` here.")
        return
    args, taken = member.args or {}, spec.parameters.get("properties", {})
    for name in args:
        if name not in taken and not spec.parameters.get("additionalProperties"):
            yield Flaw.at((*path, "args", name), unknown(f"argument of {spec.name} called", name, taken))
    for name in spec.parameters.get("required", ()):
        if name not in args:
            yield Flaw.at((*path, "args"), f"{spec.name} needs the argument {name!r}. Add it under `args`.")


def nesting_flaws(
    name: str, above: list[str], path: Path, context: ValidationContext, clear: dict[str, int]
) -> list[Flaw]:
    """The first cycle, or chain that is too long, through the named team.

    `clear` holds the deepest level at which each team was found to have neither, since the ways to one multiply.
    """
    if clear.get(name, 0) >= len(above):
        return []
    chain = " → ".join([*above, name])
    if name in above:
        return [Flaw.at(path, f"These teams contain each other: {chain}. Remove one link.")]
    if len(above) > context.max_nesting:
        limit = f"{context.max_nesting} deep (ROUNDEL_MAX_NESTING)"
        return [Flaw.at(path, f"Named teams nest at most {limit}: {chain}. Flatten one.")]
    inner = context.definitions.get(name)
    for used in dict.fromkeys(member.team or member.workflow for _, member in (walk_members(inner) if inner else ())):
        if used and (flaws := nesting_flaws(used, [*above, name], path, context, clear)):
            return flaws
    clear[name] = len(above)
    return []
