"""OpenAI's Responses API. Nothing is stored there: reasoning comes back encrypted, and is sent again."""

import re
from collections.abc import Iterator

from roundel_contracts.base import Json
from roundel_contracts.conversation import Prompt, ToolSpec, Usage
from roundel_contracts.models import ModelConfig
from roundel_models.errors import ErrorClass
from roundel_models.provider import OnText, Reply
from roundel_models.wire.access import OPENAI, access_to
from roundel_models.wire.clients import openai_client
from roundel_models.wire.endpoint import ModelEndpoint, with_options
from roundel_models.wire.errors import classify_error
from roundel_models.wire.output_schemas import answer_schema, openai_format
from roundel_models.wire.parts import for_responses
from roundel_models.wire.reply import PartialToolCall, ReplyBuilder, token_count
from roundel_models.wire.tool_schemas import wire_schema
from roundel_models.wire.transcript import TranscribedPrompt, Transcript, with_transcript
from roundel_models.wire.turns import ModelTurn, UserTurn, WireToolCall, apply_layout, default_layout, wire_name
from roundel_values.json_values import as_text, clean_text, digest

_CANNOT_REASON = re.compile(r"(ft:)?(gpt-[34]|chatgpt-)")
_MIN_TOKENS = 16
_STOPS = {
    "max_output_tokens": ErrorClass.OUTPUT_LIMIT,
    "max_messages": ErrorClass.OUTPUT_LIMIT,
    "content_filter": ErrorClass.REFUSAL,
    "reasoning_deadline_exceeded": ErrorClass.TIMEOUT,
    "failed": ErrorClass.SERVICE,
}


class OpenAI:
    takes_attachments = True

    def __init__(self, config: ModelConfig) -> None:
        self._server = ModelEndpoint(access_to(config, OPENAI), "/responses", config.silence_seconds, openai_client)

    @staticmethod
    def request(prompt: Prompt) -> Json:
        settings, schema, transcript = prompt.settings, answer_schema(prompt), with_transcript(prompt).transcript
        items = transcript.items(prompt, _write)
        body = {
            "model": settings.model,
            "instructions": prompt.system if prompt.system.strip() else None,
            "input": items,
            "tools": [_tool(tool) for tool in prompt.tools] or None,
            "text": schema and {"format": {"type": "json_schema", **openai_format(schema)}},
            "max_output_tokens": settings.max_output_tokens and max(settings.max_output_tokens, _MIN_TOKENS),
            "store": False,
            "include": None if _CANNOT_REASON.match(settings.model or "") else ["reasoning.encrypted_content"],
            # The turns of one conversation share a key, which takes them to the machine that has its cache.
            "prompt_cache_key": digest([prompt.system, transcript.opening])[:32] if settings.caching else None,
        }
        return with_options(body, settings.options)

    async def complete(self, prompt: Prompt, on_text: OnText) -> Reply:
        prompt = with_transcript(prompt)
        return await self._server.ask(self.request(prompt), _StreamedReply(prompt), on_text)


def _tool(tool: ToolSpec) -> Json:
    """Describe a tool. Strict mode, the default here, is off, since it would make every optional argument required."""
    function = {"type": "function", "name": wire_name(tool.name), "description": tool.description}
    return {**function, "parameters": wire_schema(tool.parameters).schema, "strict": False}


def _write(turn: UserTurn | ModelTurn, transcript: Transcript) -> Iterator[Json]:
    return _user_items(turn) if isinstance(turn, UserTurn) else _model_items(turn)


def _user_items(turn: UserTurn) -> Iterator[Json]:
    for result in turn.results:
        output = [*map(for_responses, result.parts)] or result.text
        yield {"type": "function_call_output", "call_id": result.call_id, "output": output}
    content = [*map(for_responses, [*turn.parts, turn.text] if turn.text else turn.parts)]
    content += [{"type": "input_image", "image_url": url, "detail": "auto"} for url in turn.images]
    if content:
        yield {"role": "user", "content": content}


