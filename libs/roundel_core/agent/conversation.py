"""An agent's messages. Prompts are rebuilt from the log with these, so their wording must never change."""

from collections.abc import Sequence

from roundel_contracts.base import Json
from roundel_contracts.conversation import Prompt, ToolMessage, UserMessage
from roundel_contracts.events import run as e
from roundel_contracts.values import as_text
from roundel_core.run.state import Step


def opening(input: Json, earlier: Sequence[Step]) -> UserMessage:
    parts = [] if input is None else [as_text(input)]
    for step in earlier:
        if step.error:
            parts.append(f"The step {step.key!r} failed: {step.error.message}")
        else:
            parts.append(f"Output of the step {step.key!r}:\n{as_text(step.output)}")
    return UserMessage(text="\n\n".join(parts) or "Begin.")


def reply(call_id: str, outcome: e.ToolCompleted | e.ToolFailed) -> ToolMessage:
    note = f"{outcome.note}\n\n" if outcome.note else ""
    if isinstance(outcome, e.ToolFailed):
        return ToolMessage(call_id=call_id, text=f"{note}Error: {outcome.error.message}", is_error=True)
    return ToolMessage(call_id=call_id, text=note + (outcome.excerpt or as_text(outcome.result)))


def prompt(step: Step, messages: int | None = None) -> Prompt:
    """What the model is given: the whole conversation, or its first `messages`."""
    assert step.agent
    return Prompt(
        model=step.agent.model,
        system=step.agent.prompt,
        messages=tuple(step.messages[:messages]),
        tools=step.tools,
    )
