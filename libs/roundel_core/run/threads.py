"""What a run leaves to the next one of its thread. It is worked out from their logs, and stored in neither."""

from collections.abc import Sequence

from roundel_contracts.conversation import AssistantMessage, Message
from roundel_contracts.values import as_text
from roundel_core.agent import wording
from roundel_core.agent.conversation import History
from roundel_core.run.state import Run


def history_after(run: Run) -> History:
    """An agent leaves its whole conversation; a team adds only what it was asked and what it answered.

    An input that no model would take is left out, or it would fail every later run too.
    """
    root = run.steps.get(run.start.target)
    if root and root.mind:
        conversation = root.mind.conversation
        untouched = not root.mind.compressions and all(message.role == "user" for message in conversation.said)
        if untouched and root.error and not root.error.retryable:
            return run.history
        return History(_answered(conversation.messages), conversation.preamble)
    return History((*run.history.messages, *said(run)), run.history.preamble)


def said(run: Run) -> tuple[Message, ...]:
    """What the run itself added, as it was first said."""
    root = run.steps.get(run.start.target)
    if root is None:
        return ()
    if root.mind:
        return tuple(root.mind.conversation.said)
    answer = [AssistantMessage(text=as_text(root.output))] if root.status == "succeeded" else []
    return wording.opening(root.input, ()), *answer


def _answered(messages: Sequence[Message]) -> tuple[Message, ...]:
    """A run that could not be read to its end may leave calls without results."""
    dangling = isinstance(last := messages[-1], AssistantMessage) and last.tool_calls
    return tuple(messages[:-1] if dangling else messages)
