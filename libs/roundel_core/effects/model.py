"""A model call. It is sent once: if it is lost, that is recorded and the agent makes a new request."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import Message, Prompt, ToolSpec, UserMessage
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.models import ModelSettings
from roundel_core.agent import prompts, summaries
from roundel_core.agent.routing import LOST
from roundel_core.kernel.inputs import WorkflowAnswer
from roundel_core.kernel.run import Next, OpenEffect, RunState, Step

ANSWERS = e.ModelOutcome | WorkflowAnswer


def prompt(step: Step, after: int = 0) -> Prompt:
    """Build the prompt of the step's latest request, skipping the first `after` messages.

    The conversation does not grow while a request is open, so this is exactly what was sent.
    """
    agent = step.agent
    assert agent and agent.request and agent.settings
    request, messages = agent.request, agent.conversation.messages
    if request.rewrites and step.lookup:
        return Prompt(
            model=request.model,
            settings=agent.settings,
            system=prompts.rewriter(request.rewrites),
            messages=(UserMessage(text=step.lookup.query or "Anything."),),
            tools=(),
            purpose="rewrite",
        )
    if request.summary_bytes:
        return Prompt(
            model=request.model,
            settings=agent.settings,
            system=prompts.summariser(agent.definition),
            messages=(UserMessage(text=summaries.transcript(messages[: request.messages], request.summary_bytes)),),
            tools=(),
            output_schema=summaries.SCHEMA,
            purpose="summary",
        )
    system, tools = agent.conversation.preamble
    return Prompt(
        model=request.model,
        settings=agent.settings,
        system=system,
        messages=tuple(messages[after:] if after else messages),
        tools=tools,
        output_schema=agent.definition.output_schema,
    )


def sees_history(step: Step) -> bool:
    """Whether an agent's prompt may hold its thread's earlier turns. A summary of them is in its own log."""
    agent = step.agent
    assert agent and agent.request
    return not (agent.depth or agent.request.rewrites or (agent.compressions and not agent.conversation.inherited))


def durable_prompt(run: RunState, step: Step) -> Prompt:
    """Build the prompt of a `durable` agent's model step, in Roundel's provider-neutral form."""
    own, calls = step.directives.own_model, [step.model_call]
    while calls[-1] and calls[-1].before:
        calls.append(run.steps[calls[-1].before].model_call)
    system, tools, messages = "", tuple[ToolSpec, ...](), list[Message]()
    for call in filter(None, reversed(calls)):
        change = call.change
        messages[change.kept :] = change.messages
        system = system if change.system is None else change.system
        tools = tools if change.tools is None else change.tools
        if call is not step.model_call and isinstance(call.outcome, e.ModelCompleted):
            messages.append(call.outcome.message.model_copy(update={"opaque": None}))
    assert own and step.model_call
    request = step.model_call.request
    settings = (request and request.settings) or ModelSettings(provider=own.provider, model=own.name)
    return Prompt(model=own.name, settings=settings, system=system, messages=tuple(messages), tools=tools)


def answered(
    run: RunState, seq: int, effect: OpenEffect, outcome: e.ModelOutcome | WorkflowAnswer, now: Instant
) -> Next:
    """Record a model's outcome. If a workflow's code did not reach its request, pause the run and ask again later."""
    if isinstance(outcome, e.ModelOutcome):
        return [outcome]
    mistake, call = outcome.decision.mistake, effect.step.model_call
    assert mistake and call and call.request
    error = mistake.cause.model_copy(update={"code": LOST})
    return [e.ModelFailed(request_seq=seq, model=call.request.model, error=error), Event(e.RunPaused(mistake=mistake))]


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> None:
    """Do nothing: the sender stops the call, and its outcome still arrives with the text and cost so far."""
