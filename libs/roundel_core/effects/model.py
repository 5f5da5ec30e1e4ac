"""A call of a model. It is made once: if it is lost, that is recorded, and the agent asks anew."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import Prompt, UserMessage
from roundel_contracts.events import run as e
from roundel_core.agent import summaries, wording
from roundel_core.kernel.run import Next, OpenEffect, Run, Step

ANSWERS = e.ModelOutcome


def prompt(step: Step, after: int = 0) -> Prompt:
    """All that the step's latest request gives its model, or all `after` so many messages of its conversation.

    Nothing is added to a conversation while a request is open.
    """
    agent = step.agent
    assert agent and agent.request and agent.settings
    request, messages = agent.request, agent.conversation.messages
    if request.rewrites and step.lookup:
        return Prompt(
            model=request.model,
            settings=agent.settings,
            system=wording.rewriter(request.rewrites),
            messages=(UserMessage(text=step.lookup.query or "Anything."),),
            tools=(),
            purpose="rewrite",
        )
    if request.summary_bytes:
        return Prompt(
            model=request.model,
            settings=agent.settings,
            system=wording.summariser(agent.definition),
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


def answered(run: Run, seq: int, effect: OpenEffect, outcome: e.ModelOutcome, now: Instant) -> Next:
    return [outcome]


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> None:
    """Whoever makes the call stops it, and its outcome still comes, with the text and the cost so far."""
