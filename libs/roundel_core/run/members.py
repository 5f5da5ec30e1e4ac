"""Starting a member: what it can see, what it is given, and the handoff that says so."""

from contextlib import suppress

from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.definitions import Member, StepKind, StepOptions
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.handoffs import Brief
from roundel_contracts.values import MAX_DEPTH, BadValue, as_text, clean, shorten
from roundel_core.expressions.references import BadReference, fill
from roundel_core.run import handoffs
from roundel_core.run.circumstances import MAX_FAN_OUT
from roundel_core.run.state import NO_BRIEF, Run, Step, options_of
from roundel_core.strategies.work import Assignment, Result, Task

MAX_DEPTH_OF_STEPS = 64
"""Names cannot loop, but a plan may call the workflow that it is in."""


class _TooMany(BadReference):
    """A `for_each` has more items than the limit."""


def start(
    run: Run,
    team: Step,
    assignment: Assignment,
    now: Instant,
    item: dict[str, Json] | None = None,
    most_items: int = MAX_FAN_OUT,
) -> list[Event]:
    path, member, task = f"{team.path}/{assignment.key}", assignment.seat.member, assignment.task
    task = task.briefed(reads_only=True) if team.brief.reads_only else task
    made_up = assignment.seat.index is None and not team.fan
    brief = task.briefed(written=member).brief if made_up else task.brief
    if earlier_attempt := team.children.get(assignment.key):
        again = attempt_at(earlier_attempt, now)
        if member.review:  # Its message may quote a result that has been made again.
            with suppress(BadReference, BadValue):
                again = again.model_copy(update={"input": _input(run, team, member, task, brief, item)})
        return [Event(again, path)]
    try:
        input, flaw, code = _input(run, team, member, task, brief, item), None, ""
        if member.for_each is not None:
            _require_items(input, most_items)
    except BadReference as error:
        input, flaw, code = None, str(error), "too_many_members" if type(error) is _TooMany else "bad_reference"
    except BadValue as error:
        input, flaw, code = None, f"With its references filled in, {error}.", "bad_reference"
    kind, options = (
        "team" if member.for_each is not None else member.kind,
        options_of(member, run.definition_of(member)),
    )
    created = handoffs.create(run, team, path, input, task, assignment.reason, options)
    started = e.StepStarted(
        kind=kind,
        name=member.called or member.name,
        member=assignment.seat.index,
        input=input,
        given=_given(member, task, brief),
        deadline=deadline(kind, options, now),
        brief=brief,
    )
    if flaw is None:
        return [Event(data, path) for data in (created, e.HandoffAccepted(id=created.id), started)]
    failed = e.StepFailed(error=Failure(code=code, message=flaw, step=path))
    return [Event(data, path) for data in (created, e.HandoffRejected(id=created.id, reason=flaw), started, failed)]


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


def result_of(step: Step) -> Result:
    seconds = (step.ended_at - step.started_at).total_seconds() if step.ended_at else 0
    cached = step.mind.cached_tokens if step.mind else 0
    return Result(
        step.output, step.error, step.path, bool(step.skipped), step.attempt, seconds, cached,
        step.refused, step.wrote, step.in_doubt,
    )  # fmt: skip


def facts(run: Run, team: Step, *, own: bool) -> dict[str, Json]:
    """What references and conditions see from inside a team. The nearest scope wins.

    Without its `own` members, it is what the team could see as it began, and so the same whenever it is asked for.
    """
    found: dict[str, Json] = {"steps": {}}
    scope, below = team, None
    hidden: set[str] = set()
    while scope:
        if not scope.fan:
            found.setdefault("input", scope.input)
        if below and scope.fan:
            found = {"item": scope.input[int(below.key)], "index": int(below.key)} | found
        for child in reversed(scope.children.values()) if (below or own) and not scope.fan else ():
            if child.ended and child.id not in hidden and (below is None or child.wave < below.wave):
                found["steps"].setdefault(child.id, result_of(child).facts() | {"output": child.passed_on})
        hidden.update(seat.id for seat in scope.seats)
        scope, below = run.team_of(scope), scope  # type: ignore[assignment]
    return found | ({"output": run.steps[team.given[-1]].passed_on} if team.given else {})


def template(member: Member, brief: Brief | None) -> Json:
    """What takes the place of the task's input, if anything. A member that a strategy made up has none."""
    if member.for_each is not None or (brief and brief.written):
        return member.for_each
    return (member.args or {}) if member.called else member.review or member.input


def _given(member: Member, task: Task, brief: Brief | None) -> tuple[str, ...]:
    """A member with an input of its own sees no earlier outputs, unless its strategy has something to say of them."""
    if member.kind == "review":
        return task.earlier[-1:]
    return task.earlier if template(member, brief) is None or (brief or NO_BRIEF).note else ()


def _input(run: Run, team: Step, member: Member, task: Task, brief: Brief | None, item: dict[str, Json] | None) -> Json:
    if team.path.count("/") >= MAX_DEPTH_OF_STEPS:
        raise BadReference(f"Steps nest at most {MAX_DEPTH_OF_STEPS} deep.")
    if (written := template(member, brief)) is None:
        return task.input
    return clean(
        fill(written, facts(run, team, own=True) | (item or {}) if "${" in as_text(written) else {}), 2 * MAX_DEPTH
    )


def _require_items(items: Json, most: int) -> None:
    if not isinstance(items, list):
        raise BadReference(f"`for_each` needs a list, and got {shorten(as_text(items), 100)!r}.")
    if len(items) > most:
        raise _TooMany(f"`for_each` takes {most} items (ROUNDEL_MAX_FAN_OUT), and got {len(items)}. Split the list.")
