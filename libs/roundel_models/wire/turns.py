"""Converts a conversation to the one shape that every provider takes: alternating turns of the user and the model.

A longer conversation gives the same turns and then more, which caches and signatures depend on.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.conversation import AssistantMessage, Message, Part, Prompt, ToolCall
from roundel_models.wire.parts import readable_parts
from roundel_models.wire.tool_schemas import rename_keys, wire_schema
from roundel_values.json_values import digest

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")

_NOTHING_SAID = "Continue."
_NO_OUTPUT = "(no output)"
_NO_RESULT = "This call has no result."


class WireToolCall(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Json]


class WireToolResult(NamedTuple):
    call_id: str
    text: str
    is_error: bool
    parts: tuple[Part, ...] = ()
    """The result's parts, which replace `text` if it has attachments."""


class ModelTurn(NamedTuple):
    text: str
    calls: list[WireToolCall]
    opaque: Json
    """The provider's own data for the turn, or None unless this same model made it."""


@dataclass
class UserTurn:
    results: list[WireToolResult] = field(default_factory=list)
    """The result of each call of the previous turn, in their order."""
    parts: tuple[Part, ...] = ()
    """The turn's content up to its last image or PDF. `text` follows it."""
    text: str = ""
    images: tuple[str, ...] = ()

    def add(self, text: str, images: tuple[str, ...] = ()) -> None:
        if text.strip():
            self.text = f"{self.text}\n\n{text}" if self.text else text
        self.images += images

    def add_parts(self, parts: list[Part]) -> None:
        for part in parts:
            if isinstance(part, str):
                self.add(part)
            else:
                self.parts, self.text = (*self.parts, *filter(None, [self.text]), part), ""


def user_turn(messages: Sequence[Message], asked: Sequence[tuple[ToolCall, WireToolCall]]) -> UserTurn:
    """Merge the messages between two model turns into one turn, which is never empty.

    `asked` has the first one's calls.
    """
    user = UserTurn([WireToolResult(call.id, _NO_RESULT, True) for _, call in asked])
    waiting: dict[str, list[int]] = {}
    for place, (logged, _) in enumerate(asked):
        waiting.setdefault(logged.id, []).append(place)
    for message in messages:
        if message.role == "user":
            user.add("" if message.attachments else message.text, message.images)
            if message.attachments:
                user.add_parts(readable_parts(message))
        elif message.role == "tool":
            if places := waiting.get(message.call_id):
                place, text = places.pop(0), message.text if message.text.strip() else _NO_OUTPUT
                parts = tuple(readable_parts(message)) if message.attachments else ()
                user.results[place] = WireToolResult(user.results[place].call_id, text, message.is_error, parts)
            else:
                user.add(f"The result of an earlier tool call: {'' if message.attachments else message.text}")
                user.add_parts(readable_parts(message) if message.attachments else [])
    if not (user.results or user.parts or user.text or user.images):
        user.text = _NOTHING_SAID
    return user


def wire_keys(prompt: Prompt) -> dict[str, dict[str, str]]:
    """Map each tool's argument names that providers forbid to their aliases."""
    return {tool.name: wire_schema(tool.parameters).wire_keys for tool in prompt.tools}


def model_turn(message: AssistantMessage, prompt: Prompt, ids: set[str], keys: dict[str, dict[str, str]]) -> ModelTurn:
    """Convert a model's message. `ids` holds the ids of earlier calls, and gains this turn's."""
    calls = []
    for call in message.tool_calls:
        id = call.id if _ID.fullmatch(call.id) and call.id not in ids else f"call_{digest([call.id, len(ids)])[:24]}"
        ids.add(id)
        # Arguments that are no object make some servers fail every later request.
        arguments = rename_keys(call.arguments, keys.get(call.name, {})) if isinstance(call.arguments, dict) else {}
        calls.append(WireToolCall(id, wire_name(call.name), arguments))
    opaque, settings = message.opaque, prompt.settings
    own = opaque and (opaque.provider, opaque.model) == (settings.provider, settings.model)
    return ModelTurn(message.text, calls, opaque.data if opaque and own else None)


def wire_name(name: str) -> str:
    """A tool's name as providers allow it. Different names stay different."""
    return name if _NAME.fullmatch(name) else f"{_FORBIDDEN.sub('_', name)[:55]}_{digest(name)[:8]}"


def apply_layout(turn: ModelTurn, layout: list[Json]) -> list[tuple[Json, str | WireToolCall | None]] | None:
    """Each entry of a layout with the text or the call that it stands for. None if the turn no longer fits it.

    A layout keeps the order of an answer's parts without a second copy of them: `{"chars": 5}` stands for the next
    five characters of the text, `{"call": true}` for the next call, and `keep` holds the provider's own fields.
    """
    chars, calls = (sum(entry.get(key, 0) for entry in layout) for key in ("chars", "call"))
    if (chars, calls) != (len(turn.text), len(turn.calls)):
        return None
    parts: list[tuple[Json, str | WireToolCall | None]] = []
    start, remaining = 0, iter(turn.calls)
    for entry in layout:
        if "chars" in entry:
            parts.append((entry.get("keep", {}), turn.text[start : start + entry["chars"]]))
            start += entry["chars"]
        else:
            parts.append((entry.get("keep", {}), next(remaining) if "call" in entry else None))
    return parts


def default_layout(turn: ModelTurn) -> list[tuple[Json, str | WireToolCall | None]]:
    """Pair a turn's text and calls as `apply_layout` does, without any of the provider's own fields."""
    return [*([({}, turn.text)] if turn.text.strip() else []), *(({}, call) for call in turn.calls)]
