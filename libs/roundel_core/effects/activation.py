"""An activation: a user's strategy or workflow is asked what it does next. It changes nothing, and can be repeated."""

from roundel_contracts.activations import WorkflowHistory
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_core.kernel import facts
from roundel_core.kernel.inputs import DecisionContext, WorkflowAnswer
from roundel_core.kernel.run import Next, OpenEffect, RunState, Step, on
from roundel_core.kernel.workflow_state import WorkflowState
from roundel_core.strategies.custom import Activation, FinishedStep
from roundel_core.strategies.team import StrategyDecision

ANSWERS = StrategyDecision | WorkflowAnswer


def work_for(run: RunState, step: Step, context: DecisionContext) -> tuple[str, int, Activation]:
    """Return the name and version of a team's strategy, and the input for one call of it."""
    team = step.team
    assert team
    finished = {
        key: _finished(turn.step)
        for key, turn in team.turns.items()
        if not (turn.redo or turn.step.directives.compensates)
    }
    redoing = any(turn.redo or turn.step.attempt.number > 1 for turn in team.turns.values())
    known, about = facts.inside(run, step, own=lambda key: False), facts.strategy_context(run, step, context)
    return team.strategy, about.version, Activation(about, known | {"steps": dict(known["steps"])}, finished, redoing)


def code_for(run: RunState, step: Step) -> tuple[Step, WorkflowState, int | None] | None:
    """Return the Python workflow that runs a step, and the step's number unless it is the workflow itself."""
    holder = run.steps[step.parent] if step.kind == "function" or step.directives.own_tool else step
    code = holder.team.code if holder.team else None
    return (holder, code, None if holder is step else code.numbers[step.key]) if code else None


def history_of(code: WorkflowState, asked: slice, ended: slice, *, whole: bool) -> WorkflowHistory:
    parts = {"asked": tuple(code.asked[asked]), "ended": tuple(code.ended[ended])}
    starts = {"asked_from": asked.start, "ended_from": ended.start, "start": code.start if whole else None}
    last_at = code.ended[ended.start - 1].at if ended.start else None
    return WorkflowHistory(**parts, **starts, last_at=last_at, seen=code.seen, patches=code.patches)


def answered(
    run: RunState, seq: int, effect: OpenEffect, answer: StrategyDecision | WorkflowAnswer, now: Instant
) -> Next:
    step, unheeded = effect.step, e.StrategyAnswered(request_seq=seq)
    if isinstance(answer, StrategyDecision):
        return [unheeded]
    decision = answer.decision
    if decision.mistake:
        return [unheeded] if run.progress.paused else [unheeded, Event(e.RunPaused(mistake=decision.mistake))]
    if step.kind == "function":
        error = decision.error and decision.error.model_copy(update={"step": step.path})
        return [unheeded, e.StepFailed(error=error) if error else e.StepSucceeded(output=decision.output)]
    if run.progress.paused:
        return [unheeded]
    assert step.team and step.team.code
    patches = tuple(each for each in decision.patches if each not in step.team.code.patches)
    heeded = e.StrategyAnswered(
        request_seq=seq, heeded=True, patches=patches, sagas=decision.sagas, waived=decision.waived
    )
    return [heeded, Event(answer.pins)] if answer.pins else [heeded]


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload:
    return e.StrategyAnswered(request_seq=seq)


def _finished(step: Step) -> FinishedStep:
    assert step.member
    own_input = facts.template_of(step.member.spec, step.directives) is not None
    earlier = None if own_input or step.member.spec.review else step.given
    edited = own_input or step.checks.input_edited
    return FinishedStep(step.member.index, step.input, facts.result_of(step), edited, earlier)


@on(e.StrategyRequested)
def _requested(run: RunState, event: Event, data: e.StrategyRequested) -> None:
    run.open_effect(event.seq, "activation", step := run.steps[event.step])
    if step.team and step.team.code:
        step.team.code.requested, step.team.decision = len(step.team.code.ended), None


@on(e.StrategyAnswered)
def _answered(run: RunState, event: Event, data: e.StrategyAnswered) -> None:
    run.close_effect(data.request_seq)
    if data.heeded and (team := run.steps[event.step].team) and (code := team.code):
        code.seen, code.patches, code.sagas = code.requested, (*code.patches, *data.patches), data.sagas
        code.waived = frozenset(code.keys[number] for number in data.waived)


@on(e.RunPinned)
def _pinned(run: RunState, event: Event, data: e.RunPinned) -> None:
    run.pins.append(data)
    run.pin(data)
