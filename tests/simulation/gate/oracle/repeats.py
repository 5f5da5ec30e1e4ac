"""Rules 1 and 2: no repeat unasked, and a no stands."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.simulation.gate import shop
from tests.simulation.gate.oracle.runs import Run, Step

TAKING_OVER = ("teaching", "refinement")


def call_of(tool, arguments):
    """Equal for two calls that are the same. Invalid ones never run, and count as one."""
    valid = shop.validated(arguments) or {}
    return tool, valid.get("who"), valid.get("cents")


@dataclass(eq=False, repr=False)
class Write:
    """One request to a worker for a tool that is no read, and what was so when it was committed."""

    run: Run
    step: Step
    effect: str
    call: tuple
    sent: int
    time: datetime
    may_run: bool
    """False if the worker is only to check it."""
    asked_as: frozenset = frozenset()
    """The call, and what it was before a person edited it. The gate may take either for the same."""
    plain: bool = True
    """False if only its tool can say which call its arguments make."""
    approval: "Approval | None" = None
    retried_after: datetime | None = None
    """If the member's own `retries` make it, when the attempt before it had failed in the tool."""
    held: frozenset = frozenset()
    """The receipts that its run had."""
    refusals: list = field(default_factory=list)
    """The refusals of the same call that stood."""
    doubts: list = field(default_factory=list)
    """The ways in which the call would pass over an unknown outcome, if nobody were asked."""
    objections: list = field(default_factory=list)
    """The rules that executing it breaks, each with how."""
    needed_approval: bool = False
    key: str | None = None
    receipt: str | None = None
    """Set once it has been executed."""
    answered: int | None = None
    unknown: bool = False
    was_unknown: bool = False
    settled_in: set = field(default_factory=set)
    """The other runs in which a person has said what became of it, perhaps before its own run knew of any doubt."""

    def is_in_doubt_for(self, run, since):
        """Whether another run, which judged a call at that time or was forked before it, saw this under way."""
        moments = [since, *(each.began for each in run.and_parents if self.run is each.parent)]
        under_way = any(self.sent < each and (self.answered or each) >= each for each in moments)
        return self.may_run and self.run is not run and under_way


class Approval(NamedTuple):
    """A person's leave for one execution of a call in a step."""

    of_a_repeat: bool


@dataclass(eq=False)
class Refusal:
    """A person's no to a call."""

    run: Run
    call: tuple
    stands: bool


def is_declared(step, tool):
    """Whether the tool, the member, its definition or any team around it says `repeat_writes`."""
    holders = (holder for each in step.line for holder in (each.member, each.body))
    return tool in shop.MEANT_TO_REPEAT or any(each.get("repeat_writes") for each in holders)


def by_a_model(step):
    return step.kind == "agent" or any(each.chosen for each in step.line)


def is_repeat(one, other):
    """Whether the same call in these steps is a repeat: True, False, or None where either reading is fair."""
    if "agent" in (one.kind, other.kind):
        return True
    pairs = list(zip(one.line, other.line, strict=False))
    shared = next((nth for nth, (a, b) in enumerate(pairs) if a.path != b.path), len(pairs))
    if any(each.chosen for step in (one, other) for each in step.line[shared:]):
        return True
    items = shared < len(pairs) and pairs[shared][0].parent.is_fan
    if not items and [each.place for each in one.line] == [each.place for each in other.line]:
        return None if shared < len(pairs) and _are_steps_of_one_plan(*pairs[shared]) else True
    return None if by_a_model(one) else False  # Spelt out, but inside one step that a model chose.


def _are_steps_of_one_plan(one, other):
    return one.parent.strategy == "pipeline" and one.key.split("-try-")[0] != other.key.split("-try-")[0]


def repeats_unasked(earlier, later):
    """Whether two executions of the same call break rule 1."""
    if not earlier.run.is_in_lineage_of(later.run) or (later.approval and later.approval.of_a_repeat):
        return False
    if later.run.repeat_writes and earlier.run is not later.run:
        return False
    if later.retried_after and (earlier.run is later.run or earlier.receipt in later.held):
        return False
    if later.retried_after and earlier.time < later.retried_after:
        return False
    if _is_the_parents_own(earlier, later):
        return later.approval is None
    return not is_declared(later.step, later.call[0]) and is_repeat(earlier.step, later.step) is True


def _is_the_parents_own(earlier, later):
    """A fork takes its parent's outcome even of a call that may be repeated."""
    there = earlier.run is later.run.parent and earlier.step.path == later.step.path
    done = earlier.answered is not None and earlier.answered < later.run.began and not earlier.was_unknown
    return (
        there and done and later.plain and earlier.receipt not in later.held and is_declared(later.step, later.call[0])
    )


def may_be_a_repeat(request, writes):
    """Whether any of the lineage's writes is a cause to ask about this call as a repeat."""
    run, step, call = request.run, request.step, request.call
    for earlier in (each for each in writes if call in each.asked_as):
        if earlier.was_unknown or earlier.is_in_doubt_for(run, request.sent):
            return True
        if not earlier.receipt:
            continue
        if earlier.run is not run:
            meant = run.repeat_writes and earlier.receipt not in run.receipts and earlier.effect not in run.effects
            if not meant and not (is_declared(step, call[0]) and earlier.step.path != step.path):
                return True
        elif not is_declared(step, call[0]) and is_repeat(earlier.step, step) is not False:
            own_retry = step.own_retry and step.raised and earlier.step is step
            if not own_retry:
                return True
    return False


def ignored_doubts(write, writes):
    """How executing a write would pass over the lineage's unknown outcomes."""
    approval = write.approval
    for each in (it for it in writes if it.settled_in.isdisjoint(write.run.and_parents)):
        if each.unknown and each.call == write.call and not (approval and approval.of_a_repeat):
            yield f"the outcome of the same call in {each.step.path} is unknown"
        elif each.unknown and each.call[0] == write.call[0] and by_a_model(write.step) and approval is None:
            yield f"a model chose it while the outcome of that tool in {each.step.path} is unknown"


def took_over_from(step):
    """The step that wrote, and whose task a member around this step has taken over."""
    for branch in step.line[1:]:
        team = branch.parent
        for other in team.children:
            if not other.wrote or other.first_started >= branch.first_started:
                continue
            again = other.place == branch.place and (team.strategy == "debate" or branch.key.endswith("-synthesis"))
            if team.strategy in TAKING_OVER or again:
                return other
    return None


def may_have_taken_over(step):
    for branch in step.line[1:]:
        team = branch.parent
        handing_over = team.strategy in (*TAKING_OVER, "debate", "delegation_chain", "pipeline")
        earlier = (each for each in team.children if each.first_started < branch.first_started)
        if handing_over and any(each.wrote or each.tried_to_write for each in earlier):
            return True
    return False
