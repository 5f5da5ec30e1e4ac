"""Chat Completions, streamed, as vLLM, Ollama, llama.cpp and gateways serve it."""

import asyncio
import os
from dataclasses import dataclass
from typing import Any

import httpx2
import openai
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDeltaToolCall

from roundel_contracts.base import Json
from roundel_contracts.configuration import ModelConfig
from roundel_contracts.conversation import AssistantMessage, Message, Prompt, ToolCall, ToolMessage, Usage
from roundel_contracts.values import BadValue, as_text, clean_text, parse, shorten
from roundel_models.provider import ModelError, Reply

MAX_REPLY_CHARS = 8 * 1024 * 1024
MAX_CALLS = 1000

_BY_STATUS = {
    401: ("model_authentication", "Check the key in the variable that api_key_env names."),
    403: ("model_permission", "Check that the key may use this model."),
    404: ("model_not_found", "Check base_url, which usually ends in /v1, and model in roundel.yaml."),
    429: ("model_rate_limit", "Give the agent `retries`, or run fewer at once."),
}


class OpenAICompatible:
    def __init__(self, config: ModelConfig) -> None:
        key = os.environ.get(config.api_key_env or "", "").strip()
        if config.api_key_env and not key:
            raise ModelError("model_authentication", f"Set {config.api_key_env}, which api_key_env names.")
        self._config = config
        # A key is always given, or the SDK would send OPENAI_API_KEY to whatever server this is.
        self._client = openai.AsyncOpenAI(
            base_url=config.base_url, api_key=key or "none", max_retries=0, timeout=httpx2.Timeout(None, connect=5)
        )

    async def complete(self, prompt: Prompt) -> Reply:
        answer = _Answer()
        try:
            async with (
                asyncio.timeout(self._config.timeout_seconds),
                await self._client.chat.completions.create(**self._request(prompt), stream=True) as stream,
            ):
                async for chunk in stream:
                    answer.take(chunk)
        except openai.APIStatusError as error:
            raise _refusal(error) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            message = f"{self._config.base_url} did not answer ({cause!r}). Check that it runs, and base_url."
            raise ModelError("model_unreachable", message, retryable=True) from None
        except (openai.APIError, ValueError) as error:
            raise ModelError("model_service", f"The answer broke off: {error}", retryable=True) from None
        return answer.reply(len(prompt.messages))

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        request: dict[str, Any] = {
            "model": self._config.model,
            "messages": [*system, *map(_wire_message, prompt.messages)],
            "stream_options": {"include_usage": True},
        }
        if prompt.tools:
            keys = {"name", "description", "parameters"}
            request["tools"] = [{"type": "function", "function": t.model_dump(include=keys)} for t in prompt.tools]
        if self._config.max_output_tokens:
            request["max_tokens"] = self._config.max_output_tokens
        return request


def _wire_message(message: Message) -> dict[str, Json]:
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if isinstance(message, AssistantMessage) and message.tool_calls:
        calls = [
            # Malformed arguments in the history make some servers fail every later request.
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _object(call)}}
            for call in message.tool_calls
        ]
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    return {"role": message.role, "content": message.text}


def _object(call: ToolCall) -> str:
    return as_text(call.arguments) if isinstance(call.arguments, dict) else "{}"


def _refusal(error: openai.APIStatusError) -> ModelError:
    status = error.status_code
    passing = status >= 500 or status in (408, 409) or (status == 429 and error.code != "insufficient_quota")
    other = ("model_service", "Give the agent `retries`.") if passing else ("model_request", "")
    code, advice = _BY_STATUS.get(status, other)
    said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
    return ModelError(
        code,
        f"The model's server answered {status}: {str(said).strip().rstrip('.')}. {advice}".strip(),
        retryable=passing,
    )


@dataclass
class _CallSoFar:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""


class _Answer:
    """Puts a streamed answer together. Servers leave out indexes and ids, and send names late."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[_CallSoFar] = []
        self._size = 0
        self._finish: str | None = None
        self._usage: Usage | None = None

    def take(self, chunk: ChatCompletionChunk) -> None:
        if usage := chunk.usage:
            self._usage = Usage(
                input_tokens=usage.prompt_tokens or 0,
                output_tokens=usage.completion_tokens or 0,
                cached_tokens=(usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens) or 0,
            )
        for choice in (chunk.choices or [])[:1]:
            self._finish = choice.finish_reason or self._finish
            if choice.delta and choice.delta.content:
                self._text.append(choice.delta.content)
                self._size += len(choice.delta.content)
            for delta in (choice.delta and choice.delta.tool_calls) or ():
                self._take_call(delta)
        if self._size > MAX_REPLY_CHARS or len(self._calls) > MAX_CALLS:
            raise ModelError("model_output_limit", "The answer does not end. Set max_output_tokens.")

    def _take_call(self, delta: ChoiceDeltaToolCall) -> None:
        name, fragment = (delta.function.name, delta.function.arguments) if delta.function else (None, None)
        same = [call for call in self._calls if delta.index is None or call.index == delta.index]
        call = next((each for each in same if delta.id and each.id == delta.id), same[-1] if same else None)
        if (
            call is None
            or (delta.id and call.id and call.id != delta.id)
            or (not delta.id and name and call.name and isinstance(_arguments(call.arguments or "?"), dict))
        ):
            self._calls.append(call := _CallSoFar(delta.index))
        call.id, call.name = call.id or delta.id or "", call.name or name or ""
        if fragment:
            call.arguments += as_text(fragment)
            self._size += len(as_text(fragment))

    def reply(self, turn: int) -> Reply:
        if self._finish is None:
            message = "The stream ended before the answer did. Check that base_url serves Chat Completions."
            raise ModelError("model_service", message, retryable=True, usage=self._usage)
        if self._finish == "content_filter":
            raise ModelError("model_refusal", "The provider's content filter stopped the answer.", usage=self._usage)
        text = clean_text("".join(self._text))
        if self._finish == "length":
            message = f"The answer was cut off after {shorten(text, 200)!r}. Raise max_output_tokens or the context."
            raise ModelError("model_output_limit", message, usage=self._usage)
        calls: dict[str, ToolCall] = {}
        for nth, call in enumerate(self._calls, 1):
            id = clean_text(call.id) if call.id and call.id not in calls else f"call_{turn}_{nth}"
            calls[id] = ToolCall(id=id, name=clean_text(call.name), arguments=_arguments(call.arguments))
        return Reply(AssistantMessage(text=text, tool_calls=tuple(calls.values())), self._usage)


def _arguments(text: str) -> Json:
    try:
        value = parse(text.strip() or "{}")
    except BadValue:
        value = None
    return value if isinstance(value, dict) else clean_text(text)
