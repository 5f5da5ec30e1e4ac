"""An agent's conversation, its size, and the history that it starts with. It only grows until it is compressed."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from roundel_contracts.conversation import (
    AssistantMessage,
    Message,
    MessageSource,
    ThreadHistory,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Turn,
    UserMessage,
)
from roundel_contracts.events import run as e
from roundel_contracts.events.run import RunStarted
from roundel_contracts.models import ModelCard
from roundel_core.agent import prompts
from roundel_core.agent.parts import PAGE_BYTES, unseen_pages, weight_of
from roundel_values.binary import without_base64
from roundel_values.json_values import as_text

BYTES_A_TOKEN = 4
"""The assumed size of a token, until a provider has reported a count."""

_MIN_COUNTED_BYTES = 4000
"""The token count of a shorter prompt is mostly provider overhead, and says little about bytes per token."""
_FRAME_BYTES = 16


class Preamble(NamedTuple):
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()


class History(NamedTuple):
    """The conversation that a thread's earlier runs have left."""

    messages: tuple[Message, ...] = ()
    preamble: Preamble = Preamble()
    failed_runs: tuple[str, ...] = ()
    """The thread's runs that have failed or were cancelled since one last succeeded."""
    turns: tuple[Turn, ...] = ()
    """The client's whole history, if the run's start has only a part of it."""
    missing: str | None = None
    """The id of an earlier run whose turns are missing, because it was erased or never imported."""

    @classmethod
    def of(cls, kept: ThreadHistory | None) -> "History":
        return cls(kept.messages, Preamble(kept.system, kept.tools), turns=kept.turns) if kept else cls()

    def kept(self) -> ThreadHistory | None:
        kept = ThreadHistory(messages=self.messages, turns=self.turns, **self.preamble._asdict())
        return kept if self.messages or self.turns else None


class TokenCount(NamedTuple):
    """A provider's token count for the first `bytes` of a conversation."""

    model: str = ""
    bytes: int = 0
    tokens: int = 0


class Author(NamedTuple):
    """Where a message comes from, and who sent it if that was a person."""

    source: MessageSource | None = None
    sent_by: str | None = None


@dataclass(slots=True)
class Conversation:
    preamble: Preamble
    task: UserMessage
    messages: list[Message] = field(default_factory=list)
    said: list[Message] = field(default_factory=list)
    """This run's own messages, as they were before any compression."""
    authors: dict[int, Author] = field(default_factory=dict)
    """The authors of injected messages, by index in `said`."""
    inherited: int = 0
    """How many leading messages come from earlier runs of the thread, or summarise those."""
    fixed: int = 0
    size: int = 0
    """The conversation's size in bytes, of which the preamble takes `fixed`."""
    reasoning: int = 0
    """The bytes of opaque fields. A provider may bill them when they come back, until it has counted them."""
    has_images: bool = False
    """True if a message has an image or a PDF, which only a model with vision takes."""
    has_attachments: bool = False
    counted: TokenCount = field(default_factory=TokenCount)
    bytes_a_token: float = BYTES_A_TOKEN

    @classmethod
    def begin(cls, preamble: Preamble, history: History, task: UserMessage) -> "Conversation":
        conversation = cls(history.preamble, task, list(history.messages), inherited=len(history.messages))
        conversation.set_preamble(preamble)
        conversation.add(task)
        return conversation

    def set_preamble(self, preamble: Preamble) -> None:
        same, self.preamble = preamble == self.preamble, preamble
        self.fixed = weight(preamble.system) + sum(len(tool.to_bytes()) for tool in preamble.tools)
        self._replace([message if same else _unbound(message) for message in self.messages])
        self.counted = self.counted if same else TokenCount()

    @property
    def tokens(self) -> int:
        """The estimated number of tokens in a request for this conversation."""
        estimate = self.counted.tokens + (self.size - self.counted.bytes) / self.bytes_a_token
        estimate += 0 if self.counted.model else self.reasoning / BYTES_A_TOKEN
        return int(max(estimate, self.size / BYTES_A_TOKEN)) + 1

    def most_tokens(self, model: ModelCard) -> int:
        """Return an upper bound on tokens: one for each uncounted byte. A PDF of unknown length may fill the window."""
        known = self.counted if self.counted.model == model.name else TokenCount()
        most = known.tokens + self.size - known.bytes + (0 if known.model else self.reasoning)
        if not self.has_attachments:
            return most
        unread = takewhile(lambda it: not (known.model and it.role == "assistant"), reversed(self.messages))
        pages = sum(unseen_pages(each) for it in unread if it.role != "assistant" for each in it.attachments)
        longest = most + PAGE_BYTES * pages
        return max(most, min(longest, model.context_window or longest))

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.said.append(message)
        self.size += size_of(message)
        if message.role == "assistant":
            self.reasoning += _reasoning_in(message)
        elif message.attachments or (message.role == "user" and message.images):
            self._note_attachments(message)

    def inject(self, message: UserMessage, source: MessageSource, sent_by: str | None = None) -> None:
        """Add a user message that is not part of the input, such as a reminder or a steering message."""
        self.authors[len(self.said)] = Author(source, sent_by)
        self.add(message)

    def count(self, model: str, tokens: int) -> None:
        self.counted = TokenCount(model, self.size, tokens)
        self.bytes_a_token = min(
            BYTES_A_TOKEN, max(BYTES_A_TOKEN / 2 if self.size < _MIN_COUNTED_BYTES else 1, self.size / tokens)
        )

    def compress(self, compressed: e.ContextCompressed) -> None:
        self._replace(self.after(compressed))
        self.inherited, self.counted = compressed.inherited, TokenCount()

    def after(self, compressed: e.ContextCompressed) -> list[Message]:
        kept = [_unbound(message) for message in self.messages[max(0, len(self.messages) - compressed.kept) :]]
        if most := compressed.clip_bytes:
            kept = [clip(message, most) for message in kept]
        return [prompts.summary(compressed, self.task), *kept] if compressed.summary else kept

    def _replace(self, messages: list[Message]) -> None:
        self.messages, self.size = messages, self.fixed + sum(map(size_of, messages))
        self.reasoning = sum(map(_reasoning_in, messages))
        self.has_images = self.has_attachments = False
        for message in messages:
            if message.role != "assistant":
                self._note_attachments(message)

    def _note_attachments(self, message: UserMessage | ToolMessage) -> None:
        self.has_images |= message.role == "user" and bool(message.images)
        for attachment in message.attachments:
            self.has_attachments = True
            self.has_images |= attachment.form in ("image", "pdf")


