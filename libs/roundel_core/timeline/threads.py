"""What a run leaves to the next one of its thread. It is worked out from their logs, and stored in neither."""

from collections.abc import Sequence

from roundel_contracts.conversation import AssistantMessage, Message
from roundel_core.agent import prompts
from roundel_core.agent.conversation import Author, History, history_before, size_of
from roundel_core.kernel.run import RunState, Step
from roundel_values.binary import without_base64
from roundel_values.json_values import as_text

TEAM_MESSAGES = 40
TEAM_BYTES = 16_000
"""No one agent owns a team's thread, and so none summarises it. Its members see only so much of its end."""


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
    """What the run itself added, as it was first said, but for people's edits of its input and its answer."""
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
    """What was `said`, and where each message comes from."""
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
    """With the result that a person gave at a breakpoint in the place of the agent's own answer."""
    if not _has_an_edited_answer(run, root):
        return tuple(messages)
    answered = isinstance(last := messages[-1], AssistantMessage) and not last.tool_calls
    return *(messages[:-1] if answered else messages), AssistantMessage(text=as_text(root.output))


def _end_of(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """From a user's message on, and at least the last."""
    starts = [nth for nth, message in enumerate(messages) if message.role == "user"]
    recent = (nth for nth in starts if len(messages) - nth <= TEAM_MESSAGES)
    return messages[next((nth for nth in recent if sum(map(size_of, messages[nth:])) <= TEAM_BYTES), starts[-1]) :]
