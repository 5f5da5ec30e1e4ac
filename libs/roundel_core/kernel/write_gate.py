"""The write gate: one pure function of the run's ledger, which judges every write just before it is sent.

1. No repeat unasked. 2. A rejected call always asks again. 3. A review guards what follows it.
4. What runs is what the reviewer saw. This module keeps rule 4 for Python workflows, and `steps/edits.py` otherwise.

For rule 3, a team notes each unapproved review as its member ends, and a write reads only those notes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeAlias

from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Member, Team
from roundel_contracts.earlier_calls import EarlierCall
from roundel_core.expressions.conditions import holds
from roundel_core.kernel.ledger import CallState, Position
from roundel_core.kernel.run import MemberRun, RunState, Step, TeamState
from roundel_core.members import member_entries
from roundel_core.strategies import FOR_EACH
from roundel_core.strategies.order import leads_to
from roundel_core.strategies.tasks import MemberRef
from roundel_core.tool_calls import defaults_of

_VALIDATED_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Refuse:
    """The call fails, and nobody is asked."""

    error: Failure


@dataclass(frozen=True, slots=True)
class Ask:
    """A person must decide, and is shown the earlier call."""

    earlier: EarlierCall


@dataclass(frozen=True, slots=True)
class Reuse:
    """The call has the earlier one's outcome, and does not run."""

    earlier: EarlierCall


@dataclass(frozen=True, slots=True)
class Defer:
    """The same call is in progress, so this one waits for its outcome."""


Objection: TypeAlias = Refuse | Ask | Reuse | Defer


def judge(run: RunState, step: Step, call: CallState) -> Objection | None:
    """Return the objection to sending a call, if there is one. For a read, only an earlier rejection counts."""
    if not call.writes:
        return Ask(rejected) if (rejected := rejection_of(run, call)) else None
    if not step.directives.compensates and (review := blocking_review(run, step)):
        message = f"{call.tool} was not called, since the review {review} comes before it and was not approved."
        return Refuse(Failure(code="review_not_passed", message=message))
    if not step.directives.compensates and _relies_on_undone_write(run):
        message = f"{call.tool} was not called, since a fork or its parent has undone a write that this run rests on."
        return Refuse(Failure(code="write_compensated", message=message))
    if step.directives.reads_only and not step.directives.compensates:
        return _after_a_takeover(run, step, call)
    if repeated := repeat_of(run, step, call):
        return Defer() if _is_under_way(run, repeated) else Ask(repeated)
    earlier = unknown_write_for(run, step, call) or rejection_of(run, call) or erased_call_of_tool(run, step, call)
    return Ask(earlier) if (earlier := earlier or conflicting_edit(run, step, call)) else None


def repeat_of(run: RunState, step: Step, call: CallState) -> EarlierCall | None:
    """Rule 1: the earlier write that this call would repeat."""
    if call.may_repeat or _is_declared(run, step, call):
        return None
    own = run.ledger.repeated_at(call.identities, positions(run, step, call))
    others = (it for it in _of_other_runs(run, call.identities) if it.outcome != "rejected" and not run.repeats_others)
    if since := call.retry_of:  # A member's `retries` are declared, but know nothing of what another run did since.
        own, others = iter(()), (it for it in others if it.time is None or it.time > since)
    return _most_relevant(it for it in chain(own, others) if not _is_harmless(call, it))


def unknown_write_for(run: RunState, step: Step, call: CallState) -> EarlierCall | None:
    """Rule 2: the same write with an unknown outcome or, if a model chose this call, any such write of its tool."""
    if call.despite_doubt and call.may_repeat:
        return None
    own = (write.call for write in run.ledger.unknown.get(call.tool, {}).values())
    others = (it for it in run.relatives.unknown.get(call.tool, ()) if not run.ledger.has(it))
    unknown = [it for it in chain(own, others) if not _is_harmless(call, it)]
    same = next((it for it in unknown if call.is_same_as(it)), None)
    return same or (unknown[-1] if unknown and not call.despite_doubt and _chooser(run, step, call) else None)


def rejection_of(run: RunState, call: CallState) -> EarlierCall | None:
    """Rule 2: the same call, if it was rejected and no person has approved this one. Expiry is no approval."""
    refused = run.ledger.rejected.get(call.tool, {})
    if _is_approved(run, call) or not (refused or run.relatives.by_identity):
        return None
    identities = run.ledger.with_spellings(call.identities)
    own = (refused[identity] for identity in identities if identity in refused)
    return next(chain(own, (it for it in _of_other_runs(run, identities) if it.outcome == "rejected")), None)