def weight(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def size_of(message: Message) -> int:
    size = _FRAME_BYTES + weight(message.text)
    if message.role == "assistant":
        return size + sum([len(call.to_bytes()) for call in message.tool_calls])
    size += sum(map(weight_of, message.attachments)) if message.attachments else 0
    return size + (len(message.call_id) if message.role == "tool" else PAGE_BYTES * len(message.images))


def _reasoning_in(message: Message) -> int:
    return len(message.opaque.to_bytes()) if message.role == "assistant" and message.opaque else 0


def clip(message: Message, most: int) -> Message:
    """Shorten a model's or a tool's message to about `most` bytes. A user's message is never cut."""
    if isinstance(message, UserMessage):
        return message
    text = prompts.clipped(message.text, most)
    if isinstance(message, ToolMessage):
        if sum(map(weight_of, message.attachments)) > most:
            return message.model_copy(update={"text": text + prompts.left_out(message), "attachments": ()})
        return message.model_copy(update={"text": text})
    calls = tuple(_clip_call(call, most) for call in message.tool_calls)
    unchanged = (text, calls) == (message.text, message.tool_calls)
    return message if unchanged else AssistantMessage(text=text, tool_calls=calls)


def _clip_call(call: ToolCall, most: int) -> ToolCall:
    arguments = as_text(call.arguments)
    if weight(arguments) <= most:
        return call
    return call.model_copy(update={"arguments": {"cut": prompts.clipped(arguments, most // 2)}})


def _unbound(message: Message) -> Message:
    """Drop a message's reasoning if its signature covers the earlier messages, which have changed."""
    bound = isinstance(message, AssistantMessage) and message.opaque and message.opaque.bound
    return message.model_copy(update={"opaque": None}) if bound else message


_NO_RESULT = "The result of this call is not known. It may have taken effect."


def history_before(start: RunStarted, of_thread: History, tools: Container[str] = ()) -> History:
    """Return the history that a run starts with. A client's replaces the thread's messages, but not its failed runs."""
    if start.history is None:
        return of_thread
    messages = list(_messages(of_thread.turns or start.history, tools))
    if messages and messages[0].role != "user":  # As after a greeting, which some providers refuse.
        messages.insert(0, prompts.opening(None, ()))
    return History(tuple(messages), failed_runs=of_thread.failed_runs)


def _messages(turns: Sequence[Turn], tools: Container[str]) -> Iterator[Message]:
    """Convert a client's turns. Providers need each result right after its call, unique ids, and only offered tools."""
    results = _results(turns)
    for nth, turn in enumerate(turns):
        if turn["role"] == "user" and turn["content"] != "":
            yield prompts.opening(turn["content"], ())
        if turn["role"] != "assistant":
            continue
        texts, calls, replies = [without_base64(as_text(turn["content"] or ""))], [], []
        for place, call in enumerate(turn.get("tool_calls", ())):
            id, result = f"past_{nth}_{place}", results.get((nth, call["id"]), _NO_RESULT)
            if call["name"] in tools and isinstance(call["arguments"], dict):
                calls.append(ToolCall(id=id, name=call["name"], arguments=call["arguments"]))
                replies.append(ToolMessage(call_id=id, text=result))
            else:
                texts.append(f"[Called {call['name']} with {as_text(call['arguments'])}. Result: {result}]")
        if (text := "\n\n".join(filter(str.strip, texts))) or calls:
            yield AssistantMessage(text=text, tool_calls=tuple(calls))
            yield from replies


def _results(turns: Sequence[Turn]) -> dict[tuple[int, str], str]:
    """Index tool results by the turn that made the call, and the call's id."""
    results: dict[tuple[int, str], str] = {}
    made_in: dict[str, int] = {}
    for nth, turn in enumerate(turns):
        made_in |= {call["id"]: nth for call in turn.get("tool_calls", ())}
        if "call_id" in turn and turn["call_id"] in made_in:
            results[made_in[turn["call_id"]], turn["call_id"]] = without_base64(as_text(turn["content"]))
    return results
