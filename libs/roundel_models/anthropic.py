"""Anthropic's Messages API.

Newer models refuse a thinking block once anything before it has changed. So each is kept with a seal, a hash of the
request that it answered and of its own message, and is sent back only while the seal still fits.
"""

from dataclasses import dataclass, field

from roundel_contracts.base import Json
from roundel_contracts.conversation import Prompt, Usage
from roundel_contracts.models import ModelConfig
from roundel_models.errors import ErrorClass
from roundel_models.provider import OnText, Reply
from roundel_models.wire.access import ANTHROPIC, access_to
from roundel_models.wire.clients import anthropic_client
from roundel_models.wire.endpoint import ModelEndpoint, with_options
from roundel_models.wire.output_schemas import answer_schema, optional_keys, unions
from roundel_models.wire.parts import for_anthropic
from roundel_models.wire.reply import PartialToolCall, ReplyBuilder, token_count
from roundel_models.wire.tool_schemas import wire_schema
from roundel_models.wire.transcript import TranscribedPrompt, Transcript, with_transcript
from roundel_models.wire.turns import (
    ModelTurn,
    UserTurn,
    WireToolCall,
    apply_layout,
    default_layout,
    model_turn,
    wire_keys,
    wire_name,
)
from roundel_values.json_values import clean, clean_text

_MAX_TOKENS = 4096
"""The output limit for a prompt that sets none, which the API does not allow. Every model can write this many."""
_MAX_OPTIONAL_KEYS, _MAX_UNIONS = 24, 16

_GOOD_STOPS = ("end_turn", "tool_use", "stop_sequence")
_BAD_STOPS = {
    "max_tokens": ErrorClass.OUTPUT_LIMIT,
    "model_context_window_exceeded": ErrorClass.TOO_LONG,
    "refusal": ErrorClass.REFUSAL,
    "schema_enforcement_failed": ErrorClass.UNFINISHED,
    "pause_turn": ErrorClass.REQUEST,  # Only tools that the provider runs, given in `options`, lead to it.
}
_DELTAS = {"thinking_delta": "thinking", "signature_delta": "signature", "input_json_delta": "partial_json"}


class Anthropic:
    takes_attachments = True

    def __init__(self, config: ModelConfig) -> None:
        self._server = ModelEndpoint(
            access_to(config, ANTHROPIC), "/v1/messages", config.silence_seconds, anthropic_client
        )

    @classmethod
    def request(cls, prompt: Prompt) -> Json:
        return cls._adapted(_request(with_transcript(prompt)))

    async def complete(self, prompt: Prompt, on_text: OnText) -> Reply:
        prompt = with_transcript(prompt)
        return await self._server.ask(self.request(prompt), _StreamedReply(prompt), on_text)

    @staticmethod
    def _adapted(body: Json) -> Json:
        """Adapt a request's body to this server. The clouds' adapters override it."""
        return body


def _request(prompt: TranscribedPrompt) -> Json:
    settings = prompt.settings
    tools = [
        {"name": wire_name(t.name), "description": t.description, "input_schema": wire_schema(t.parameters).schema}
        for t in prompt.tools
    ]
    # A history with calls needs tools to be defined, even if none may be called.
    replies = () if tools else (message for message in prompt.messages if message.role == "assistant")
    called = {wire_name(call.name): None for reply in replies for call in reply.tool_calls}
    tools = tools or [{"name": name, "input_schema": wire_schema({}).schema} for name in called]
    sealed = [prompt.system, tools, settings.options.get("tools"), settings.options.get("system")]
    # One mark follows the conversation's end. One on the system prompt serves the agent's other runs.
    mark = settings.options.get("cache_control", {"type": "ephemeral"}) if settings.caching else None
    system = {"type": "text", "text": prompt.system} | ({"cache_control": mark} if mark else {})
    schema = answer_schema(prompt)
    fits = schema and optional_keys(schema) <= _MAX_OPTIONAL_KEYS and unions(schema) <= _MAX_UNIONS
    body = {
        "model": settings.model,
        "max_tokens": settings.max_output_tokens or _MAX_TOKENS,
        "system": [system] if prompt.system.strip() else None,
        "messages": prompt.transcript.items(prompt, _write, sealed=sealed),
        "tools": tools or None,
        "tool_choice": {"type": "none"} if called else None,
        "output_config": {"format": {"type": "json_schema", "schema": schema}} if fits else None,
        "cache_control": mark,
    }
    return with_options(body, settings.options)


