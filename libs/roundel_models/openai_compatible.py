"""Chat Completions, streamed, as vLLM, Ollama, llama.cpp, Gemini, DeepSeek and gateways serve it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from roundel_contracts.base import Json
from roundel_contracts.conversation import Part, Prompt, ToolSpec, Usage
from roundel_contracts.models import ModelConfig
from roundel_models.errors import ErrorClass
from roundel_models.provider import OnText, Reply
from roundel_models.wire.access import access_to
from roundel_models.wire.clients import openai_client
from roundel_models.wire.endpoint import ModelEndpoint, with_options
from roundel_models.wire.output_schemas import answer_schema, openai_format
from roundel_models.wire.parts import for_chat, text_and_rest
from roundel_models.wire.reply import PartialToolCall, ReplyBuilder, token_count
from roundel_models.wire.tool_schemas import wire_schema
from roundel_models.wire.transcript import TranscribedPrompt, Transcript, with_transcript
from roundel_models.wire.turns import ModelTurn, UserTurn, wire_name
from roundel_values.json_values import as_text

_REFUSES_MAX_TOKENS = re.compile(r"gpt-[5-9]|o[1-9]")
_PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""The placeholder that Google requires for a signature, on a call that another model made."""

_GOOD_STOPS = ("stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "end_turn", "tool_use")
_BAD_STOPS = {
    "length": ErrorClass.OUTPUT_LIMIT,
    "max_tokens": ErrorClass.OUTPUT_LIMIT,
    "model_length": ErrorClass.TOO_LONG,
    "content_filter": ErrorClass.REFUSAL,
    "error": ErrorClass.SERVICE,
    "abort": ErrorClass.SERVICE,
    "insufficient_system_resource": ErrorClass.SERVICE,
}
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class OpenAICompatible:
    takes_attachments = True

    def __init__(self, config: ModelConfig) -> None:
        self._server = ModelEndpoint(
            access_to(config, None), "/chat/completions", config.silence_seconds, openai_client
        )

    @staticmethod
    def request(prompt: Prompt) -> Json:
        settings, model = prompt.settings, (prompt.settings.model or "").lower()
        system = [{"role": "system", "content": prompt.system}] if prompt.system.strip() else []
        # Where a schema becomes a grammar, it leaves the model no way to call a tool.
        schema = None if prompt.tools else answer_schema(prompt)
        usual = "max_completion_tokens" if _REFUSES_MAX_TOKENS.match(model) else "max_tokens"
        body = {
            "model": settings.model,
            "messages": with_transcript(prompt).transcript.items(prompt, _write, first=system),
            "tools": [_tool(tool) for tool in prompt.tools] or None,
            "response_format": schema and {"type": "json_schema", "json_schema": openai_format(schema)},
            settings.max_tokens_key or usual: settings.max_output_tokens,
            "stream_options": {"include_usage": True},
        }
        return with_options(body, settings.options)

    async def complete(self, prompt: Prompt, on_text: OnText) -> Reply:
        prompt = with_transcript(prompt)
        return await self._server.ask(self.request(prompt), _StreamedReply(prompt), on_text)


def _tool(tool: ToolSpec) -> Json:
    function = {"name": wire_name(tool.name), "description": tool.description}
    return {"type": "function", "function": {**function, "parameters": wire_schema(tool.parameters).schema}}


def _write(turn: UserTurn | ModelTurn, transcript: Transcript) -> Iterable[Json]:
    return _user_items(turn) if isinstance(turn, UserTurn) else [_model_message(turn, transcript.model.lower())]


def _user_items(turn: UserTurn) -> Iterator[Json]:
    """Write a user's turn.

    A tool's message holds only text, so its images and PDFs go in the user's message after it.
    """
    parts: list[Part] = []
    for result in turn.results:
        text, moved = text_and_rest(result.call_id, result.parts) if result.parts else (result.text, [])
        parts += moved
        yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
    if parts or turn.parts or turn.images:
        parts += [*turn.parts, turn.text] if turn.text else turn.parts
        images = [{"type": "image_url", "image_url": {"url": url}} for url in turn.images]
        yield {"role": "user", "content": [*map(for_chat, parts), *images]}
    elif turn.text:
        yield {"role": "user", "content": turn.text}


def _model_message(turn: ModelTurn, model: str) -> Json:
    opaque = turn.opaque or {}
    message = {"role": "assistant", "content": turn.text if turn.text.strip() else None, **opaque.get("message", {})}
    if not turn.calls:
        return message
    unsigned = "gemini" in model and "reasoning_details" not in message
    extras = opaque.get("calls") or ({"0": _PLACEHOLDER_SIGNATURE} if unsigned else {})
    message["tool_calls"] = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
        | ({"extra_content": extras[str(place)]} if str(place) in extras else {})
        for place, call in enumerate(turn.calls)
    ]
    if model.startswith("deepseek-"):  # It wants the key also where another model did the reasoning.
        message.setdefault("reasoning_content", "")
    return message


