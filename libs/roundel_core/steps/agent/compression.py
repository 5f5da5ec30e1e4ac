"""Keeps a conversation inside its model's window: older messages become a summary, and huge results are cut."""

from collections.abc import Sequence
from typing import NamedTuple

from roundel_contracts.agent_options import Compression
from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import Message
from roundel_contracts.events import run as e
from roundel_core.agent import summaries
from roundel_core.agent.conversation import Conversation, clip, size_of
from roundel_core.agent.routing import TOO_LONG, Model
from roundel_core.agent.state import AgentState
from roundel_core.agent.summaries import Summary
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import Next, RunState, Step
from roundel_core.steps.agent import requests
from roundel_values.json_values import clean_text

MAX_OVERFLOWS = 3

_USUAL = Compression()
_SHORTEST_CLIP = 200
_LEAST_WINDOW = 1000


class Window(NamedTuple):
    tokens: int
    limit: int
    """The prompt size, in tokens, at which the conversation is compressed."""


def window_of(step: Step, agent: AgentState, model: Model) -> Window | None:
    """Return a model's window, with room left for the answer. None while it is unknown."""
    tokens, ceiling = model.card.context_window, agent.ceilings.get(model.card.name)
    if ceiling and not agent.overflows and ceiling < (tokens // 4 if tokens else _LEAST_WINDOW):
        ceiling = None  # That was a stray error, and the model has answered since.
    if tokens is None and ceiling is None:
        return None
    at, limits = (agent.definition.compression or _USUAL).at, []
    if tokens:
        room = min(requests.room_for_an_answer(step, model), tokens // 2)
        limits.append(Window(tokens, min(int(at * tokens), tokens - room)))
    if ceiling:
        limits.append(Window(ceiling, int(at * ceiling)))
    return min(limits, key=lambda window: window.limit)


def can_hold(agent: AgentState, model: Model) -> bool:
    """Whether a model's window has room for the part of the conversation that cannot be summarised."""
    conversation, window = agent.conversation, model.card.context_window
    if window is None or conversation.tokens < window:
        return True
    return conversation.fixed + sum(map(size_of, _unread(conversation))) < window * conversation.bytes_a_token


def too_long(agent: AgentState, window: Window) -> Failure | None:
    """Why the conversation cannot be made to fit, if it cannot."""
    conversation = agent.conversation
    unread = conversation.fixed + sum(map(size_of, _unread(conversation)))
    least = conversation.tokens if agent.compressed else int(unread / conversation.bytes_a_token)
    if least < window.tokens and agent.overflows <= MAX_OVERFLOWS:
        return None
    if agent.overflows and agent.overflow:
        return agent.overflow
    message = (
        f"The agent's instructions, tools and latest input come to about {least} tokens, and its model's window is "
        f"{window.tokens}. Give it less, or a larger model."
    )
    return Failure(code=TOO_LONG, message=message)


def by_model(
    run: RunState, step: Step, agent: AgentState, model: Model, first: Model, window: Window, now: Instant
) -> Next | None:
    """Ask for a summary, or use the one that came. None if no model is to write it."""
    options, conversation = agent.definition.compression or _USUAL, agent.conversation
    if agent.request and agent.summary and (summary := summaries.read(agent.summary)):
        return [_compressed(agent, window, agent.request.messages, "model", summary)]
    if options.method != "model" or agent.summary_tries >= options.tries:
        return None
    wanted = (1 - options.remove) * min(conversation.size - conversation.fixed, _room(conversation, window))
    cut = _cut(conversation, window, int(wanted / 2), len(conversation.messages))
    if not _worth_summarising(conversation, cut):
        return None
    return requests.back_off(run, agent, model, now) or requests.for_a_summary(
        run, step, agent, model, first, now, messages=cut, window=window.tokens
    )


def without_model(agent: AgentState, window: Window, context: DecisionContext) -> Next:
    options, conversation = agent.definition.compression or _USUAL, agent.conversation
    cut = _cut(conversation, window, _room(conversation, window) // 2, options.keep)
    if not _worth_summarising(conversation, cut):
        return [_compressed(agent, window, 0, "clipping", None)]
    older = tuple(conversation.messages[:cut])
    if options.method not in ("model", "extractive"):
        try:
            return [_compressed(agent, window, cut, options.method, context.compressors[options.method](older))]
        except Exception as error:
            context.on_error(f"compressor {options.method}", error)
    writes = [name for name, spec in agent.tools.items() if spec.effect != "read"]
    return [_compressed(agent, window, cut, "extractive", summaries.extractive(older, writes))]


def _room(conversation: Conversation, window: Window) -> int:
    """Return the bytes that the window has left for messages."""
    return max(0, int(window.limit * conversation.bytes_a_token) - conversation.fixed)


def _unread(conversation: Conversation) -> Sequence[Message]:
    """Return this run's trailing user messages, which the model must see uncut."""
    messages, start = conversation.messages, len(conversation.messages)
    while start > conversation.inherited and (message := messages[start - 1]).role == "user" and not message.replies:
        start -= 1
    return messages[start:]


def _cut(conversation: Conversation, window: Window, most_bytes: int, most_messages: int) -> int:
    """Return the index of the first message to keep. It is never a tool result, which must stay with its call."""
    messages, size = conversation.messages, 0
    cut = unread = len(messages) - len(_unread(conversation))
    for index in range(len(messages) - 1, -1, -1):
        size += size_of(messages[index])
        if index >= unread or messages[index].role == "tool":
            continue
        if size > most_bytes or len(messages) - index > most_messages:
            # The results that the model has yet to see stay if they can, however much must be cut from each.
            unseen = cut == unread and messages[unread - 1].role == "tool"
            least = sum(size_of(clip(message, _SHORTEST_CLIP)) for message in messages[index:]) if unseen else 0
            return index if unseen and least <= _room(conversation, window) // 2 else cut
        cut = index
    return cut


def _worth_summarising(conversation: Conversation, cut: int) -> bool:
    return cut > 1 or (cut == 1 and size_of(conversation.messages[0]) > conversation.size // 4)


def _compressed(
    agent: AgentState, window: Window, cut: int, method: str, summary: Summary | None
) -> e.ContextCompressed:
    conversation, room = agent.conversation, _room(agent.conversation, window)
    older, kept = conversation.messages[:cut], conversation.messages[cut:]
    task_goes = not any(message is conversation.task for message in kept)
    task = summary is not None and task_goes and size_of(conversation.task) <= room // 4
    todos = "".join(f"\n- [{todo.status}] {text}" for text, todo in agent.todos.items() if todo.status != "completed")
    options = agent.definition.compression or _USUAL
    if summary:
        segments = {**summary.segments, "open_items": todos.strip()} if todos else summary.segments
        summary = Summary(segments, summary.topics[: options.topics])
    share = (1 - options.remove) / 2
    draft = e.ContextCompressed(
        method=method,
        summary=clean_text(summary.text(int(room * min(share, 0.2)))) if summary else "",
        topics=tuple(map(clean_text, summary.topics)) if summary else (),
        kept=len(kept),
        inherited=conversation.inherited - cut + bool(summary) if cut < conversation.inherited else 0,
        clip_bytes=_clip_bytes(kept, room // 2),
        task=task,
        replies=sum(message.replies if message.role == "user" else message.role == "assistant" for message in older),
        messages_before=len(conversation.messages),
        messages_after=len(kept) + bool(summary),
        tokens_before=conversation.tokens,
        tokens_after=0,
        ratio=0,
    )
    size = conversation.fixed + sum(map(size_of, conversation.after(draft)))
    tokens = int(size / conversation.bytes_a_token) + 1
    return draft.model_copy(update={"tokens_after": tokens, "ratio": round(1 - tokens / conversation.tokens, 3)})


def _clip_bytes(kept: Sequence[Message], room: int) -> int | None:
    """Return about the largest size for each result at which all messages fit the room."""
    if sum(map(size_of, kept)) <= room:
        return None
    most = max(room, _SHORTEST_CLIP)
    while most > _SHORTEST_CLIP and sum(size_of(clip(message, most)) for message in kept) > room:
        most = max(most * 3 // 4, _SHORTEST_CLIP)
    return most
