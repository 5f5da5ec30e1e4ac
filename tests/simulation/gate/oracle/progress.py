"""The other direction, as far as it is about steps: what an author spelt out runs, and nothing else does."""

from tests.simulation.gate.oracle.definitions import after, forward_edges, members_of

_ALL_MEMBERS = ("sequential", "nested_sequential", "prompt_cached_sequential", "steps", "parallel", "heedless")


def left_out(team):
    """Whether a team that succeeded has passed over a member or an item."""
    if team.replaced:
        return False
    if team.is_fan:
        return len(team.children) < len(team.input)
    return team.strategy in _ALL_MEMBERS and len(team.children) < len(members_of(team.body))


def undoes_for_nothing(step):
    """Whether this is a saga's undo step, though its second member has not failed."""
    team = step.parent
    if not team or team.strategy != "saga" or step.place != 2:
        return False
    return not any(each.place == 1 and each.status == "failed" for each in team.children)


def kept_waiting(workflow):
    """The nodes that have not started, though each edge to them is a plain one from a node that has succeeded."""
    troubled = any(each.status in ("failed", "cancelled") or "-visit-" in each.key for each in workflow.children)
    if troubled or not workflow.children or any(each.interrupted for each in workflow.line):
        return []
    started = {each.key for each in workflow.children}
    done = {"start", *(each.key for each in workflow.children if each.status == "succeeded")}
    edges = workflow.body["edges"]
    held = {edge["to"] for edge in edges if "when" in edge or edge["from"] not in done}
    for back in (edge for edge in edges if edge not in forward_edges(workflow.body)):
        held |= after(back["from"], edges)  # What follows a loop waits to see whether it goes round again.
    return [node["id"] for node in members_of(workflow.body) if node["id"] not in started | held]
