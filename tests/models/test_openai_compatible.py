import pytest
from tests.support.fake_openai import FakeOpenAI, delta, fragment, says

from roundel_contracts.configuration import ModelConfig
from roundel_contracts.conversation import AssistantMessage, Prompt, ToolCall, ToolMessage, UserMessage
from roundel_contracts.scrubbing import Scrubber
from roundel_models.pool import Models
from roundel_stack.ports import free_port

HELLO = (UserMessage(text="Hello"),)


async def ask(url, messages=HELLO, secrets=(), **keys):
    models = Models(
        {"m": ModelConfig(provider="openai-compatible", base_url=url, model="x", **keys)}, Scrubber(secrets)
    )
    return await models.call(Prompt(model="m", system="Be brief.", messages=messages, tools=()), 1)


async def outcome_of(answer, **keys):
    with FakeOpenAI(lambda body: answer) as server:
        return await ask(server.url, **keys)


async def test_a_streamed_answer_is_put_together_and_priced():
    outcome = await outcome_of(says("Hi \ud83d\ude00 \ud800"), price={"input": 1, "output": 4})
    assert outcome.message.text == "Hi 😀 \ufffd"
    assert (outcome.usage.input_tokens, outcome.usage.cost_usd, outcome.usage.estimated) == (100, 0.00014, False)


async def test_missing_usage_is_estimated_and_never_free():
    usage = (await outcome_of(says("Hello there")[:-1])).usage
    assert (usage.estimated, usage.input_tokens > 0, usage.output_tokens > 0) == (True, True, True)


A, B = '{"n": 1}', '{"n": 2}'
STREAMS = {
    "interleaved": [fragment(A[:3], "a", index=0, id="1"), fragment(B, "b", index=1, id="2"), fragment(A[3:], index=0)],
    "no index": [fragment(A[:3], "a", id="1"), fragment(A[3:]), fragment(B, "b", id="2")],
    "one index for all": [fragment(A, "a", index=0, id="1"), fragment(B, "b", index=0, id="2")],
    "no id": [fragment(A, "a", index=0), fragment(B, "b", index=1)],
    "neither": [fragment(A, "a"), fragment(B, "b")],
    "one id for all": [fragment(A, "a", index=0, id="1"), fragment(B, "b", index=1, id="1")],
    "a late name": [fragment(A, index=0, id="1"), fragment(None, "a", index=0), fragment(B, "b", index=1, id="2")],
    "objects": [fragment({"n": 1}, "a", index=0, id="1"), fragment({"n": 2}, "b", index=1, id="2")],
}


@pytest.mark.parametrize("chunks", STREAMS.values(), ids=STREAMS)
async def test_tool_calls_come_out_right_however_the_server_streams_them(chunks):
    calls = (await outcome_of([*chunks, delta("stop")])).message.tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("a", {"n": 1}), ("b", {"n": 2})]
    assert len({call.id for call in calls}) == 2


@pytest.mark.parametrize(
    ("answer", "code", "retryable"),
    [
        ([fragment(A, "pay", index=0, id="1")], "model_service", True),
        ([fragment(A, "pay", index=0, id="1"), delta("length")], "model_output_limit", False),
        ([delta("content_filter")], "model_refusal", False),
        ([delta(content="Hi"), {"error": {"message": "overloaded"}}], "model_service", True),
        ((404, "no such model"), "model_not_found", False),
        ((400, "too long"), "model_request", False),
        ((429, "slow down"), "model_rate_limit", True),
        ((503, "loading"), "model_service", True),
    ],
)
async def test_an_answer_that_is_cut_or_refused_is_a_named_failure_and_calls_nothing(answer, code, retryable):
    error = (await outcome_of(answer)).error
    assert (error.code, error.retryable) == (code, retryable)


async def test_arguments_that_are_not_json_are_kept_as_text_and_not_sent_back():
    (call,) = (await outcome_of([fragment('{"n": ', "a", index=0, id="1"), delta("tool_calls")])).message.tool_calls
    assert call == ToolCall(id="1", name="a", arguments='{"n": ')
    history = (*HELLO, AssistantMessage(tool_calls=(call,)), ToolMessage(call_id="1", text="Error"))
    assert (await outcome_of(says("Sorry"), messages=history)).message.text == "Sorry"


async def test_an_unreachable_server_is_named():
    url = f"http://127.0.0.1:{free_port()}/v1"
    assert url in (await ask(url)).error.message


async def test_only_the_configured_key_is_sent_and_it_never_comes_back(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-somebody-else")
    with FakeOpenAI(lambda body: says("Hi"), key="right") as server:
        await ask(server.url)
        assert "Set MY_KEY" in (await ask(server.url, api_key_env="MY_KEY")).error.message
        monkeypatch.setenv("MY_KEY", "wrong-key")
        error = (await ask(server.url, secrets=["wrong-key"], api_key_env="MY_KEY")).error
    assert server.keys_seen == ["none", "wrong-key"]
    assert (error.code, "wrong-key" in error.message) == ("model_authentication", False)
