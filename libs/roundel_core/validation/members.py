"""The flaws in one member: what it runs, and whether its keys go together."""

from collections.abc import Collection, Iterator

from roundel_contracts.definitions import Member, StepOptions, TeamOptions
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Flaw, Path
from roundel_core.error_messages import unknown
from roundel_core.members import walk_members
from roundel_core.validation.context import STAND_IN, ValidationContext
from roundel_values import durations

KINDS = ("agent", "skill", "tool", "team", "workflow", "strategy", "plugin", "review", "sleep", "wait")
_OF_A_STRATEGY = {
    name: it.alias or name for name, it in TeamOptions.model_fields.items() if name not in StepOptions.model_fields
}


def keys_of(arrangement: TeamOptions) -> list[str]:
    """Those that it has of the keys that strategies take, as they are written."""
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
    elif member.review == STAND_IN:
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
        yield from _tool(member, path, context)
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


def _tool(member: Member, path: Path, context: ValidationContext) -> Iterator[Flaw]:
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
