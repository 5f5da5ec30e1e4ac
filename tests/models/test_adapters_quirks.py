"""What only one wire format, or only some of its servers, does."""

import json

import pytest

from roundel_contracts.conversation import AssistantMessage, ToolCall
from roundel_models.errors import ErrorClass
from roundel_values.json_values import as_text
from tests.support.adapters import HELLO, Adapter, failure_of, fake, reply_to, results, tool
from tests.support.fake_chat import delta, fragment
from tests.support.fake_models import Raw, Says

CHAT = "openai-compatible"
A, B = '{"n": 1}', '{"n": 2}'
AMOUNTS = '{"large":12345678901234567.89,"small":1.10}'
STREAMS = {
    "interleaved": [fragment(A[:3], "a", index=0, id="1"), fragment(B, "b", index=1, id="2"), fragment(A[3:], index=0)],
    "no index": [fragment(A[:3], "a", id="1"), fragment(A[3:]), fragment(B, "b", id="2")],
    "one index for all": [fragment(A, "a", index=0, id="1"), fragment(B, "b", index=0, id="2")],
    "no id": [fragment(A, "a", index=0), fragment(B, "b", index=1)],
    "neither": [fragment(A, "a"), fragment(B, "b")],
    "one id for all": [fragment(A, "a", index=0, id="1"), fragment(B, "b", index=1, id="1")],
    "a late name": [fragment(A, index=0, id="1"), fragment(None, "a", index=0), fragment(B, "b", index=1, id="2")],
    "a repeated name": [*(fragment(part, "a", index=0) for part in (A[:3], A[3:], "")), fragment(B, "b", index=1)],
    "objects": [fragment({"n": 1}, "a", index=0, id="1"), fragment({"n": 2}, "b", index=1, id="2")],
}


@pytest.mark.parametrize("chunks", STREAMS.values(), ids=STREAMS)
async def test_tool_calls_come_out_right_however_the_server_streams_them(chunks):
    calls = (await reply_to(CHAT, Raw([*chunks, delta("stop")]))).message.tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("a", {"n": 1}), ("b", {"n": 2})]
    assert len({call.id for call in calls} - {""}) == 2


@pytest.mark.parametrize("chunks", STREAMS.values(), ids=STREAMS)
async def test_no_call_comes_out_of_a_stream_that_ends_without_a_reason(chunks):
    assert (await failure_of(CHAT, Raw([*chunks, b"data: [DONE]\n\n"]))).kind is ErrorClass.SERVICE


@pytest.mark.parametrize("arguments", [AMOUNTS, json.dumps(AMOUNTS), json.dumps(json.dumps(AMOUNTS))])
async def test_amounts_keep_their_digits_as_an_object_as_text_and_encoded_twice(arguments):
    event = json.dumps(fragment("HERE", "pay", index=0)).replace('"HERE"', arguments)
    (call,) = (await reply_to(CHAT, Raw([f"data: {event}\n\n".encode(), delta("stop")]))).message.tool_calls
    assert as_text(call.arguments) == AMOUNTS


async def test_a_name_in_pieces_is_one_call_and_one_name_twice_is_two():
    chunks = [fragment("", "re", index=0), fragment(A, "ad", index=0), fragment(B, "read", index=0), delta("stop")]
    calls = (await reply_to(CHAT, Raw(chunks))).message.tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("read", {"n": 1}), ("read", {"n": 2})]


async def test_an_id_that_the_conversation_already_has_is_replaced():
    with fake(CHAT, Raw([fragment(A, "a", index=0, id="call_0"), delta("stop")])) as server:
        adapter = Adapter(server.config())
        first = (await adapter.ask()).message
        second = (await adapter.ask(HELLO, first, *results(first))).message
    assert first.tool_calls[0].id == "call_0" != second.tool_calls[0].id


async def test_reasoning_that_is_counted_only_in_the_total_is_output():
    counts = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50, "prompt_cache_hit_tokens": 4}
    usage = (await reply_to(CHAT, Raw([{**delta("stop", content="Hi"), "usage": counts}]))).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (10, 40, 4)


async def test_a_whole_answer_survives_a_connection_that_breaks_before_its_usage():
    def chunks():
        yield delta("stop", content="Hi")
        raise ConnectionAbortedError

    assert await reply_to(CHAT, Raw(chunks())) == (AssistantMessage(text="Hi"), None)