def erased_call_of_tool(run: RunState, step: Step, call: CallState) -> EarlierCall | None:
    """Rules 1 and 2: an erased run's call of this tool, which may be the same call, unless this run has a copy."""
    if call.despite_erasure or not (calls := run.relatives.erased.get(call.tool)):
        return None
    may_repeat = run.repeats_others or _is_declared(run, step, call)
    rejected = {it.effect for it in run.ledger.rejected.get(call.tool, {}).values()}
    for it in calls:
        has_copy = it.effect in rejected if it.outcome == "rejected" else run.ledger.has(it)
        if not (has_copy or it.effect in run.ledger.offered or (may_repeat and it.outcome in ("completed", "failed"))):
            return it
    return None


def conflicting_edit(run: RunState, step: Step, call: CallState) -> EarlierCall | None:
    """Rule 4: an edit in a Python workflow that this call may ignore, unless a person has approved the call."""
    if not run.ledger.edits or step.directives.compensates or _is_approved(run, call):
        return None
    others = (it for it in run.ledger.edits if not (step.is_call and it.told.step == step.path))
    return next((it.told for it in others if it.may_be_undone_by(call.tool, call.arguments)), None)


def rejections_to_validate(run: RunState, call: CallState) -> dict[str, Json]:
    """Rule 2: rejected calls of this tool that no worker has seen. Until one has, any of them may be this call."""
    if not (call.writes and (run.ledger.unvalidated or run.relatives.unvalidated)):
        return {}
    rejected = chain(run.ledger.unvalidated.get(call.tool, {}).values(), run.relatives.unvalidated.get(call.tool, ()))
    unknown = (it for it in rejected if it.identities[0] not in run.ledger.validated)
    return {it.identities[0]: it.arguments[-1] for it in islice(unknown, _VALIDATED_AT_ONCE)}


def positions(run: RunState, step: Step, call: CallState) -> list[Position]:
    """Return a call's positions in the definition.

    Two calls repeat each other if a model chose either, or if one member made both, except for two `for_each` items.
    """
    found: list[Position] = [((), _chooser(run, step, call))]
    if step.is_call:
        around = list(run.teams_around(step))
        place = "/".join("*" if outer.is_for_each else place_of(turn.step) for outer, _, turn in around)
        found += [((place, outer.path), turn.step.key) for outer, _, turn in around if not outer.is_for_each]
        found.append(((place, step.path), call.effect))
    return found


def _chooser(run: RunState, step: Step, call: CallState) -> str:
    """Return the model's choice behind a call: the call itself, or a planned or delegated step. Empty if none."""
    if step.agent:
        return call.effect
    return next((each.path for each in run.and_ancestors(step) if each.directives.by_model), "")


def _is_approved(run: RunState, call: CallState) -> bool:
    return call.approval is not None and run.reviews[call.approval.review].status != "expired"


def _is_declared(run: RunState, step: Step, call: CallState) -> bool:
    assert call.spec
    return may_be_repeated(run, step, call.spec, call.arguments)


def may_be_repeated(run: RunState, step: Step, tool: ToolSpec, arguments: Json) -> bool:
    """Whether the tool, the step or a team around it declares `repeat_writes` for this call."""
    if isinstance(declared := tool.repeat_writes, dict) and isinstance(arguments, dict):
        declared = holds(declared, {"arguments": defaults_of(tool) | arguments})
    return declared is True or any(each.options.repeat_writes for each in run.and_ancestors(step))


def _relies_on_undone_write(run: RunState) -> bool:
    return any(it in run.ledger.writes and it not in run.ledger.compensating for it in run.relatives.undone)


def _is_harmless(call: CallState, earlier: EarlierCall) -> bool:
    """Whether this is an `idempotent` call under the earlier call's key, which is no new write."""
    return call.spec is not None and call.spec.effect == "idempotent" and call.key == earlier.key


def _of_other_runs(run: RunState, identities: Iterable[str]) -> Iterator[EarlierCall]:
    """Yield the same call from other runs of the lineage, except those that this run inherited or took over."""
    for identity in identities:
        same = chain(run.relatives.by_identity.get(identity, ()), run.ledger.precedents.get(identity, ()))
        for earlier in same:
            is_own = run.ledger.has(earlier) and earlier.outcome != "rejected"
            yield from () if is_own or earlier.outcome == "given" else (earlier,)


