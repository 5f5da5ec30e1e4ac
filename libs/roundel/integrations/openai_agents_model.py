"""The model of a durable agent of the OpenAI Agents SDK: each request is a step, made with the user's model."""

import json
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from agents import FunctionTool, Model, ModelResponse, ModelSettings, ModelTracing, MultiProvider
from agents import Usage as SdkUsage
from openai.types.responses import Response, ResponseCompletedEvent

from roundel.integrations.agent import Effects, ask, not_durable
from roundel.workflows.steps import DurableModelRequest, DurablePrompt
from roundel_contracts.activations import FrameworkAnswer, FrameworkModel
from roundel_contracts.base import Json
from roundel_contracts.conversation import AssistantMessage, Message, Opaque, ToolCall, ToolMessage, Usage, UserMessage
from roundel_values.json_values import as_text

_KEPT = {"id", "created_at", "model", "object", "output", "usage", "status"}
"""The fields of a response that are recorded. The others repeat its request."""


class DurableOpenAIModel(Model):
    def __init__(self, given: str | Model | None, agent: str, effects: Effects) -> None:
        self._given, self._agent, self._effects = given, agent, effects

    @cached_property
    def _wrapped(self) -> Model:
        return self._given if isinstance(self._given, Model) else MultiProvider().get_model(self._given)

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        response = await self._request(*args, **options)
        usage = SdkUsage(requests=1, **{key: it for key, it in response.usage or () if it and key in vars(SdkUsage())})
        return ModelResponse(output=list(response.output), usage=usage, response_id=response.id)

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """Yield the whole answer once it is recorded. Only subscribers get its text as it streams."""
        response = await self._request(*args, **options)
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)

    async def _request(
        self,
        system_instructions: str | None,
        input: str | list[Any],
        model_settings: ModelSettings,
        tools: list[Any],
        output_schema: Any,
        handoffs: list[Any],
        tracing: ModelTracing,
        **stored: Any,
    ) -> Response:
        for name in (name for name, value in stored.items() if value):
            raise not_durable(f"`{name}`", "The provider would hold what the log lacks. Give the text itself.")

        async def run(limit: int | None, publish: Callable[[str], None]) -> FrameworkAnswer:
            settings = replace(model_settings, include_usage=True, max_tokens=limit or model_settings.max_tokens)
            asked = system_instructions, input, settings, tools, output_schema, handoffs, ModelTracing.DISABLED
            last: Any = None
            async for last_seen in self._wrapped.stream_response(*asked, **stored):
                if last_seen.type == "response.output_text.delta":
                    publish(last_seen.delta)
                last = last_seen if last_seen.type == "response.completed" else last
            if last is None:
                raise ConnectionError("The model's stream ended before its answer did.")
            return _answer(last.response)

        name = str(getattr(self._wrapped, "model", type(self._wrapped).__name__))
        own = FrameworkModel(name=name, provider="openai", max_output_tokens=model_settings.max_tokens)
        spec_of = self._effects.spec_of
        offered = [
            spec_of(it.name, it.description, it.params_json_schema) for it in tools if isinstance(it, FunctionTool)
        ]
        offered += [spec_of(it.tool_name, it.tool_description, it.input_json_schema) for it in handoffs]
        said = [UserMessage(text=input)] if isinstance(input, str) else list(_neutral_messages(input))
        prompt = DurablePrompt(system_instructions or "", tuple(offered), tuple(said))
        return Response.construct(**await ask(self._agent, own, prompt, DurableModelRequest(run)))


def _answer(response: Response) -> FrameworkAnswer:
    data, usage = response.model_dump(mode="json", include=_KEPT, exclude_unset=True, warnings=False), Usage()
    if used := response.usage:
        data["usage"]["total_tokens"] = used.input_tokens + used.output_tokens  # Some servers leave it out.
        cached = getattr(used.input_tokens_details, "cached_tokens", None) or 0
        usage = Usage(input_tokens=used.input_tokens, output_tokens=used.output_tokens, cached_tokens=cached)
    opaque = Opaque(provider="openai-agents", model=response.model, data=data)
    return FrameworkAnswer(
        message=_assistant_message(data["output"]).model_copy(update={"opaque": opaque}), usage=usage
    )


def _neutral_messages(items: Iterable[dict[str, Json]]) -> Iterator[Message]:
    """The items as provider-neutral messages: one for each answer, with a file shown only by its kind."""
    answer: list[dict[str, Json]] = []
    for item in items:
        if item.get("role", "assistant") == "assistant" and item.get("type") != "function_call_output":
            answer.append(item)
            continue
        if answer:
            yield _assistant_message(answer)
        answer = []
        if "role" in item:
            yield UserMessage(text=_text(item["content"]))
        else:
            yield ToolMessage(call_id=item["call_id"], text=_text(item["output"]))
    if answer:
        yield _assistant_message(answer)


def _assistant_message(items: list[dict[str, Json]]) -> AssistantMessage:
    text = "".join(_text(each["content"]) for each in items if each.get("role") == "assistant")
    return AssistantMessage(text=text, tool_calls=tuple(_call(it) for it in items if it.get("type") == "function_call"))


def _call(item: dict[str, Json]) -> ToolCall:
    arguments = item["arguments"]
    with suppress(ValueError):
        arguments = json.loads(arguments)
    return ToolCall(id=item["call_id"], name=item["name"], arguments=arguments)


def _text(content: Json) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", f"[{part.get('type')}]") for part in content)
    return as_text(content)
