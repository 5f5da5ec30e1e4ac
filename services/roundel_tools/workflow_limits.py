"""How much a workflow's code may ask for. More is a mistake, so the run pauses before any of it is recorded."""

from roundel_contracts.activations import WorkflowDecision, WorkflowFault
from roundel_contracts.base import Failure
from roundel_service.settings import Settings
from roundel_values.digits import encode


def within_limits(decision: WorkflowDecision, workflow: str, settings: Settings) -> WorkflowDecision:
    excess = _excess(decision, workflow, settings)
    return (
        WorkflowDecision(mistake=WorkflowFault(cause=Failure(code="workflow_bug", message=excess)))
        if excess
        else decision
    )


def _excess(decision: WorkflowDecision, workflow: str, settings: Settings) -> str | None:
    if len(commands := decision.commands) > (most := settings.max_fan_out):
        limit = f"the limit is {most} (ROUNDEL_MAX_FAN_OUT). Begin fewer at a time, with an asyncio.Semaphore."
        return f"{commands[most].asked.where} begins {len(commands)} steps at once, and {limit}"
    values = [(f"{it.asked.where} gives `{it.asked.what}`", [it.input, it.value]) for it in commands]
    for who, value in (*values, (f"{workflow} returns", [decision.output, decision.error])):
        if (size := len(encode(value))) > settings.max_body_bytes:
            limit = f"the limit is {settings.max_body_bytes} (ROUNDEL_MAX_BODY_BYTES)"
            return f"{who} {size} bytes, and {limit}. Pass an id or a file, and fetch the rest in a tool."
    return None
