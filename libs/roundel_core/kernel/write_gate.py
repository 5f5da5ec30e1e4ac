"""The write gate: every write is judged here, just before it is sent, by one pure function of the run's ledger.

1. No repeat unasked. 2. A no stands. 3. A review guards what follows it. 4. What runs is what was seen.
The fourth is kept here only for Python workflows. Otherwise `steps/edits.py` keeps it, where people are asked.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeAlias

from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.earlier_calls import EarlierCall
from roundel_core.expressions.conditions import holds
from roundel_core.kernel import guards
from roundel_core.kernel.call import Call
from roundel_core.kernel.ledger import Position
from roundel_core.kernel.run import Run, Step
from roundel_core.tool_calls import defaults_of

_VALIDATED_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Refuse:
    """The call fails, and nobody is asked."""

    error: Failure


@dataclass(frozen=True, slots=True)
class Ask:
    """A person decides, who is shown the earlier call."""

    earlier: EarlierCall


@dataclass(frozen=True, slots=True)
class Reuse:
    """The call has the earlier one's outcome, and does not run."""

    earlier: EarlierCall


@dataclass(frozen=True, slots=True)
class Wait:
    """The same call is under way, and its outcome decides."""


Objection: TypeAlias = Refuse | Ask | Reuse | Wait


def judge(run: Run, step: Step, call: Call) -> Objection | None:
    """Why a call may not simply be sent, if it may not. Of a read, only a person's no is remembered."""
    if not call.writes:
        return _ask_about(rejection_of(run, call))
    if not step.directives.compensates and (review := guards.review_in_the_way(run, step)):
        message = f"{call.tool} was not called, since the review {review} comes before it and was not approved."
        return Refuse(Failure(code="review_not_passed", message=message))
    if not step.directives.compensates and _rests_on_what_was_undone(run):
        message = f"{call.tool} was not called, since a fork or its parent has undone a write that this run rests on."
        return Refuse(Failure(code="write_compensated", message=message))
    if step.directives.reads_only and not step.directives.compensates:
        return _after_a_takeover(run, step, call)
    if repeated := repeat_of(run, step, call):
        return Wait() if _is_under_way(run, repeated) else Ask(repeated)
    return _ask_about(doubt_about(run, step, call) or rejection_of(run, call) or edit_against(run, step, call))


def repeat_of(run: Run, step: Step, call: Call) -> EarlierCall | None:
    """Rule 1: the earlier write that this call would repeat."""
    if call.may_repeat or _is_declared(run, step, call):
        return None
    own = run.ledger.repeated_at(call.identities, positions(run, step, call))
    others = (it for it in _of_other_runs(run, call.identities) if it.outcome != "rejected" and not run.repeats_others)
    if since := call.retry_of:  # A member's `retries` are declared, but know nothing of what another run did since.
        own, others = iter(()), (it for it in others if it.time is None or it.time > since)
    return _most_telling(it for it in chain(own, others) if not _is_harmless(call, it))


def doubt_about(run: Run, step: Step, call: Call) -> EarlierCall | None:
    """Rule 2: a write with no known outcome that is the same as this call; or, if a model chose this, of its tool."""
    if call.despite_doubt and call.may_repeat:
        return None
    own = (write.call for write in run.ledger.unknown.get(call.tool, {}).values())
    others = (it for it in run.relatives.unknown.get(call.tool, ()) if not run.ledger.has(it))
    unknown = [it for it in chain(own, others) if not _is_harmless(call, it)]
    same = next((it for it in unknown if call.is_same_as(it)), None)
    return same or (unknown[-1] if unknown and not call.despite_doubt and _chooser(run, step, call) else None)


def rejection_of(run: Run, call: Call) -> EarlierCall | None:
    """Rule 2: the same call, if a person said no to it and no person has approved this one. A timeout is none."""
    refused = run.ledger.rejected.get(call.tool, {})
    if _is_approved(run, call) or not (refused or run.relatives.by_identity):
        return None
    identities = run.ledger.with_spellings(call.identities)
    own = (refused[identity] for identity in identities if identity in refused)
    return next(chain(own, (it for it in _of_other_runs(run, identities) if it.outcome == "rejected")), None)


def edit_against(run: Run, step: Step, call: Call) -> EarlierCall | None:
    """Rule 4: an edit in a Python workflow that this call may ignore, unless a person has approved the call."""
    if not run.ledger.edits or step.directives.compensates or _is_approved(run, call):
        return None
    others = (it for it in run.ledger.edits if not (step.is_call and it.told.step == step.path))
    return next((it.told for it in others if it.may_be_undone_by(call.tool, call.arguments)), None)


