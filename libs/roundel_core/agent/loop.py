"""Call the model, run the tools that it calls, and repeat until it answers without any."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import AssistantMessage
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_core.run import calls, endings
from roundel_core.run.state import Run, Step


def proceed(run: Run, step: Step, now: Instant) -> list[Payload]:
    assert step.agent
    if step.calls:
        return calls.proceed(run, step)
    if step.interrupt:
        return _stop(step, step.interrupt, now)
    if step.model_request:
        return []
    if step.model_error:
        return endings.fail(step, step.model_error, now)
    if isinstance(answer := step.messages[-1], AssistantMessage):
        return [e.StepSucceeded(output=answer.text)]
    if step.iterations >= step.agent.max_iterations:
        message = (
            f"The agent {step.name!r} was still calling tools after {step.iterations} model calls. "
            "Raise its max_iterations, or give it a narrower task."
        )
        return endings.fail(step, Failure(code="max_iterations", message=message, retryable=True), now)
    return [e.ModelRequested(model=step.agent.model, messages=len(step.messages))]


def _stop(step: Step, cause: Failure, now: Instant) -> list[Payload]:
    assert step.agent
    if step.model_request:
        return [e.ModelFailed(request_seq=step.model_request, model=step.agent.model, error=cause)]
    return endings.stop(step, cause, now)