def _is_under_way(run: RunState, earlier: EarlierCall) -> bool:
    return earlier.outcome == "pending" and earlier.run == run.id


def _most_relevant(repeated: Iterable[EarlierCall]) -> EarlierCall | None:
    """Return a write that is known to have completed, or else the latest one."""
    first = None
    for earlier in repeated:
        if earlier.outcome == "completed":
            return earlier
        first = first or earlier
    return first


def _after_a_takeover(run: RunState, step: Step, call: CallState) -> Objection:
    """Judge a write by a member that took over after another wrote. It may only read, as it could reword a repeat."""
    here = positions(run, step, call)[1:]
    if made := _most_relevant(run.ledger.repeated_at(call.identities, here)):
        return Defer() if _is_under_way(run, made) else Reuse(made)
    remedy = "If it is meant to run, set `repeat_writes: true` on the team."
    message = f"An earlier member has written, and {call.tool} could repeat that. {remedy}"
    return Refuse(Failure(code="write_not_repeated", message=message))


GATE_REFUSALS = ("review_not_passed", "write_not_repeated")
"""The codes with which the write gate refuses a call."""

_REFUSALS = ("rejected", "review_expired", "unreviewed", "plan_rejected", "work_rejected")


def blocking_review(run: RunState, step: Step) -> str | None:
    """Rule 3: the path of an unapproved review that comes before the step."""
    for outer, team, turn in run.teams_around(step):
        for key, review in () if outer.is_for_each else team.unpassed.items():
            if _guards(run, team, team.turns[key], turn):
                return review
    return None


def note_end(run: RunState, team: TeamState, step: Step) -> None:
    """Note any unapproved review in a member that has ended, and clear those of its earlier tries."""
    assert step.member
    team.unpassed.pop(step.key, None)
    for key in () if team.strategy == FOR_EACH else list(team.unpassed):
        if _is_tried_again(team, team.turns[key], team.turns[step.key]):
            del team.unpassed[key]
    if not _is_waived(team, step.member.spec) and (review := _unpassed_in(run, step)):
        team.unpassed[step.key] = review


def place_of(step: Step) -> str:
    """Return the id of the member in the team's definition that a step runs."""
    return (step.member and step.member.spec.id) or step.id


def was_refused(step: Step) -> bool:
    """Whether a step failed with a rejected review or a gate refusal inside it. A rejected tool call does not count."""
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


def _is_tried_again(team: TeamState, earlier: MemberRun, later: MemberRun) -> bool:
    """Whether the later turn is the same member's next try, on the same input or in a loop."""
    follows = earlier.ended <= later.first_began and place_of(earlier.step) == place_of(later.step)
    return follows and (team.roster.order.graph is not None or earlier.step.input == later.step.input)


def _guards(run: RunState, team: TeamState, earlier: MemberRun, later: MemberRun) -> bool:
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
    """Whether a review's own `on_error` lets writes past it. In a graph it only lets the edges decide."""
    return bool(member.review) and member.on_error == "continue" and team.roster.order.graph is None


def _unpassed_in(run: RunState, step: Step) -> str | None:
    if step.kind == "review":
        return None if step.status == "succeeded" else step.path
    if step.team is None:
        return None
    waived = step.team.code.waived if step.team.code else ()
    if review := next((review for key, review in step.team.unpassed.items() if key not in waived), None):
        return review
    if _finished_its_work(run, step) and not _may_have_given_up(step.team):  # What is left lies on a branch not taken.
        return None
    unasked = (f"{step.path}/{path}" for member in _not_reached(step, step.team) for path in _reviews_in(run, member))
    return next(unasked, None)


def _finished_its_work(run: RunState, step: Step) -> bool:
    """Whether a team finished its work, even if a breakpoint then dropped the result. A replaced failure did not."""
    if step.review:
        return run.reviews[step.review].kind in ("after_result", "on_low_confidence")
    return step.status == "succeeded"


def _may_have_given_up(team: TeamState) -> bool:
    """Whether code or a model chose the members and one failed, so that success may hide a skipped review."""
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


def _reviews_in(run: RunState, member: MemberRef) -> Iterator[str]:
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
