"""A conversation in a provider's wire format, kept from one call to the next, so that only new turns are encoded."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from operator import is_
from secrets import token_hex

from pydantic import ConfigDict, Field
from pydantic_core import to_json

from roundel_contracts.base import Json
from roundel_contracts.conversation import Message, Prompt, ToolCall
from roundel_models.wire.turns import ModelTurn, UserTurn, WireToolCall, model_turn, user_turn, wire_keys
from roundel_values.digits import encode

Write = Callable[[UserTurn | ModelTurn, "Transcript"], Iterable[Json]]
"""A function that gives the items for one turn in a request's list of messages."""

_PLACEHOLDER = token_hex(16)
_BLOCK_BYTES = 256 * 1024
"""The size at which the encoding so far becomes a block, which is sent as it is and never copied again."""


class Transcript:
    """The turns up to a model's latest are *settled*: no later message changes how they are sent.

    What is kept is used only for a prompt that begins with the very same message objects, which are immutable, under
    the same model, system prompt and tools. For any other it starts again, so it never changes what is sent.
    """

    def __init__(self) -> None:
        self._basis: object = None
        self._start_again("", {}, (), None)

    def _start_again(self, model: str, keys: dict[str, dict[str, str]], first: Sequence[Json], sealed: Json) -> None:
        self.model = model
        self.opening = ""
        """The text of the user's first turn."""
        self.call_ids: set[str] = set()
        """The ids of all tool calls so far, as the log has them."""
        self.latest: list[Json] = []
        """The items of the user's turn that follows the settled ones."""
        self._keys, self._wire_ids = keys, set[str]()
        self._messages: Sequence[Message] = ()
        self._unanswered: list[tuple[ToolCall, WireToolCall]] = []
        self._items = list(first)
        self._blocks: list[bytes] = []
        self._encoded, self._items_encoded = bytearray(), 0
        self._hash, self._items_hashed = hashlib.sha256(to_json(sealed)), 0

    def items(self, prompt: Prompt, write: Write, *, first: Sequence[Json] = (), sealed: Json = None) -> list[Json]:
        """The request's list of messages: `first`, and then the user and the model in turns, ending with the user.

        `sealed` is what seals cover besides that list. Callers share the items, and must not change them.
        """
        messages, settings = prompt.messages, prompt.settings
        basis = write, settings.provider, settings.model, prompt.tools, first, sealed and to_json(sealed)
        if basis != self._basis or not _begins_with(messages, self._messages):
            self._start_again(settings.model or "", wire_keys(prompt), first, sealed)
        self._basis, settled = None, len(self._messages)  # If `write` raises, the next call starts again.
        for place, message in enumerate(messages[settled:], settled):
            if message.role == "assistant" and (message.tool_calls or message.text.strip()):
                self._items += write(self._user_turn(messages, settled, place), self)
                turn = model_turn(message, prompt, self._wire_ids, self._keys)
                self._items += write(turn, self)
                self.call_ids.update(call.id for call in message.tool_calls)
                self._unanswered, settled = list(zip(message.tool_calls, turn.calls, strict=True)), place + 1
        self.latest = list(write(self._user_turn(messages, settled, len(messages)), self))
        self._basis, self._messages = basis, messages[:settled]
        return self._items + self.latest

    def seal(self, *following: Json) -> str:
        """A hash of `sealed`, of the settled items, and of what follows them."""
        for item in self._items[self._items_hashed :]:
            self._hash.update(to_json(item))
        self._items_hashed, whole = len(self._items), self._hash.copy()
        for each in following:
            whole.update(to_json(each))
        return whole.hexdigest()[:32]

    def encode(self, body: dict[str, Json]) -> list[bytes]:
        """A request's JSON, in parts. Where a list in it begins with the settled items, only new ones are encoded."""
        lists = (key for key, value in body.items() if isinstance(value, list) and _begins_with(value, self._items))
        if not self._items or (key := next(lists, None)) is None:
            return [encode(body, lead=b"")]
        if new := self._items[self._items_encoded :]:
            self._encoded += b"," * bool(self._items_encoded) + encode(new, lead=b"")[1:-1]
            self._items_encoded = len(self._items)
        if len(self._encoded) >= _BLOCK_BYTES:
            self._blocks.append(bytes(self._encoded))
            self._encoded.clear()
        around = encode(body | {key: [_PLACEHOLDER, *body[key][len(self._items) :]]}, lead=b"")
        before, _, after = around.partition(to_json(_PLACEHOLDER))
        if not self._blocks:
            return [b"".join((before, self._encoded, after))]
        return [before, *self._blocks, b"".join((self._encoded, after))]

    def _user_turn(self, messages: Sequence[Message], start: int, stop: int) -> UserTurn:
        turn = user_turn(messages[start:stop], self._unanswered)
        self.opening = self.opening if start else turn.text
        return turn


class TranscribedPrompt(Prompt):
    """A prompt that brings its conversation's transcript. A provider that knows nothing of it sees only a `Prompt`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    transcript: Transcript = Field(exclude=True, repr=False)


def with_transcript(prompt: Prompt, transcript: Transcript | None = None) -> TranscribedPrompt:
    """The prompt with the transcript that it has, or else with this one, or else with a new one."""
    if isinstance(prompt, TranscribedPrompt):
        return prompt
    return TranscribedPrompt.model_construct(**vars(prompt), transcript=transcript or Transcript())


def _begins_with(whole: Sequence[object], start: Sequence[object]) -> bool:
    """Compare by identity, since equal values can be encoded differently, as 1 and 1.0 are."""
    return len(whole) >= len(start) and all(map(is_, whole, start))