@pytest.mark.parametrize("model", ["gemini-3.8-flash", "deepseek-flash"])
async def test_a_model_that_demands_reasoning_takes_over_calls_that_have_none(model):
    foreign = AssistantMessage(tool_calls=(ToolCall(id="toolu_1", name="a", arguments={}),))
    with fake(CHAT, Says("Hi"), model=model) as server:
        reply = await Adapter(server.config()).ask(HELLO, foreign, *results(foreign), tools=[tool("a")])
    assert reply.message.text == "Hi"


@pytest.mark.parametrize(("model", "key"), [("gpt-6-luna", "max_completion_tokens"), ("gpt-oss-20b", "max_tokens")])
async def test_the_limit_has_the_name_that_the_model_knows(model, key):
    with fake(CHAT, Says("Hi"), model=model) as server:
        await Adapter(server.config(max_output_tokens=50)).ask()
    assert [name for name in server.requests[0].body if name.startswith("max")] == [key]


@pytest.mark.parametrize(
    ("format", "answer", "kind"),
    [
        (CHAT, Raw([delta("stop", refusal="No.")]), ErrorClass.REFUSAL),
        (CHAT, Says(calls=[("a", {})], stop="abort"), ErrorClass.SERVICE),
        (CHAT, Says(stop="function_call_filter: MALFORMED_FUNCTION_CALL"), ErrorClass.UNFINISHED),
        (CHAT, Raw([delta("length", content="Hal"), delta("stop")]), ErrorClass.OUTPUT_LIMIT),
        (CHAT, Says("I will pay now.", stop="tool_calls"), ErrorClass.UNFINISHED),
        ("anthropic", Says(calls=[("a", {})], stop="schema_enforcement_failed"), ErrorClass.UNFINISHED),
        ("anthropic", Says("Hi", stop="model_context_window_exceeded"), ErrorClass.TOO_LONG),
        (
            "openai",
            Raw([{"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}]),
            ErrorClass.RATE_LIMIT,
        ),
    ],
)
async def test_a_formats_own_ways_of_stopping_have_their_classes(format, answer, kind):
    assert (await failure_of(format, answer)).kind is kind


@pytest.mark.parametrize("stop", ["STOP", "eos", "eos_token", "end_turn"])
async def test_other_servers_words_for_a_whole_answer_are_known(stop):
    assert (await reply_to(CHAT, Says("Hi", stop=stop))).message.text == "Hi"


async def test_openrouters_reasoning_details_go_back_whole():
    with fake(CHAT, Says(calls=[("a", {})], signed=True), model="anthropic/claude-opus-5.5") as server:
        adapter = Adapter(server.config())
        message = (await adapter.ask(tools=[tool("a")])).message
        await adapter.ask(HELLO, message, *results(message), tools=[tool("a")])
    assert server.requests[1].messages[1].signed


def completed(*texts):
    items = [{"type": "message", "phase": phase, "content": [{"type": "output_text", "text": t}]} for phase, t in texts]
    return Raw([{"type": "response.completed", "response": {"output": items}}])


async def test_commentary_goes_back_with_its_phase_and_stays_out_of_a_structured_answer():
    with fake("openai", completed(("commentary", "Let me see. "), ("final_answer", "{}"))) as server:
        adapter = Adapter(server.config())
        message = (await adapter.ask()).message
        structured = (await adapter.ask(HELLO, message, HELLO, schema={"type": "object"})).message
    assert (message.text, structured.text) == ("Let me see. {}", "{}")
    assert [item.get("phase") for item in server.requests[1].body["input"][1:3]] == ["commentary", "final_answer"]


async def test_an_answer_that_fills_the_limit_is_cut_off_if_the_server_has_no_way_to_say():
    event = {"type": "response.completed", "response": {"usage": {"input_tokens": 5, "output_tokens": 20}}}
    assert (await failure_of("openai", Raw([event]), max_output_tokens=20)).kind is ErrorClass.OUTPUT_LIMIT
    assert (await reply_to("openai", Says("Hi", output_tokens=20), max_output_tokens=20)).message.text == "Hi"
