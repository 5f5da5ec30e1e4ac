"""Whether a call may run: allow, ask or deny."""

from fnmatch import fnmatchcase

from roundel_contracts.base import Json
from roundel_contracts.configuration import Action, Permissions
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.reviews import Policy
from roundel_core.expressions.conditions import holds

_NO_POLICY = Policy()


def judge(permissions: Permissions, tool: ToolSpec, arguments: dict[str, Json]) -> tuple[Action, Policy]:
    """A deny anywhere wins. Otherwise a matching rule beats `tools`, and ask beats allow."""
    listed = [action for pattern, action in permissions.tools.items() if fnmatchcase(tool.name, pattern)]
    rules = [
        rule
        for rule in permissions.rules
        if fnmatchcase(tool.name, rule.tool) and holds(rule.when, {"arguments": arguments})
    ]
    ruled = [rule.action for rule in rules]
    if "deny" in listed or "deny" in ruled:
        return "deny", _NO_POLICY
    # Of several rules that ask, the one that would not approve by itself is the one that counts.
    if asking := sorted((rule.review for rule in rules if rule.action == "ask"), key=_approves_unasked):
        return "ask", asking[0]
    if rules:
        return "allow", _NO_POLICY
    if tool.name in permissions.tools:  # Its own name says more than a glob does.
        return permissions.tools[tool.name], _NO_POLICY
    by_default = "ask" in listed or (not listed and tool.effect != "read")
    return "ask" if by_default else "allow", _NO_POLICY


def _approves_unasked(policy: Policy) -> bool:
    return policy.on_timeout == "approve"