def rejections_to_validate(run: Run, call: Call) -> dict[str, Json]:
    """Rule 2: rejected calls of this tool that no worker has seen. Until one has, any of them may be this call."""
    if not (call.writes and (run.ledger.unvalidated or run.relatives.unvalidated)):
        return {}
    rejected = chain(run.ledger.unvalidated.get(call.tool, {}).values(), run.relatives.unvalidated.get(call.tool, ()))
    unknown = (it for it in rejected if it.identities[0] not in run.ledger.validated)
    return {it.identities[0]: it.arguments[-1] for it in islice(unknown, _VALIDATED_AT_ONCE)}


def positions(run: Run, step: Step, call: Call) -> list[Position]:
    """Where a call comes from, such that two calls repeat each other if a model chose either, or if one member of the
    definition made both, other than for two items of a `for_each`."""
    found: list[Position] = [((), _chooser(run, step, call))]
    if step.is_call:
        around = list(run.teams_around(step))
        place = "/".join("*" if outer.is_for_each else guards.place_of(turn.step) for outer, _, turn in around)
        found += [((place, outer.path), turn.step.key) for outer, _, turn in around if not outer.is_for_each]
        found.append(((place, step.path), call.effect))
    return found


def _chooser(run: Run, step: Step, call: Call) -> str:
    """The choice of a model that led to a call: the call itself, or a planned or delegated step. Empty if none did."""
    if step.agent:
        return call.effect
    return next((each.path for each in run.and_ancestors(step) if each.directives.by_model), "")


def _is_approved(run: Run, call: Call) -> bool:
    return call.approval is not None and run.reviews[call.approval.review].status != "expired"


def _is_declared(run: Run, step: Step, call: Call) -> bool:
    assert call.spec
    return may_be_repeated(run, step, call.spec, call.arguments)


def may_be_repeated(run: Run, step: Step, tool: ToolSpec, arguments: Json) -> bool:
    """Whether the tool, the step or a team around it declares `repeat_writes` for this call."""
    if isinstance(declared := tool.repeat_writes, dict) and isinstance(arguments, dict):
        declared = holds(declared, {"arguments": defaults_of(tool) | arguments})
    return declared is True or any(each.options.repeat_writes for each in run.and_ancestors(step))


def _rests_on_what_was_undone(run: Run) -> bool:
    return any(it in run.ledger.writes and it not in run.ledger.compensating for it in run.relatives.undone)


def _is_harmless(call: Call, earlier: EarlierCall) -> bool:
    """An `idempotent` call under its old key is no new write."""
    return call.spec is not None and call.spec.effect == "idempotent" and call.key == earlier.key


def _of_other_runs(run: Run, identities: Iterable[str]) -> Iterator[EarlierCall]:
    """The same call in the rest of the lineage, but for those that this run has inherited or taken over."""
    for identity in identities:
        same = chain(run.relatives.by_identity.get(identity, ()), run.ledger.precedents.get(identity, ()))
        for earlier in same:
            is_own = run.ledger.has(earlier) and earlier.outcome != "rejected"
            yield from () if is_own or earlier.outcome == "given" else (earlier,)


def _is_under_way(run: Run, earlier: EarlierCall) -> bool:
    return earlier.outcome == "pending" and earlier.run == run.id


def _most_telling(repeated: Iterable[EarlierCall]) -> EarlierCall | None:
    """One that is known to have taken effect, if there is one, and otherwise the latest."""
    first = None
    for earlier in repeated:
        if earlier.outcome == "completed":
            return earlier
        first = first or earlier
    return first


def _after_a_takeover(run: Run, step: Step, call: Call) -> Objection:
    """A member that takes over after a write only reads, since the same write in other words cannot be recognised."""
    here = positions(run, step, call)[1:]
    if made := _most_telling(run.ledger.repeated_at(call.identities, here)):
        return Wait() if _is_under_way(run, made) else Reuse(made)
    remedy = "If it is meant to run, set `repeat_writes: true` on the team."
    message = f"An earlier member has written, and {call.tool} could repeat that. {remedy}"
    return Refuse(Failure(code="write_not_repeated", message=message))


def _ask_about(earlier: EarlierCall | None) -> Ask | None:
    return Ask(earlier) if earlier else None
