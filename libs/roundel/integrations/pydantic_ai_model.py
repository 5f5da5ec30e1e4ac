"""The model of a durable Pydantic AI agent: each request is a step, which the worker makes with the user's model."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, Self
from weakref import WeakValueDictionary

from pydantic import TypeAdapter
from pydantic_ai import messages as m
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from roundel.integrations.agent import Effects, address_of, ask, not_durable
from roundel.workflows.steps import DurableModelRequest, DurablePrompt
from roundel_contracts.activations import FrameworkAnswer, FrameworkModel
from roundel_contracts.conversation import AssistantMessage, Message, Opaque, ToolCall, ToolMessage, Usage, UserMessage

_RESPONSE = TypeAdapter(m.ModelResponse)
_ENTERED = WeakValueDictionary[int, Model]()
"""The models that the worker keeps entered, or each workflow's event loop would replace or close their HTTP clients."""


class DurablePydanticModel(WrapperModel):
    def __init__(self, wrapped: Model, agent: str, effects: Effects) -> None:
        if isinstance(wrapped, FallbackModel):
            raise not_durable("FallbackModel", "Catch StepFailed, and run the agent again with another `model`.")
        super().__init__(wrapped)
        self._agent, self._effects = agent, effects

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        pass

    async def request(
        self, messages: list[m.ModelMessage], model_settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> m.ModelResponse:
        model, settings = self.wrapped, model_settings or ModelSettings()
        for native in model.prepare_request(model_settings, parameters)[1].native_tools:
            raise not_durable(f"The native tool {native.kind}", "Its provider runs it unasked. Use a function tool.")

        async def run(limit: int | None, publish: Callable[[str], None]) -> FrameworkAnswer:
            limited = settings | ModelSettings(max_tokens=limit) if limit else model_settings
            response = await _streamed(model, messages, limited, parameters, publish)
            used, data = response.usage, _RESPONSE.dump_python(response, mode="json", exclude_none=True)
            usage = Usage(
                input_tokens=used.input_tokens,
                output_tokens=used.output_tokens,
                cached_tokens=used.cache_read_tokens,
                cache_write_tokens=used.cache_write_tokens,
            )
            opaque = Opaque(provider="pydantic-ai", model=model.model_name, data=data)
            return FrameworkAnswer(
                message=_assistant_message(response).model_copy(update={"opaque": opaque}), usage=usage
            )

        limit = settings.get("max_tokens") or (model.settings or {}).get("max_tokens")
        url = address_of(model.base_url)
        own = FrameworkModel(name=model.model_name, provider=model.system, base_url=url, max_output_tokens=limit)
        prompts = [part.content for each in messages for part in each.parts if isinstance(part, m.SystemPromptPart)]
        system = "\n\n".join([*prompts, *(each.content for each in parameters.instruction_parts or ())])
        offered = (*parameters.function_tools, *parameters.output_tools)
        tools = [self._effects.spec_of(it.name, it.description, it.parameters_json_schema) for it in offered]
        said = [each for message in messages for each in _neutral_messages(message)]
        prompt = DurablePrompt(system, tuple(tools), tuple(said))
        return _RESPONSE.validate_python(await ask(self._agent, own, prompt, DurableModelRequest(run)))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[m.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        """Yield the events once the answer is recorded. Only subscribers get its text as it streams."""
        response = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters, replay_events=True)

    async def count_tokens(self, *args: Any, **options: Any) -> Any:
        raise not_durable("Counting tokens before a request", "Give the run a budget.")

    async def compact_messages(self, *args: Any, **options: Any) -> Any:
        raise not_durable("Compaction by the provider", "Shorten the messages in the workflow's code.")


async def _streamed(
    model: Model,
    messages: list[m.ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    publish: Callable[[str], None],
) -> m.ModelResponse:
    if id(model) not in _ENTERED:
        _ENTERED[id(model)] = model
        await model.__aenter__()
    if type(model).request_stream is Model.request_stream or getattr(model, "stream_function", True) is None:
        return await model.request(messages, settings, parameters)
    async with model.request_stream(messages, settings, parameters) as stream:
        async for event in stream:
            if isinstance(event, m.PartStartEvent) and isinstance(event.part, m.TextPart):
                publish(event.part.content)
            elif isinstance(event, m.PartDeltaEvent) and isinstance(event.delta, m.TextPartDelta):
                publish(event.delta.content_delta)
    return stream.get()


def _assistant_message(response: m.ModelResponse) -> AssistantMessage:
    calls = (ToolCall(id=it.tool_call_id, name=it.tool_name, arguments=it.args_as_dict()) for it in response.tool_calls)
    text = "".join(part.content for part in response.parts if isinstance(part, m.TextPart))
    return AssistantMessage(text=text, tool_calls=tuple(calls))


def _neutral_messages(message: m.ModelMessage) -> Iterator[Message]:
    """The message in provider-neutral form, with a file shown only by its kind."""
    if isinstance(message, m.ModelResponse):
        yield _assistant_message(message)
        return
    for part in message.parts:
        if isinstance(part, m.ToolReturnPart):
            yield ToolMessage(
                call_id=part.tool_call_id, text=part.model_response_str(), is_error=part.outcome != "success"
            )
        elif not isinstance(part, m.SystemPromptPart):
            content = getattr(part, "content", part.part_kind)
            pieces = content if isinstance(content, list | tuple) else [content]
            yield UserMessage(text="\n".join(it if isinstance(it, str) else f"[{type(it).__name__}]" for it in pieces))
