"""Each adapter against llama.cpp's server, which speaks all three wire formats, with a real model of 135M weights."""

import asyncio
import json

import httpx2
import pytest
from jsonschema import validate

from roundel_contracts.conversation import AssistantMessage, ToolCall, ToolMessage, ToolSpec, UserMessage
from roundel_models.errors import ErrorClass
from tests.llm.server import WINDOW, config
from tests.support.adapters import Adapter, each_format
from tests.support.waiting import until

pytestmark = each_format

CAPITAL = UserMessage(text="What is the capital of France?")
STORY = UserMessage(text="Write a very long story about a dragon.")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec(name="weather.now", description="The weather in a city.", parameters=CITY, effect="read")


@pytest.fixture
def adapter_with(format, llama_url):
    return lambda **more: Adapter(config(format, llama_url, **{"max_output_tokens": 100, **more}))


def looked_up(city, arguments=None):
    """An example exchange. A model this small calls a tool only after it has seen how."""
    call = ToolCall(id=f"functions.weather:{city}", name=WEATHER.name, arguments=arguments or {"city": city})
    asked, answered = UserMessage(text=f"What is the weather in {city}?"), AssistantMessage(text="It is sunny.")
    return asked, AssistantMessage(tool_calls=(call,)), ToolMessage(call_id=call.id, text="sunny"), answered


async def test_an_answer_is_streamed_and_counted_and_the_second_time_cached(adapter_with):
    adapter = adapter_with()
    message, usage = await adapter.ask(CAPITAL)
    assert "Paris" in message.text
    assert ("".join(adapter.pieces), len(adapter.pieces) > 1) == (message.text, True)
    assert (usage.input_tokens > 10, usage.output_tokens > 1) == (True, True)
    again = (await adapter.ask(CAPITAL)).usage
    assert 0 < again.cached_tokens <= again.input_tokens == usage.input_tokens


async def test_the_model_calls_a_tool_and_is_given_its_result(adapter_with):
    adapter = adapter_with()
    history = *looked_up("Oslo"), *looked_up("Lima"), UserMessage(text="What is the weather in Paris?")
    message = (await adapter.ask(*history, tools=[WEATHER])).message
    (call,) = message.tool_calls
    assert (call.name, call.arguments) == (WEATHER.name, {"city": "Paris"})
    reply = await adapter.ask(*history, message, ToolMessage(call_id=call.id, text="sunny"), tools=[WEATHER])
    assert "sunny" in reply.message.text


async def test_a_call_that_the_limit_cuts_off_is_no_call(adapter_with):
    history = *looked_up("Oslo"), *looked_up("Lima"), UserMessage(text="What is the weather in Paris?")
    whole = (await adapter_with().ask(*history, tools=[WEATHER])).usage.output_tokens
    error = await adapter_with(max_output_tokens=whole - 9).failure(*history, tools=[WEATHER])
    assert error.kind is ErrorClass.OUTPUT_LIMIT


async def test_an_untidy_history_is_accepted(adapter_with):
    history = *looked_up("Oslo", '{"city": ')[:3], STORY, AssistantMessage(), CAPITAL
    options = {"temperature": 0, "stop": ["."], "stop_sequences": ["."]}
    assert (await adapter_with(options=options).ask(*history, tools=[WEATHER])).usage.output_tokens > 0


async def test_an_answer_keeps_to_its_schema(adapter_with, format):
    if format != "openai-compatible":
        pytest.skip("llama.cpp ignores a schema in this format.")
    reply = await adapter_with().ask(CAPITAL, schema=CITY)
    validate(json.loads(reply.message.text), CITY)


async def test_an_answer_over_the_limit_is_an_error(adapter_with):
    error = await adapter_with(max_output_tokens=16).failure(STORY)
    assert (error.kind, error.usage.output_tokens) == (ErrorClass.OUTPUT_LIMIT, 16)


async def test_a_prompt_over_the_window_is_too_long(adapter_with):
    assert (await adapter_with().failure(UserMessage(text="word " * 2 * WINDOW))).kind is ErrorClass.TOO_LONG


async def test_cancelling_stops_the_model(adapter_with, llama_url):
    adapter, began = adapter_with(max_output_tokens=1900, options={"ignore_eos": True}), asyncio.Event()
    call = asyncio.create_task(adapter.provider.complete(adapter.prompt(STORY), lambda piece: began.set()))
    await asyncio.wait_for(began.wait(), 60)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call

    def is_idle():
        return not httpx2.get(f"{llama_url}/slots").json()[0]["is_processing"]

    assert await asyncio.to_thread(until, is_idle, 15)
