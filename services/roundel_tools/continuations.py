"""Gives a workflow's code a step's output before the log has it, so that its next decision can share that commit."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeAlias

from roundel_contracts.activations import ContinuationResult, StepEnding, WorkflowDecision
from roundel_contracts.base import Json
from roundel_contracts.requests.workflows import ActivateWorkflow, AskFrameworkModel
from roundel_contracts.tool_calls import CallTool
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES

StepRequest: TypeAlias = CallTool | ActivateWorkflow | AskFrameworkModel
RunAhead: TypeAlias = Callable[[ActivateWorkflow], Awaitable[WorkflowDecision | None]]


async def continue_after(
    step: StepRequest, output: Json, seconds: float, run_ahead: RunAhead
) -> ContinuationResult | None:
    """For a step that took so many seconds here. None if it came with no `Continuation`, or its output is large."""
    if (continuation := step.continuation) is None or is_larger_than(output, LARGE_BYTES):
        return None
    ending = StepEnding(number=continuation.number, at=continuation.sent_at + timedelta(seconds=seconds), output=output)
    history = continuation.history.model_copy(update={"ended": (ending,)})
    where = {"pool": continuation.pool, "key": continuation.key, "workspace": step.workspace, "run": step.run}
    return ContinuationResult(
        key=continuation.key,
        ended_at=ending.at,
        ending=ending.digest,
        endings=history.ended_from + 1,
        decision=await run_ahead(ActivateWorkflow(**where, request_seq=0, history=history)),
    )