def _model_items(turn: ModelTurn) -> Iterator[Json]:
    for kept, part in (turn.opaque and apply_layout(turn, turn.opaque)) or default_layout(turn):
        if isinstance(part, WireToolCall):
            call = {"call_id": part.id, "name": part.name, "arguments": as_text(part.arguments)}
            yield {"type": "function_call", **kept, **call}
        elif part is not None:
            content = [{"type": "output_text", "text": part, "annotations": []}]
            yield {"type": "message", **kept, "role": "assistant", "content": content}
        else:
            yield kept


class _StreamedReply(ReplyBuilder):
    def __init__(self, prompt: TranscribedPrompt) -> None:
        super().__init__(prompt)
        self._items: list[Json] = []
        self._error: Json = None

    def take(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return self._add_text(event["delta"])
        if kind == "response.output_item.done":
            self._keep(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            return self._end(kind.removeprefix("response."), event["response"])
        elif isinstance(delta := event.get("delta"), str):
            self._count(delta)
        return ""

    def _keep(self, item: Json) -> None:
        self._items.append(item)
        self._count(item, len(self._items))

    def _end(self, status: str, response: Json) -> str:
        self.stop, self.ended = (response.get("incomplete_details") or {}).get("reason") or status, True
        self._error = response.get("error")
        if sent := token_count(counts := response.get("usage"), "input_tokens"):
            self.usage = Usage(
                input_tokens=sent,
                output_tokens=token_count(counts, "output_tokens"),
                cached_tokens=token_count(counts.get("input_tokens_details"), "cached_tokens"),
                cache_write_tokens=token_count(counts.get("input_tokens_details"), "cache_write_tokens"),
            )
            # llama.cpp never reports an answer as incomplete, and has no such key.
            limit = self.prompt.settings.max_output_tokens
            if limit and self.usage.output_tokens >= limit and "incomplete_details" not in response:
                self.stop = "max_output_tokens"
        for item in [] if self._items else response.get("output") or ():
            self._keep(item)
        return "" if self._text() else self._add_text("".join(map(_text_of, self._items)))

    def reply(self) -> Reply:
        if self._error:
            raise classify_error(self._error)
        if self.stop != "completed":
            raise self._stopped(_STOPS.get(self.stop or "", ErrorClass.UNFINISHED))
        if refusals := [part["refusal"] for item in self._items for part in _parts(item, "refusal")]:
            raise self._stopped(ErrorClass.REFUSAL, " ".join(refusals))
        items = [item for item in self._items if item["type"] == "function_call"]
        if any(item.get("status") == "incomplete" for item in items):
            raise self._stopped(ErrorClass.OUTPUT_LIMIT, "inside a call")
        calls = [
            PartialToolCall(item.get("call_id") or "", item["name"], [as_text(item["arguments"])]) for item in items
        ]
        message = self._message(calls)
        texts = list(filter(None, map(_text_of, self._items)))
        if self.prompt.output_schema is not None and len(texts) > 1 and not calls:
            # Commentary before the answer would keep it from being JSON.
            return Reply(message.model_copy(update={"text": texts[-1]}), self.usage)
        return self._with_opaque(message, _layout(self._items))


def _parts(item: Json, kind: str) -> list[Json]:
    return [part for part in item.get("content") or () if part["type"] == kind] if item["type"] == "message" else []


def _text_of(item: Json) -> str:
    return clean_text("".join(part["text"] for part in _parts(item, "output_text")))


def _layout(items: list[Json]) -> list[Json] | None:
    """Record the order of a reply's items, to send them back.

    The API refuses reasoning without the item that followed it, and an item's id without the reasoning before it.
    """
    items = list(items)
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    reasoning = [item for item in items if item["type"] == "reasoning"]
    replayable = bool(reasoning) and all(item.get("encrypted_content") for item in reasoning)
    layout: list[Json] = []
    for item in items:
        kept = {key: item[key] for key in (("id", "status", "phase") if replayable else ("phase",)) if item.get(key)}
        if item["type"] == "message":
            layout.append({"chars": len(_text_of(item)), "keep": kept})
        elif item["type"] == "function_call":
            layout.append({"call": True, "keep": kept})
        elif replayable:
            layout.append({"keep": {key: value for key, value in item.items() if value is not None}})
    return layout if any(entry["keep"] for entry in layout) else None