@dataclass
class _Call(PartialToolCall):
    index: int | None = None
    extra: Json = None


@dataclass
class _Detail:
    """An item of OpenRouter's `reasoning_details`. Its text comes in pieces, and its signature covers the whole."""

    fields: dict[str, Json]
    pieces: list[str] = field(default_factory=list)

    def continues_with(self, fragment: Json) -> bool:
        same = all(fragment.get(key) == self.fields.get(key) for key in ("type", "index"))
        return same and self.fields.get("type") in _DETAIL_TEXTS and not self.fields.get("signature")

    def whole(self) -> Json:
        text = "".join(self.pieces)
        return self.fields | ({_DETAIL_TEXTS[self.fields["type"]]: text} if text else {})


class _StreamedReply(ReplyBuilder):
    """Builds a reply from chunks.

    Servers omit indexes and ids, send names late, and end a turn of calls with `stop`.
    """

    def __init__(self, prompt: TranscribedPrompt) -> None:
        super().__init__(prompt)
        self._calls: list[_Call] = []
        self._reasoning: list[str] = []
        self._details: list[_Detail] = []
        self._response_error: list[str] = []
        self._extra: Json = None

    def take(self, event: Json) -> str:
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(self._count(reasoning))
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        if refusal := delta.get("refusal"):
            self._response_error.append(self._count(refusal))
        self._extra = delta.get("extra_content") or self._extra
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)
        if self.stop is None or self.stop.lower() in _GOOD_STOPS:  # A gateway may add a `stop` of its own.
            self.stop = choice.get("finish_reason") or self.stop
        if self.stop and (counts := event.get("usage")):
            self.usage = _usage(counts)
        content = delta.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        return self._add_text(content)

    def _take_detail(self, fragment: Json) -> None:
        if not (self._details and self._details[-1].continues_with(fragment)):
            self._details.append(_Detail(dict(fragment)))
        detail = self._details[-1]
        added = {key: value for key, value in fragment.items() if value and not detail.fields.get(key)}
        detail.fields |= added
        detail.pieces.append(self._count(fragment.get(_DETAIL_TEXTS.get(fragment.get("type"))) or ""))
        self._count(added if len(detail.pieces) > 1 else fragment, len(self._details))

    def _take_call(self, fragment: Json) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        same = [call for call in self._calls if index is None or call.index == index]
        call = next((each for each in reversed(same) if id and each.id == id), same[-1] if same else None)
        if call is None and self._calls and not (id or function):  # Only a signature, under an index of its own.
            call = self._calls[-1]
        if call is None or _opens_another(call, id, name, function.get("arguments")):
            self._calls.append(call := _Call(index=index))
            self._count(index, len(self._calls))
        call.id = call.id or self._count(id)
        if name != call.name:
            call.name += self._count(name)
        if (arguments := function.get("arguments")) not in (None, ""):
            call.fragments.append(self._count(arguments))
        if extra := fragment.get("extra_content"):
            self._count(extra)
            call.extra = extra

    def reply(self) -> Reply:
        if self._response_error:
            raise self._stopped(ErrorClass.REFUSAL, "".join(self._response_error))
        if (stop := (self.stop or "").lower()) not in _GOOD_STOPS:
            raise self._stopped(_BAD_STOPS.get(stop, ErrorClass.UNFINISHED))
        message = self._message(list(self._calls))
        fields = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": [detail.whole() for detail in self._details],
            "extra_content": self._extra,
        }
        opaque = {
            "message": {key: value for key, value in fields.items() if value},
            "calls": {str(place): call.extra for place, call in enumerate(self._calls) if call.extra},
        }
        return self._with_opaque(message, {key: value for key, value in opaque.items() if value})


def _opens_another(call: _Call, id: str, name: str, arguments: Json) -> bool:
    if id and call.id and id != call.id:
        return True
    if not (name and call.name):
        return False
    if name != call.name:
        return bool(call.fragments) or (call.index is None and not id)
    # Some servers repeat the name with each fragment, also with an empty last one.
    return bool(arguments or (call.index is None and not id)) and call.is_whole()


def _usage(counts: Json) -> Usage | None:
    details, sent = counts.get("prompt_tokens_details"), token_count(counts, "prompt_tokens")
    usage = Usage(
        input_tokens=sent,
        # Gemini counts its reasoning only in the total.
        output_tokens=max(token_count(counts, "completion_tokens"), token_count(counts, "total_tokens") - sent),
        cached_tokens=token_count(details, "cached_tokens") or token_count(counts, "prompt_cache_hit_tokens"),
        cache_write_tokens=token_count(details, "cache_write_tokens"),
    )
    return usage if sent else None
