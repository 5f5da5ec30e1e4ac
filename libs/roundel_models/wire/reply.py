"""Builds a model's reply from a stream of events. Each wire format has a subclass."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import uuid4

from roundel_contracts.base import Json
from roundel_contracts.conversation import AssistantMessage, Opaque, ToolCall, Usage
from roundel_models.errors import ErrorClass
from roundel_models.provider import Reply
from roundel_models.wire.errors import WireError
from roundel_models.wire.tool_schemas import rename_keys, wire_schema
from roundel_models.wire.transcript import TranscribedPrompt
from roundel_models.wire.turns import wire_name
from roundel_values.json_values import BadValue, as_text, clean, clean_text, parse, shorten

MAX_REPLY_CHARS = 8 * 1024 * 1024
MAX_PARTS = 1000
"""The most tool calls, blocks or items in one reply."""

_MAX_ENCODINGS = 3


@dataclass
class PartialToolCall:
    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)

    def arguments(self) -> Json:
        """Parse the arguments as an object, even if they were encoded again as a string.

        Otherwise return their text.
        """
        text = "".join(self.fragments)
        value: Json = text.strip() or "{}"
        with suppress(BadValue):
            for _ in range(_MAX_ENCODINGS):
                value = parse(value) if isinstance(value, str) else value
        return value if isinstance(value, dict) else clean_text(text)

    def is_whole(self) -> bool:
        return "".join(self.fragments).rstrip().endswith(("}", '"')) and isinstance(self.arguments(), dict)


class ReplyBuilder(ABC):
    def __init__(self, prompt: TranscribedPrompt) -> None:
        self.prompt = prompt
        self.usage: Usage | None = None
        """The provider's final token count. An earlier count would understate the bill."""
        self.stop: str | None = None
        """The provider's finish reason. Until there is one, the reply is incomplete."""
        self.ended = False
        """True once no more events will come."""
        self._pieces: list[str] = []
        self._half_character = ""
        self._size = 0

    @abstractmethod
    def take(self, event: Json) -> str:
        """Consume an event, and return the text that it adds. Raises `WireError`."""

    @abstractmethod
    def reply(self) -> Reply:
        """Return the whole reply, once there is a `stop`. Raises `WireError`."""

    def _add_text(self, piece: str) -> str:
        piece, self._half_character = self._half_character + self._count(piece), ""
        if "\ud800" <= piece[-1:] <= "\udbff":  # Its other half may open the next piece.
            piece, self._half_character = piece[:-1], piece[-1]
        if piece := clean_text(piece):
            self._pieces.append(piece)
        return piece

    def _text(self) -> str:
        return "".join(self._pieces) + clean_text(self._half_character)

    def _count(self, value: Json, parts: int = 0) -> str:
        """Count a value towards the limit on a reply's size, and return it as text."""
        text = value if isinstance(value, str) else as_text(clean(value))
        self._size += len(text)
        if self._size > MAX_REPLY_CHARS or parts > MAX_PARTS:
            raise WireError(ErrorClass.OUTPUT_LIMIT, "The answer does not end.", advice="Set max_output_tokens.")
        return text

    def _stopped(self, kind: ErrorClass, why: str = "") -> WireError:
        verb = "refused" if kind is ErrorClass.REFUSAL else "stopped early"
        after = f" after {shorten(text, 200)!r}" if (text := self._text()) else ""
        return WireError(kind, f"The model {verb} ({why or self.stop}){after}.")

    def _message(self, calls: list[PartialToolCall]) -> AssistantMessage:
        """Build the message.

        Some servers give a normal finish reason even at the limit, or after a call they cannot parse.
        """
        if not calls and self.stop in ("tool_calls", "tool_use", "function_call"):
            raise self._stopped(ErrorClass.UNFINISHED, "to call a tool, but the server sent no call")
        if calls and not calls[-1].is_whole():
            limit = self.prompt.settings.max_output_tokens
            if limit and self.usage and self.usage.output_tokens >= limit:
                raise self._stopped(ErrorClass.OUTPUT_LIMIT, "at its limit, inside a call")
        return AssistantMessage(text=self._text(), tool_calls=self._named(calls) if calls else ())

    def _named(self, calls: list[PartialToolCall]) -> tuple[ToolCall, ...]:
        """Give calls Roundel's names for tools and arguments, and ids that are unique in the conversation."""
        tools = {wire_name(tool.name): tool for tool in self.prompt.tools}
        earlier, taken, made = self.prompt.transcript.call_ids, {""}, []
        for call in calls:
            id = clean_text(call.id)
            id = f"call_{uuid4().hex[:24]}" if id in earlier or id in taken else id
            taken.add(id)
            name, arguments = clean_text(call.name), call.arguments()
            if tool := tools.get(call.name):
                name, arguments = tool.name, rename_keys(arguments, wire_schema(tool.parameters).own_keys)
            made.append(ToolCall(id=id, name=name, arguments=arguments))
        return tuple(made)

    def _with_opaque(self, message: AssistantMessage, data: Json, *, bound: bool = False) -> Reply:
        settings = self.prompt.settings
        opaque = Opaque(provider=settings.provider, model=settings.model, data=clean(data), bound=bound)
        return Reply(message.model_copy(update={"opaque": opaque}) if data else message, self.usage)


def token_count(counts: Json, key: str) -> int:
    """Read a token count, which servers may omit or send as null."""
    return max(int((counts or {}).get(key) or 0), 0)
