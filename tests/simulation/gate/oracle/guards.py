"""Rule 3: a review guards what follows it.

Each function gives `Unpassed` reviews. One that is `sure` must stop the write. Where the specification is silent, one
that is not may stop it.
"""

from math import inf
from typing import NamedTuple

from tests.simulation.gate.oracle import definitions
from tests.simulation.gate.oracle.definitions import IN_ORDER, ONE_OF, after, holds_a_review, members_of, reached_from

_WITH_MORE_TURNS = ("pipeline", "debate", "delegation_chain", "graph", "twice")
"""A member of these that has run may have been due to run again."""
_IN_A_WRITTEN_ORDER = (
    *IN_ORDER, *ONE_OF, "graph", "parallel", "for_each", "nested", "tool_enhanced", "two_phase", "debate", "pipeline",
)  # fmt: skip


class Unpassed(NamedTuple):
    where: str
    sure: bool


def unpassed_before(write, documents):
    """The reviews that come before a step, in any team around it, and that were not approved."""
    for branch in write.line[1:]:
        team = branch.parent
        if team.strategy in ("parallel", "for_each", None):
            continue
        known = [each for each in team.children if each.first_started <= branch.started]
        for sibling in known:
            if sibling is not branch and (surely_before := _is_before(sibling, branch)) is not None:
                for found in _standing(sibling, known, documents, branch):
                    sure = _past_an_edge(sibling, branch) if team.strategy == "graph" else True
                    if sure is not None:
                        yield Unpassed(found.where, found.sure and sure and surely_before)


def _is_before(sibling, branch):
    """True if it surely is, False if it may be taken to be, and None if it is not."""
    team = branch.parent
    if team.strategy in IN_ORDER:
        return True if sibling.place < branch.place else None
    if team.strategy == "graph":
        source, to = sibling.member.get("id"), branch.member.get("id")
        if to not in after(source, team.body["edges"]):
            return None
    if sibling.first_ended is None or sibling.first_ended > branch.started:
        return None
    return sibling.first_ended < branch.first_started and sibling.status not in ("running", "retrying")


def _past_an_edge(node, branch):
    """Return None if an edge that names this review leads to the branch, False if one may, True if none does."""
    if "review" not in node.member:
        return True
    workflow, id, to = branch.parent.body, node.member["id"], branch.member["id"]
    edges, tested = workflow["edges"], f"steps.{id}.success"
    on_a_no = [edge["to"] for edge in edges if edge["from"] == id and edge.get("when") is False]
    deciding = {each["id"] for each in workflow["nodes"] if each["type"] in ("review", "condition")}
    plain = [it for it in definitions.forward_edges(workflow) if "when" not in it and it["from"] not in deciding]
    if to in reached_from(on_a_no, plain) and node.status == "failed":
        return None
    testing = [each.get("to") or each["id"] for each in (*edges, *workflow["nodes"]) if tested in str(each.get("when"))]
    return to not in reached_from([*on_a_no, *testing], edges)


def _standing(step, siblings, documents, branch=None):
    """What is unpassed in a step, unless a later try of the same member has superseded it."""
    later = [each for each in siblings if each.place == step.place and each.first_started > (step.first_ended or inf)]
    if step.place == "item" or not later:
        return _unpassed_in(step, documents)
    tries = [each for each in later if each.input == step.input and step.parent.strategy != "pipeline"]
    if any(branch is None or each is branch or (each.first_ended or inf) < branch.started for each in tries):
        return []
    return [Unpassed(each.where, False) for each in _unpassed_in(step, documents)]


def _unpassed_in(step, documents):
    if "review" in step.member:
        holder = step.parent.parent if step.parent.is_fan else step.parent
        if definitions.is_waived(step.member, holder.strategy):
            return []
    if step.kind == "review":
        return [] if step.approved and step.status == "succeeded" else [Unpassed(step.path, not step.approved)]
    if step.kind != "team":
        return []
    found = [each for child in step.children for each in _standing(child, step.children, documents)]
    if step.status != "succeeded" or step.replaced:
        found += _never_asked(step, documents)
    elif step.strategy not in _IN_A_WRITTEN_ORDER and any(child.status == "failed" for child in step.children):
        found += _never_asked(step, documents)  # Its strategy, or its model, may only have given up.
    return found


def _never_asked(team, documents):
    """The reviews that a team which stopped short did not come to."""
    if team.is_fan:
        left = not isinstance(team.input, list) or len(team.children) < len(team.input)
        members = [team.member] if left else []
    else:
        started = {each.place for each in team.children}
        members = [each for place, each in enumerate(members_of(team.body)) if place not in started]
        if team.strategy in ONE_OF and any(
            isinstance(it, int) and (it or team.strategy != "adaptive") for it in started
        ):
            members = []
    strategy = team.parent.strategy if team.is_fan else team.strategy
    came_to_its_end = team.status == "skipped" and team.had_a_result
    stopped_short = not came_to_its_end or any(each.status == "failed" for each in team.children[-1:])
    for member in members:
        if holds_a_review(member, strategy, documents, surely=False):
            sure = stopped_short and holds_a_review(member, strategy, documents, surely=True)
            yield Unpassed(f"{team.path}/{member.get('id')}", sure and _was_ahead(member, team))
    if team.strategy in _WITH_MORE_TURNS and holds_a_review(team.member, None, documents, surely=False):
        yield Unpassed(team.path, False)


def _was_ahead(member, team):
    """Some of a workflow's nodes that never started lie on branches that were dead by then."""
    if team.strategy != "graph":
        return True
    stopped = [each.member.get("id") for each in team.children if _stopped_its_team(each)]
    plain = [edge for edge in definitions.forward_edges(team.body) if edge.get("when", True) is True]
    return member["id"] in reached_from(stopped if team.children else ["start"], plain)


def _stopped_its_team(step):
    optional = "continue" in (step.member.get("on_error"), step.body.get("on_error"))
    optional |= "continue" in (step.parent.member.get("on_error"), step.parent.body.get("on_error"))
    return step.status == "cancelled" or (step.status == "failed" and not optional)
