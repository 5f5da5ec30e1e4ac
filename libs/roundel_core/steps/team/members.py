"""Starting a member: what it is given, and the handoff that says so."""

from contextlib import suppress

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.conversation import compensation_of
from roundel_contracts.definitions import Agent, Member, Team
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_core.expressions.references import BadReference, fill, references_in
from roundel_core.expressions.schemas import schema_errors
from roundel_core.kernel import facts
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import RunState, Step
from roundel_core.limits import MAX_STEP_DEPTH
from roundel_core.steps import attempts, creation, handoffs
from roundel_core.strategies.tasks import NO_DIRECTIVES, Assignment, Task
from roundel_values.json_values import MAX_DEPTH, BadValue, as_text, clean, shorten, within_depth

_ONLY_READS = "The earlier work may have made changes, so you have only tools that read. Say what is left to do."


class _CannotStart(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def start(run: RunState, team: Step, assignment: Assignment, now: Instant, context: DecisionContext) -> list[Event]:
    path, member = f"{team.path}/{assignment.key}", assignment.member.spec
    task = _as_directed(run, team, assignment)
    if earlier_attempt := team.children.get(assignment.key):
        again = attempts.next_attempt(earlier_attempt, now)
        if not earlier_attempt.checks.input_edited and not earlier_attempt.children and not earlier_attempt.agent:
            with suppress(_CannotStart):  # It may refer to a result that has been made again.
                again = again.model_copy(update={"input": _input(run, team, assignment, task, context)})
        return [Event(again, path)]
    try:
        input, flaw = _input(run, team, assignment, task, context), None
        if member.for_each is None and (misfit := _misfit(run.definition_of(member), input)):
            flaw = Failure(code="invalid_input", message=misfit, step=path)
    except _CannotStart as error:
        input, flaw = None, Failure(code=error.code, message=str(error), step=path)
    kind = "team" if member.for_each is not None else member.kind
    options = creation.options_of(member, run.definition_of(member))
    started = e.StepStarted(
        kind=kind,
        name=compensation_of(member.name) if task.directives.compensates else member.called or member.name,
        member=assignment.member.index,
        input=input,
        given=_given(member, task),
        deadline=attempts.deadline(kind, options, now),
        brief=None if task.directives == NO_DIRECTIVES else task.directives,
    )
    if task.directives.asked and not member.definition:  # Python code hands work only to agents and teams.
        return [Event(started, path), *([Event(e.StepFailed(error=flaw), path)] if flaw else [])]
    created = handoffs.create(run, team, path, input, task, assignment.reason, options)
    if flaw is None:
        return [Event(data, path) for data in (created, e.HandoffAccepted(id=created.id), started)]
    rejected = e.HandoffRejected(id=created.id, reason=flaw.message)
    return [Event(data, path) for data in (created, rejected, started, e.StepFailed(error=flaw))]


def _as_directed(run: RunState, team: Step, assignment: Assignment) -> Task:
    """Add the directives that a member's step must record, such as that it only reads or that a strategy created it."""
    member, task = assignment.member, assignment.task
    if task.takes_over is not None and member.spec.kind not in ("review", "skill", "sleep", "wait"):
        meant = member.spec.repeat_writes and not member.spec.strategy  # Beside a `strategy`, it is about its members.
        meant = meant or any(each.options.repeat_writes for each in run.and_ancestors(team))
        if not meant and any(map(run.ledger.has_written, task.takes_over or [team.path])):
            task = (
                task.directed(reads_only=True) if task.takes_over else task.directed(reads_only=True).told(_ONLY_READS)
            )
    if team.directives.reads_only:
        task = task.directed(reads_only=True)
    if team.is_for_each:
        return task
    is_handed = not (task.earlier or task.directives.asked) and task.directives.shown is None
    if member.spec.review and is_handed and task.input != team.input:
        task = task.directed(shown=task.input)
    return task.directed(written=member.spec) if member.index is None and not task.directives.written else task


def _misfit(definition: Agent | Team | None, input: Json) -> str | None:
    if definition and definition.input_schema and (flaws := schema_errors(input, definition.input_schema)):
        return f"The input does not fit {definition.name}'s `input_schema`. {' '.join(map(str, flaws))}"
    return None


def _given(member: Member, task: Task) -> tuple[str, ...]:
    """Return the earlier outputs that a member sees. One with its own input sees none, unless it gets a note."""
    if member.kind == "review":
        return task.earlier[-1:]
    return task.earlier if facts.template_of(member, task.directives) is None or task.directives.note else ()


def _input(run: RunState, team: Step, assignment: Assignment, task: Task, context: DecisionContext) -> Json:
    member = assignment.member.spec
    if team.path.count("/") >= MAX_STEP_DEPTH:
        raise _CannotStart("bad_reference", f"Steps nest at most {MAX_STEP_DEPTH} deep.")
    if (template := facts.template_of(member, task.directives)) is None:
        return task.input
    references = [text.strip() for _, text in references_in(template)]
    known = facts.inside(run, team) if references else {}
    if team.is_for_each:
        known |= {"item": task.input, "index": int(assignment.key)}
    elif task.input is not team.input and task.input != team.input:
        known["input"] = task.input
        _require_use_of_the_task(assignment, references)
    try:
        input = within_depth(fill(clean(template, 2 * MAX_DEPTH), known), 2 * MAX_DEPTH)
    except BadReference as error:
        raise _CannotStart("bad_reference", str(error)) from None
    except BadValue as error:
        raise _CannotStart("bad_reference", f"With its references filled in, {error}.") from None
    if member.for_each is not None:
        _require_items(input, context.max_fan_out)
    return input


def _require_use_of_the_task(assignment: Assignment, references: list[str]) -> None:
    """Refuse a tool member that would ignore its task. In a `for_each` only the list can use it, and not `args`."""
    member = assignment.member
    inner = [text.strip() for _, text in references_in(member.spec.args)] if member.spec.for_each is not None else []
    uses, misses = (any(text.startswith("input") for text in texts) for texts in (references, inner))
    if member.spec.called and (misses or not uses):
        where = "`args`" if member.spec.for_each is None else "`for_each`, and not in `args`"
        message = f"Its strategy gave {member.id} a task of its own, which it would ignore. Use ${{input}} in {where}."
        raise _CannotStart("task_ignored", message)


def _require_items(items: Json, most: int) -> None:
    if not isinstance(items, list):
        raise _CannotStart("bad_reference", f"`for_each` needs a list, and got {shorten(as_text(items), 100)!r}.")
    if len(items) > most:
        message = f"`for_each` takes {most} items (ROUNDEL_MAX_FAN_OUT), and got {len(items)}. Split the list."
        raise _CannotStart("too_many_members", message)
