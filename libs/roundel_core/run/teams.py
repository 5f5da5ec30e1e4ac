"""The keyed-step engine: evaluates a team's strategy, and starts the steps that it asks for."""

from contextlib import suppress

from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.definitions import Member, StepKind, StepOptions, member_ids
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.values import MAX_DEPTH, TooDeep, clean
from roundel_core.expressions.paths import MISSING
from roundel_core.expressions.references import BadReference, fill
from roundel_core.run import endings, handoffs
from roundel_core.run.state import Next, Run, Step, options_of
from roundel_core.strategies import STRATEGIES
from roundel_core.strategies.keyed import Assignment, KeyReused, Result, Seat, Suspended, Task, Team


def proceed(run: Run, step: Step, now: Instant) -> Next:
    if step.open_children:  # So a fan-out wakes its strategy once, not once for each member.
        return []
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    try:
        result = _evaluate(run, step)
    except Suspended as suspended:
        return [event for each in suspended.assignments for event in _start(run, step, each, now)]
    except Exception as error:
        result = Result(error=Failure(code="strategy_failed", message=f"The team's strategy failed: {error}"))
    return endings.fail(step, result.error, now) if result.error else [e.StepSucceeded(output=result.output)]


def attempt_at(step: Step, now: Instant) -> e.StepStarted:
    """The start of a step's next attempt."""
    return e.StepStarted(
        kind=step.kind,
        name=step.name,
        member=step.index,
        input=step.input,
        given=step.given,
        attempt=step.attempt + 1,
        deadline=None if step.depth else deadline(step.kind, step.options, now),
    )


def deadline(kind: StepKind, options: StepOptions, now: Instant) -> Instant | None:
    """A review has none: its `timeout_seconds` is the review's expiry, so that it races votes fairly."""
    return None if kind == "review" else later(now, options.timeout_seconds)


def _members(step: Step) -> tuple[Member, ...]:
    assert step.team and step.team.members
    return step.team.members


def _evaluate(run: Run, step: Step) -> Result:
    assert step.team and step.team.strategy
    members = _members(step)

    def result_of(assignment: Assignment) -> Result | None:
        child = step.children.get(assignment.key)
        if child is None or child.redo:
            return None
        member, task = members[assignment.seat.index], assignment.task
        other_input = _template(member) is None and not child.edited and child.input != task.input
        if child.index != assignment.seat.index or child.given != _given(member, task) or other_input:
            raise KeyReused(assignment.key)
        return Result(child.output, child.error, child.path, bool(child.skipped))

    seats = [Seat(index, id, run.is_optional(members[index], step)) for index, id in enumerate(member_ids(members))]
    function = STRATEGIES[step.team.strategy][run.start.strategies[step.team.strategy]]
    return function(Team(seats, result_of), Task(step.input, step.given))


def _start(run: Run, team: Step, assignment: Assignment, now: Instant) -> list[Event]:
    path = f"{team.path}/{assignment.key}"
    member, task = _members(team)[assignment.seat.index], assignment.task
    if earlier_attempt := team.children.get(assignment.key):
        again = attempt_at(earlier_attempt, now)
        if member.review:  # Its message may quote a result that has been made again.
            with suppress(BadReference, TooDeep):
                again = again.model_copy(update={"input": _input(run, team, member, task)})
        return [Event(again, path)]
    flaw = None
    try:
        input = _input(run, team, member, task)
    except BadReference as error:
        input, flaw = None, str(error)
    except TooDeep as error:
        input, flaw = None, f"With its references filled in, {error}."
    created = handoffs.create(run, team, path, input, task.earlier, assignment.reason)
    started = e.StepStarted(
        kind=member.kind,
        name=member.name,
        member=assignment.seat.index,
        input=input,
        given=_given(member, task),
        deadline=deadline(member.kind, options_of(member, run.definition_of(member)), now),
    )
    if flaw is None:
        return [Event(data, path) for data in (created, e.HandoffAccepted(id=created.id), started)]
    failed = e.StepFailed(error=Failure(code="bad_reference", message=flaw, step=path))
    return [Event(data, path) for data in (created, e.HandoffRejected(id=created.id, reason=flaw), started, failed)]


def _template(member: Member) -> Json:
    return (member.args or {}) if member.tool else member.review or member.input


def _given(member: Member, task: Task) -> tuple[str, ...]:
    if member.kind == "review":
        return task.earlier[-1:]
    return task.earlier if _template(member) is None else ()


def _input(run: Run, team: Step, member: Member, task: Task) -> Json:
    def source(id: str | None) -> Json:
        if id is None:
            return team.input
        scope: Step | None = team
        while scope and scope.team and id not in member_ids(_members(scope)):
            scope = run.team_of(scope)
        named = scope.children.get(id) if scope else None
        return named.output if named and named.ended else MISSING

    template = _template(member)
    return task.input if template is None else clean(fill(template, source), 2 * MAX_DEPTH)
