"""Gives a tool the redacted values that it takes, and takes listed values out of what a worker answers."""

from collections.abc import Sequence
from functools import partial

from roundel_contracts.activations import FrameworkAnswer, WorkflowDecision, WorkflowFault
from roundel_contracts.base import Failure
from roundel_contracts.problems import Refused
from roundel_contracts.requests.workflows import ActivateWorkflow, AskFrameworkModel
from roundel_contracts.tool_calls import Answer, Errored, Returned
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable
from roundel_tools.invocation import ToolInvocation
from roundel_tools.results import excerpt_for
from roundel_values.json_values import as_text, shorten
from roundel_values.redaction import placeholders_in


async def load_values(runtime: Runtime, invocation: ToolInvocation, parameters: Sequence[str]) -> None:
    if wanted := placeholders_in(invocation.call.arguments, parameters):
        invocation.revealed = await retry_while_unavailable(
            partial(runtime.redactor.values, invocation.call.workspace, wanted)
        )
        if missing := wanted - invocation.revealed.keys():
            invocation.bad_reference = f"This workspace has no {min(missing)}. Give it exactly as it was shown."


async def redact_answer(runtime: Runtime, invocation: ToolInvocation, answer: Answer) -> Answer:
    """What was cut from a longer text is cut anew, since half of a value would not be found."""
    if not (runtime.configuration.redact or invocation.revealed):
        return answer
    call = invocation.call
    try:
        hidden = await retry_while_unavailable(
            partial(runtime.redactor.redact, call.workspace, call.run, answer, invocation.revealed)
        )
    except Refused as refused:
        invocation.stages.pop()
        return invocation.fail("format", "bad_result", f"The call ran, but its result cannot be kept. {refused}")
    if isinstance(hidden, Returned) and hidden.excerpt:
        return hidden.model_copy(update={"excerpt": excerpt_for(hidden.result, as_text(hidden.result))})
    if isinstance(hidden, Errored):
        said = {"error": shorten(hidden.error.message, 200)}
        return hidden.model_copy(
            update={"stages": tuple({**it, **said} if "error" in it else it for it in hidden.stages)}
        )
    return hidden


async def redact_own_answer(
    runtime: Runtime, request: AskFrameworkModel, decision: WorkflowDecision
) -> WorkflowDecision:
    """What a `durable` agent's model said, before the agent or the log gets it."""
    if not runtime.configuration.redact:
        return decision
    answer = decision.output and FrameworkAnswer.model_validate(decision.output)
    said = decision.model_copy(update={"output": answer})
    try:
        hidden = await retry_while_unavailable(partial(runtime.redactor.redact, request.workspace, request.run, said))
    except Refused as refused:
        return WorkflowDecision(done=True, error=Failure(code=refused.code, message=str(refused)))
    return hidden.model_copy(update={"output": hidden.output and hidden.output.model_dump()})


async def redact_decision(
    runtime: Runtime, request: ActivateWorkflow, decision: WorkflowDecision, code: str
) -> WorkflowDecision:
    """All that a workflow's code asks for and returns, and the result of a `ctx.step`."""
    try:
        return await retry_while_unavailable(partial(runtime.redactor.redact, request.workspace, request.run, decision))
    except Refused as refused:
        return WorkflowDecision(
            mistake=WorkflowFault(cause=Failure(code="workflow_bug", message=str(refused)), code=code)
        )
