"""Which reviews guard a write, and whether they were approved.

As a member ends, its team notes any review in it that was not approved. A write then looks only at those notes.
"""

from collections.abc import Iterator

from roundel_contracts.definitions import Agent, Member, Team
from roundel_core.kernel.run import Run, Step, TeamState, Turn
from roundel_core.members import member_entries
from roundel_core.strategies import FOR_EACH
from roundel_core.strategies.order import leads_to
from roundel_core.strategies.tasks import MemberRef

GATE_REFUSALS = ("review_not_passed", "write_not_repeated")
"""The codes with which the write gate refuses a call."""

_REFUSALS = ("rejected", "review_expired", "unreviewed", "plan_rejected", "work_rejected")


def review_in_the_way(run: Run, step: Step) -> str | None:
    """The path of a review that comes before a step, and that was not approved."""
    for outer, team, turn in run.teams_around(step):
        for key, review in () if outer.is_for_each else team.unpassed.items():
            if _guards(run, team, team.turns[key], turn):
                return review
    return None


def note_end(run: Run, team: TeamState, step: Step) -> None:
    """An earlier try's reviews stand in the others' way until the member has answered for them anew."""
    assert step.member
    team.unpassed.pop(step.key, None)
    for key in () if team.strategy == FOR_EACH else list(team.unpassed):
        if _is_tried_again(team, team.turns[key], team.turns[step.key]):
            del team.unpassed[key]
    if not _is_waived(team, step.member.spec) and (review := _unpassed_in(run, step)):
        team.unpassed[step.key] = review


def place_of(step: Step) -> str:
    """The member of its team's definition that a step is a run of."""
    return (step.member and step.member.spec.id) or step.id


def was_refused(step: Step) -> bool:
    """Whether a step failed with a no inside it, whatever failure it reports. A rejected tool call is none."""
    if step.status not in ("failed", "cancelled"):
        return False
    if step.kind == "review" or (step.review and step.status == "cancelled"):
        return True
    if step.error and step.error.step == step.path:
        by_a_person = step.error.code in _REFUSALS and (step.review is not None or not step.is_call)
        if by_a_person or step.error.code in GATE_REFUSALS:
            return True
    return any(
        was_refused(child) or (child.kind == "review" and child.status == "skipped")  # It sent work back, and got none.
        for child in step.children.values()
        if child.member and not child.member.may_be_refused
    )


def _is_tried_again(team: TeamState, earlier: Turn, later: Turn) -> bool:
    """Whether the later turn is the same member's next try, on the same input or in a loop."""
    follows = earlier.ended <= later.first_began and place_of(earlier.step) == place_of(later.step)
    return follows and (team.roster.order.graph is not None or earlier.step.input == later.step.input)


def _guards(run: Run, team: TeamState, earlier: Turn, later: Turn) -> bool:
    if earlier.first_ended is None or earlier.first_ended > later.first_began or _is_tried_again(team, earlier, later):
        return False
    if team.code:
        return earlier.step.path in later.step.directives.guarded_by
    if (graph := team.roster.order.graph) is None:
        return True
    review, node = earlier.step, later.step
    if not team.roster.order.may_precede(review.id, node.id) or review.path in node.directives.past:
        return False
    if run.start.strategies["graph"] > 1 or not (review.member and review.member.spec.review):
        return True
    # A run of version 1 has no record of the edges that it took.
    for_a_no = [edge.to for edge in graph.edges if edge.source == review.id and edge.when not in (None, True)]
    onward = [edge for edge in graph.edges if edge.source != review.id]
    return not any(node.id in leads_to(each, onward) for each in for_a_no)


def _is_waived(team: TeamState, member: Member) -> bool:
    """In a workflow, `on_error` only lets the edges decide."""
    return bool(member.review) and member.on_error == "continue" and team.roster.order.graph is None


def _unpassed_in(run: Run, step: Step) -> str | None:
    if step.kind == "review":
        return None if step.status == "succeeded" else step.path
    if step.team is None:
        return None
    waived = step.team.code.waived if step.team.code else ()
    if review := next((review for key, review in step.team.unpassed.items() if key not in waived), None):
        return review
    if _ran_to_its_end(run, step) and not _may_have_given_up(step.team):  # What is left lies on a branch not taken.
        return None
    unasked = (f"{step.path}/{path}" for member in _not_reached(step, step.team) for path in _reviews_in(run, member))
    return next(unasked, None)


def _ran_to_its_end(run: Run, step: Step) -> bool:
    """A breakpoint can drop the result of work that was finished, or put one in the place of a failure."""
    if step.review:
        return run.reviews[step.review].kind in ("after_result", "on_low_confidence")
    return step.status == "succeeded"


def _may_have_given_up(team: TeamState) -> bool:
    """Where code or a model decides the order, a success after a member's failure can be one in name only."""
    return team.roster.order.is_open and any(turn.step.status == "failed" for turn in team.turns.values())


def _not_reached(step: Step, team: TeamState) -> Iterator[MemberRef]:
    """The members that a team which stopped early may still have come to."""
    order = team.roster.order
    if step.is_for_each:
        items = len(step.input) if isinstance(step.input, list) else 1
        yield from team.roster.members if len(team.turns) < items else ()
        return
    for member in (each for each in team.roster.members if not _is_waived(team, each.spec)):
        if not (turns := team.turns_by_id.get(member.id)):
            if not any(order.excludes(id, member.id) for id in (team.turns_by_id if order.chooses else ())):
                yield member
        elif order.repeats:  # An approval is of the work before it, and not of a later round's.
            since = (it for it in team.turns.values() if it.first_began >= turns[-1].ended)
            if any(order.before(it.step.id, member.id) for it in since):
                yield member
    for name in () if team.turns else team.settings.workflows or ():
        yield MemberRef(None, name, Member(workflow=name))


def _reviews_in(run: Run, member: MemberRef) -> Iterator[str]:
    """The reviews in a member, however deep, by their paths from it."""
    unread, seen = [(member.id, member.spec)], set[str | None]()
    while unread:
        path, spec = unread.pop()
        if spec.review:
            yield path
        elif spec.definition is None or spec.definition not in seen:
            seen.add(spec.definition)
            unread += [(f"{path}/{id}", each) for id, each in _inside(run.definition_of(spec) or spec)]


def _inside(holder: Agent | Team | Member) -> Iterator[tuple[str, Member]]:
    for place in member_entries(holder):
        if not (place.member.review and place.member.on_error == "continue" and place.role != "nodes"):
            yield place.id, place.member
    yield from ((name, Member(workflow=name)) for name in getattr(holder, "workflows", None) or ())
