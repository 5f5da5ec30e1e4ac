"""Runs the core's decision on an input: on the event loop if it is quick, as most are, and otherwise in a thread."""

from collections import deque
from collections.abc import Callable
from datetime import timedelta
from time import monotonic
from typing import NamedTuple

from roundel_contracts.activations import WorkflowDecision
from roundel_contracts.base import Instant, Json
from roundel_contracts.events import Event
from roundel_contracts.events.run import ModelCompleted
from roundel_core.kernel import inputs
from roundel_core.kernel.inputs import DecisionContext, Input
from roundel_core.kernel.run import RunState, Step
from roundel_core.run import advance_steps
from roundel_orchestrator.runs.cache import CachedRun
from roundel_service.thread_pool import SLICE_SECONDS, run_in_thread
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import HUGE_BYTES, LARGE_BYTES

_STALE = timedelta(seconds=1)


async def decide(
    cached: CachedRun, run: RunState, input: inputs.Input, time: Instant, context: DecisionContext
) -> list[Event]:
    """Apply an input to a run and return the new events, as `advance` does. The caller holds the run's lock."""
    events: list[Event] = []
    steps, until = advance_steps(run, input, time, context, events), monotonic() + SLICE_SECONDS
    if not (run.largest > HUGE_BYTES or _is_large(input)):
        for step in steps:
            if monotonic() > until or _may_be_slow(cached, run, step, input):
                break
        else:
            return events
    await run_in_thread(cached.workspace, lambda: deque(steps, 0))
    return events


def _is_large(input: inputs.Input) -> bool:
    value: Json = None
    match input:
        case inputs.Answered(answer=inputs.WorkflowAnswer(decision)):
            value = [command.input for command in decision.commands]
        case inputs.Answered(answer=answer):
            fields = getattr(answer, "__dict__", {})
            value = fields.get("result") or fields.get("data") or fields.get("value")
        case inputs.Start(start):
            value = start.input
        case inputs.Steer(message=message):
            value = message.content
        case inputs.Fork():
            return True
    return value is not None and is_larger_than(value, LARGE_BYTES)


def _may_be_slow(cached: CachedRun, run: RunState, step: Step, input: inputs.Input) -> bool:
    """Whether the step may apply a schema or a pattern next, or hand a large value to many members."""
    if step.agent:
        answers = isinstance(input, inputs.Answered) and isinstance(input.answer, ModelCompleted) and not step.calls
        return answers and step.agent.definition.output_schema is not None
    if step.team is None or run.largest > LARGE_BYTES:
        return step.team is not None
    if step.team.code:  # A workflow applies a schema only to the input of a definition that it runs.
        decision = step.team.decision
        if not (isinstance(decision, WorkflowDecision) and any(each.kind == "run" for each in decision.commands)):
            return False
    if cached.has_checks[0] is not run.start:
        written = b"".join(each.to_bytes() for each in run.start.definitions.values())
        cached.has_checks = run.start, b'"input_schema":{' in written or b'"$regex"' in written
    return cached.has_checks[1]


class FollowUpInput(NamedTuple):
    """A second input that shares the first one's commit. Each keeps its own time, so the log reads as two commits."""

    first_at: Instant
    """The time that the first input must have for the second to fit."""
    input_for: Callable[[RunState], Input | None]
    """Given the run after the first input, returns the second input if that still applies."""

    def time_of_first(self, last_event: Instant, now: Instant) -> Instant:
        """Return `first_at`, or `now` if that is stale or would put the run's events out of order."""
        return self.first_at if max(last_event, now - _STALE) < self.first_at < now else now
