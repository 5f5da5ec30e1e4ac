"""Compensation: before a team that asks for it ends badly, its writes are undone, one at a time and the last first.

Each is undone by a step of that team, which calls the tool `NAME.compensate`. So it has a claim, a place in the write
gate's ledger, and a breakpoint if it fails. Nothing interrupts such a step, and no budget holds it.
"""

from collections.abc import Iterator

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import compensation_of
from roundel_contracts.definitions import Member
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.compensations import CompensationCompleted, CompensationFailed, CompensationStarted
from roundel_contracts.handoffs import StepDirectives
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.ledger import Write
from roundel_core.kernel.run import STEP_ENDINGS, Next, RunState, Step, on
from roundel_core.steps.team import members
from roundel_core.strategies.tasks import Assignment, MemberRef, Task


def intercept(run: RunState, step: Step, next: Next, now: Instant, context: DecisionContext) -> Next:
    """Replace a team's ending with its next compensation, or record the outcome of a compensation step."""
    if not (next and isinstance(end := next[0], STEP_ENDINGS)):
        return next
    if effect := step.directives.compensates:
        return [_outcome(run.ledger.compensating[effect], end), end]
    if step.team is None:
        return next
    if step.team.open:
        return []
    for write in _to_undo(run, step, succeeded=isinstance(end, e.StepSucceeded)):
        return _start(run, step, write, now, context)
    if isinstance(end, e.StepFailed) and run.ledger.was_undone_in(step.path):  # Trying again would start from nothing.
        return [end.model_copy(update={"error": end.error.model_copy(update={"retryable": False})})]
    return next


def _to_undo(run: RunState, step: Step, *, succeeded: bool) -> Iterator[Write]:
    """Yield the writes to compensate. In a Python workflow these belong to the step's saga, or to the open sagas."""
    assert step.team
    holder, sagas = step, step.team.code.sagas if step.team.code else ()
    if (saga := step.directives.undoes_saga) is not None:
        holder, sagas = run.steps[step.parent], (saga,)
    whole = step.options.compensate and not succeeded
    for write in run.ledger.made_in(holder.path) if whole or sagas else ():
        call = write.call
        is_pinned = not run.steps[write.step].directives.own_tool
        if is_pinned and call.outcome == "completed" and call.effect not in run.ledger.compensating:
            asked = holder.children[write.step.removeprefix(f"{holder.path}/").partition("/")[0]].directives.asked
            if compensation_of(call.tool) in run.start.tools and (whole or (asked and {*asked.sagas} & {*sagas})):
                yield write


def _start(run: RunState, step: Step, write: Write, now: Instant, context: DecisionContext) -> Next:
    assert step.team
    call = write.call
    key = f"compensate-{len(step.team.turns) + 1}-{call.tool}"
    member = MemberRef(None, key, Member(tool=call.tool))
    input = {"call": call.effect, "arguments": call.arguments[-1], "result": call.result}
    is_shared = call.run != run.id or call.effect in run.relatives.shared
    task = Task(input, directives=StepDirectives(compensates=call.effect, ungated=True, asks_first=is_shared))
    events = members.start(run, step, Assignment(member, task, key, f"it undoes {write.step}"), now, context)
    return [Event(CompensationStarted(**_about(write)), f"{step.path}/{key}"), *events]


def _outcome(write: Write, end: Payload) -> Payload:
    if isinstance(end, e.StepSucceeded):
        return CompensationCompleted(**_about(write))
    error = end.error if isinstance(end, e.StepFailed) else Failure(code="rejected", message=getattr(end, "reason", ""))
    return CompensationFailed(**_about(write), error=error)


def _about(write: Write) -> dict[str, str]:
    return {"effect": write.call.effect, "tool": write.call.tool, "of_step": write.step}


@on(CompensationStarted)
def _started(run: RunState, event: Event, data: CompensationStarted) -> None:
    """Note that a write is being compensated. A reader that skips call events has no ledger, and so no write."""
    if write := run.ledger.writes.get(data.effect):
        run.ledger.compensating[data.effect] = write


@on(CompensationCompleted, CompensationFailed)
def _ended(run: RunState, event: Event, data: CompensationCompleted | CompensationFailed) -> None:
    if isinstance(data, CompensationCompleted):
        run.ledger.undone[data.effect] = data.of_step
        run.ledger.remove(data.effect)
