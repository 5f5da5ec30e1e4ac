"""What a run leaves to the next one of its thread. It is worked out from their logs, and stored in neither."""

from roundel_contracts.conversation import AssistantMessage, Message
from roundel_contracts.values import as_text
from roundel_core.agent import wording
from roundel_core.agent.conversation import History, size_of
from roundel_core.kernel.run import Run

TEAM_MESSAGES = 40
TEAM_BYTES = 16_000
"""No one agent owns a team's thread, and so none summarises it. Its members see only so much of its end."""


def history_after(run: Run) -> History:
    """An agent that answered leaves its whole conversation; a team, what it was asked and what it answered.

    A run that gave no answer leaves only a note of that, and of what it did. Its request must not be taken up
    unasked, and whatever made it fail must not fail every later run.
    """
    root = run.steps.get(run.start.target)
    if root is None:
        return run.history
    if root.agent and root.status == "succeeded":
        return History(tuple(root.agent.conversation.messages), root.agent.conversation.preamble)
    if root.status == "succeeded":
        added, failed = said(run), tuple[str, ...]()
    else:
        added = wording.unfinished(said(run), run.progress.status, run.end.writes if run.end else ())
        failed = (*run.history.failed_runs, run.id)
    messages = (*run.history.messages, *added)
    if root.agent:
        return History(messages, run.history.preamble, failed)
    return History(_end_of(messages), failed_runs=failed)


def said(run: Run) -> tuple[Message, ...]:
    """What the run itself added, as it was first said."""
    root = run.steps.get(run.start.target)
    if root is None:
        return ()
    if root.agent:
        return tuple(root.agent.conversation.said)
    answer = [AssistantMessage(text=as_text(root.output))] if root.status == "succeeded" else []
    return wording.opening(root.input, ()), *answer


def _end_of(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """From a user's message on, and at least the last."""
    starts = [nth for nth, message in enumerate(messages) if message.role == "user"]
    recent = (nth for nth in starts if len(messages) - nth <= TEAM_MESSAGES)
    return messages[next((nth for nth in recent if sum(map(size_of, messages[nth:])) <= TEAM_BYTES), starts[-1]) :]
