"""Applies the `permissions` of roundel.yaml to a call: allow, ask or deny."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.configuration import Action, Permissions, Rule
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.policies import Policy
from roundel_core.expressions.conditions import holds, type_flaws
from roundel_core.review_policies import strictest
from roundel_values.json_values import digest


class PermissionDecision(NamedTuple):
    action: Action
    policy: Policy = Policy()
    rules: tuple[str, ...] = ()
    """The hashes of the rules that ask."""


def judge(permissions: Permissions, tool: ToolSpec, arguments: dict[str, Json]) -> PermissionDecision:
    """Decide on a call. Any deny wins; otherwise a rule beats `tools`, and ask beats allow. Raises `ValueError`."""
    listed = [action for pattern, action in permissions.tools.items() if fnmatchcase(tool.name, pattern)]
    rules = [
        rule for rule in permissions.rules if fnmatchcase(tool.name, rule.tool) and _matches(rule, tool, arguments)
    ]
    if "deny" in listed or any(rule.action == "deny" for rule in rules):
        return PermissionDecision("deny")
    if asking := [rule for rule in rules if rule.action == "ask"]:
        if (policy := strictest([rule.review for rule in asking])) is None:
            raise ValueError("those that ask about this call have too few approvers in common")
        return PermissionDecision(
            "ask", policy, tuple(digest(rule.model_dump(exclude_defaults=True))[:16] for rule in asking)
        )
    if rules:
        return PermissionDecision("allow")
    if tool.name in permissions.tools:  # Its own name says more than a glob does.
        return PermissionDecision(permissions.tools[tool.name])
    return PermissionDecision(
        "ask" if "ask" in listed or (not listed and tool.effect != "read" and not tool.compensates) else "allow"
    )


def _matches(rule: Rule, tool: ToolSpec, arguments: dict[str, Json]) -> bool:
    """Whether a rule's condition holds. Raises if one that asks or denies could never hold for the tool it names."""
    if rule.action != "allow" and rule.tool == tool.name:
        for flaw in type_flaws(rule.when, [tool.parameters], ()):
            raise ValueError(f"a rule for {tool.name} in roundel.yaml is wrong at {flaw}".removesuffix("."))
    return holds(rule.when, {"arguments": arguments})
