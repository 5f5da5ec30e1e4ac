"""Derives the conversation that a run leaves to the next of its thread. It is computed from logs, and never stored."""

from collections.abc import Sequence

from roundel_contracts.conversation import AssistantMessage, Message
from roundel_core.agent import prompts
from roundel_core.agent.conversation import Author, History, history_before, size_of
from roundel_core.kernel.run import RunState, Step
from roundel_values.binary import without_base64
from roundel_values.json_values import as_text

TEAM_MESSAGES = 40
TEAM_BYTES = 16_000
"""How much of a thread's end a team's members see. No single agent owns that thread, so none summarises it."""


def history_after(run: RunState) -> History:
    """An agent that answered leaves its whole conversation; a team, what it was asked and what it answered.

    A run that gave no answer leaves only a note of that, and of what it did. Its request must not be taken up
    unasked, and whatever made it fail must not fail every later run.
    """
    root = run.steps.get(run.start.target)
    if root is None:
        return run.history
    if root.agent and root.status == "succeeded" and not run.start.retry_of:
        return History(_as_edited(run, root, root.agent.conversation.messages), root.agent.conversation.preamble)
    if root.status == "succeeded":
        added, failed = tuple(map(_for_a_model, said(run))), tuple[str, ...]()
    else:
        added = prompts.unfinished(said(run), run.progress.status, run.end.writes if run.end else ())
        failed = tuple(dict.fromkeys(filter(None, (*run.history.failed_runs, run.start.retry_of, run.id))))
    before = history_before(run.start, run.history)
    messages = (*before.messages, *added)
    if root.agent:
        return History(messages, before.preamble, failed)
    return History(_end_of(messages), failed_runs=failed)


def said(run: RunState) -> tuple[Message, ...]:
    """Return the messages that the run itself added, uncompressed, with reviewers' edits of its input and answer."""
    root = run.steps.get(run.start.target)
    if root is None:
        return ()
    if root.agent:
        return _as_edited(run, root, root.agent.conversation.said)
    answer = [AssistantMessage(text=as_text(root.output))] if root.status == "succeeded" else []
    input = root.input
    for review in run.reviews.values():
        if review.decision == "modify" and review.context.get("output", review.context.get("input")) == input:
            input = review.value if input is not None else input
    return prompts.opening(input, (), attach=prompts.attaches(run.start)), *answer


def with_authors(run: RunState) -> list[tuple[Message, Author]]:
    """Return the run's own messages, each with its source."""
    if not (messages := said(run)):
        return []
    root = run.root
    authors = dict(root.agent.conversation.authors) if root.agent else {}
    if run.start.input is None or messages[0] != prompts.opening(
        run.start.input, (), attach=prompts.attaches(run.start)
    ):
        is_edited = root.checks.input_edited or (not root.agent and run.reviews.edited)
        authors[0] = Author("edit" if is_edited else "template")
    if _has_an_edited_answer(run, root):
        authors[len(messages) - 1] = Author("edit")
    return [(message, authors.get(nth, Author())) for nth, message in enumerate(messages)]


def _for_a_model(message: Message) -> Message:
    """Remove base64 from an answer, since a team's output may be a tool's result."""
    if not isinstance(message, AssistantMessage) or (text := without_base64(message.text)) == message.text:
        return message
    return message.model_copy(update={"text": text})


def _has_an_edited_answer(run: RunState, root: Step) -> bool:
    return root.status == "succeeded" and root.review is not None and run.reviews[root.review].decision == "modify"


def _as_edited(run: RunState, root: Step, messages: Sequence[Message]) -> tuple[Message, ...]:
    """Replace the agent's answer with the result that a reviewer gave at a breakpoint, if one did."""
    if not _has_an_edited_answer(run, root):
        return tuple(messages)
    answered = isinstance(last := messages[-1], AssistantMessage) and not last.tool_calls
    return *(messages[:-1] if answered else messages), AssistantMessage(text=as_text(root.output))


def _end_of(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Return the end of a team's thread that fits the limits. It starts at a user message, at least the last one."""
    starts = [nth for nth, message in enumerate(messages) if message.role == "user"]
    recent = (nth for nth in starts if len(messages) - nth <= TEAM_MESSAGES)
    return messages[next((nth for nth in recent if sum(map(size_of, messages[nth:])) <= TEAM_BYTES), starts[-1]) :]
