"""Checks a step's output against its gates, before anything else sees it."""

from roundel_contracts.base import Failure, Json
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.gates import Gate
from roundel_core.agent.answers import confidence_of, json_in
from roundel_core.expressions.references import MISSING, look_up, split
from roundel_core.kernel.run import Next, RunState, Step, on
from roundel_core.strategies.tasks import Result


def intercept(step: Step, next: Next) -> Next:
    """Record each gate's reading before a step succeeds, and fail the step if it missed a required gate."""
    match next:
        case [e.StepSucceeded(output=output)] if not (step.directives.may_delegate and Result(output).hands_on):
            readings = [_read(gate, step.input, output) for gate in step.checks.gates]
            if step.attempt.gated != step.attempt.number:
                return [*readings]
            if missed := [_describe(each) for each in readings if each.required and not each.passed]:
                error = Failure(
                    code="gate_failed", message=f"{step.path} missed a gate: {'; '.join(missed)}.", step=step.path
                )
                return [e.StepFailed(error=error, output=output)]
    return next


def _read(gate: Gate, input: Json, output: Json) -> e.GateEvaluated:
    found = confidence_of(output) if gate.metric == "confidence" else look_up(json_in(output), split(gate.metric))
    found = look_up(json_in(output), ["metrics", *split(gate.metric)]) if found is MISSING else found
    found = look_up({"input": input}, split(gate.metric)) if gate.metric.startswith("input.") else found
    value = found if isinstance(found, int | float) and not isinstance(found, bool) and abs(found) < 1e300 else None
    passed = value is not None and (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
    about = gate.model_dump(include={"metric", "min", "max", "required"})
    return e.GateEvaluated(**about, name=gate.name or gate.metric, value=value, passed=passed)


def _describe(reading: e.GateEvaluated) -> str:
    if reading.value is None:
        return f"{reading.name} needs the number {reading.metric}, which its output lacks"
    low = reading.min is not None and reading.value < reading.min
    return f"{reading.name} is {reading.value:g}, {f'below {reading.min:g}' if low else f'above {reading.max:g}'}"


@on(e.GateEvaluated)
def _evaluated(run: RunState, event: Event, data: e.GateEvaluated) -> None:
    attempt = run.steps[event.step].attempt
    attempt.gated = attempt.number