def _write(turn: UserTurn | ModelTurn, transcript: Transcript) -> list[Json]:
    if isinstance(turn, UserTurn):
        return [{"role": "user", "content": _user_items(turn)}]
    content = _blocks((turn.opaque and apply_layout(turn, turn.opaque["layout"])) or [])
    if not content or transcript.seal(content) != turn.opaque["seal"]:
        content = _blocks(default_layout(turn))
    return [{"role": "assistant", "content": content}]


def _user_items(turn: UserTurn) -> list[Json]:
    results = [
        {
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": [*map(for_anthropic, result.parts)] or result.text,
            "is_error": result.is_error,
        }
        for result in turn.results
    ]
    parts = [*turn.parts, turn.text] if turn.text else turn.parts
    return [*results, *map(_image, turn.images), *map(for_anthropic, parts)]


def _image(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    header, _, data = url.removeprefix("data:").partition(",")
    kind = header.partition(";")[0].lower().replace("image/jpg", "image/jpeg")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}


def _blocks(parts: list[tuple[Json, str | WireToolCall | None]]) -> list[Json]:
    blocks = []
    for kept, part in parts:
        if isinstance(part, WireToolCall):
            blocks.append({"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments})
        elif part is None:
            blocks.append(kept)
        elif part.strip():
            blocks.append({"type": "text", "text": part})
    return blocks


@dataclass
class _Block:
    start: dict[str, Json]
    added: dict[str, list[str]] = field(default_factory=dict)

    def text(self, key: str) -> str:
        return clean_text((self.start.get(key) or "") + "".join(self.added.get(key, ())))


class _StreamedReply(ReplyBuilder):
    def __init__(self, prompt: TranscribedPrompt) -> None:
        super().__init__(prompt)
        self._blocks: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}
        self._explanation = ""

    def take(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta, added = event["delta"], self._blocks[event["index"]].added
            if delta["type"] == "text_delta" and (piece := delta["text"]):
                added.setdefault("text", []).append(piece)
                return self._add_text(piece)
            if (key := _DELTAS.get(delta["type"])) and delta[key]:
                added.setdefault(key, []).append(self._count(delta[key]))
        elif kind == "content_block_start":
            self._blocks[event["index"]] = _Block(start := event["content_block"])
            self._count(start, len(self._blocks))
            return self._add_text(start.get("text") or "")
        elif kind == "message_start":
            self._take_counts(event["message"].get("usage"))
        elif kind == "message_delta":
            self._take_counts(event.get("usage"))
            self.stop = event["delta"].get("stop_reason") or self.stop
            self._explanation = (event["delta"].get("stop_details") or {}).get("explanation") or ""
            self.usage = _usage(self._counts) if event.get("usage") else self.usage
        elif kind == "message_stop":
            self.ended = True
        return ""

    def _take_counts(self, counts: Json) -> None:
        """Update the token counts. Each is a running total, and a later event need not repeat it."""
        for key in ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"):
            self._counts[key] = token_count(counts, key) or self._counts.get(key, 0)

    def reply(self) -> Reply:
        if self.stop not in _GOOD_STOPS:
            raise self._stopped(_BAD_STOPS.get(self.stop or "", ErrorClass.UNFINISHED), self._explanation)
        blocks = self._blocks.values()
        calls = [self._call(block) for block in blocks if block.start["type"] == "tool_use"]
        message = self._message(calls)
        layout = clean([_entry(block) for block in blocks])
        parts = apply_layout(model_turn(message, self.prompt, set(), wire_keys(self.prompt)), layout)
        if not parts or not any("keep" in entry for entry in layout):
            return Reply(message, self.usage)
        seal = self.prompt.transcript.seal(*self.prompt.transcript.latest, _blocks(parts))
        return self._with_opaque(message, {"layout": layout, "seal": seal}, bound=True)

    def _call(self, block: _Block) -> PartialToolCall:
        start = block.start
        fragments = block.added.get("partial_json") or ([self._count(start["input"])] if start.get("input") else [])
        return PartialToolCall(start.get("id") or "", start["name"], fragments)


def _entry(block: _Block) -> Json:
    match block.start["type"]:
        case "text":
            return {"chars": len(block.text("text"))}
        case "tool_use":
            return {"call": True}
        case "thinking":
            return {"keep": block.start | {key: block.text(key) for key in ("thinking", "signature")}}
    fragments = block.added.get("partial_json")
    return {"keep": block.start | ({"input": PartialToolCall(fragments=fragments).arguments()} if fragments else {})}


def _usage(counts: dict[str, int]) -> Usage | None:
    read, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
    sent, received = counts["input_tokens"] + read + written, counts["output_tokens"]
    usage = Usage(input_tokens=sent, output_tokens=received, cached_tokens=read, cache_write_tokens=written)
    return usage if sent else None
