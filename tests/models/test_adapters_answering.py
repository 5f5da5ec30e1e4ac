"""What every adapter does with a good answer."""

import asyncio
import itertools
import json
import threading

import pytest

from roundel_contracts.conversation import AssistantMessage, Usage, UserMessage
from tests.support.adapters import HELLO, Adapter, each_format, fake, reply_to, results, tool
from tests.support.fake_models import Says
from tests.support.waiting import until

pytestmark = each_format
IMAGES = ("data:image/png;base64,AAAA", "https://example.com/cat.png")


async def test_text_is_streamed_and_usage_counts_the_cache_as_input(format):
    with fake(format, Says("One two three", cached_tokens=20, cache_write_tokens=30)) as server:
        adapter = Adapter(server.config())
        message, usage = await adapter.ask(UserMessage(text="Count. " * 100))
    assert (adapter.pieces, message) == (["One", " two", " three"], AssistantMessage(text="One two three"))
    ((sent, received),) = server.billed
    assert usage == Usage(input_tokens=sent, output_tokens=received, cached_tokens=20, cache_write_tokens=30)


async def test_a_piece_arrives_before_the_next_is_written(format):
    arrived = threading.Event()

    def words():
        yield "first"
        yield " second" if arrived.wait(30) else " too late"

    with fake(format, Says(words())) as server:
        adapter = Adapter(server.config())
        reply = await adapter.provider.complete(adapter.prompt(), lambda piece: arrived.set())
    assert reply.message.text == "first second"


async def test_usage_that_is_not_reported_is_unknown_and_not_zero(format):
    assert (await reply_to(format, Says("Hi", usage=False))).usage is None


async def test_half_characters_are_joined_or_replaced_and_line_separators_stay(format):
    with fake(format, Says(["a\ud83d", "\ude00\x00\u2028", "\ud800b"], signed=True)) as server:
        adapter = Adapter(server.config())
        message = (await adapter.ask()).message
    assert message.text == "".join(adapter.pieces) == "a😀\x00\u2028\ufffdb"
    assert AssistantMessage.from_bytes(message.to_bytes()) == message


async def test_the_request_shown_is_the_request_sent(format):
    with fake(format, Says("Looking", [("a.b", {"n": 1})], signed=True), Says("{}")) as server:
        adapter = Adapter(server.config(max_output_tokens=99, options={"metadata": {"user_id": "ü"}}))
        more = {"tools": [tool("a.b")], "schema": {"type": "object", "properties": {"n": {"type": "integer"}}}}
        first = (await adapter.ask(**more)).message
        prompt = adapter.prompt(HELLO, first, *results(first), UserMessage(text="And?", images=IMAGES), **more)
        await adapter.provider.complete(prompt, adapter.pieces.append)
    sent = server.requests[-1]
    assert sent.body == type(adapter.provider).request(prompt)
    assert (sent.system, sent.max_tokens, sent.body["metadata"]) == ("Be brief.", 99, {"user_id": "ü"})
    assert sent.messages[-1].images == list(IMAGES)


async def test_calls_come_out_in_order_and_their_results_go_back(format):
    calls = [("add", {"n": 1}), ("add", {"n": 2}), ("now", {})]
    with fake(format, Says("On it.", calls), Says("Done")) as server:
        adapter, tools = Adapter(server.config()), [tool("add"), tool("now")]
        message = (await adapter.ask(tools=tools)).message
        await adapter.ask(HELLO, message, *results(message), tools=tools)
    assert [(call.name, call.arguments) for call in message.tool_calls] == calls
    _, said, *answers = server.requests[1].messages
    assert (said.text, said.tool_calls, [each.role for each in answers]) == ("On it.", calls, ["tool"] * 3)


async def test_names_that_providers_forbid_are_mapped_there_and_back(format):
    names = ["files.read", "files_read", "files/read", "größe", "x" * 127 + "a", "x" * 127 + "b"]
    with fake(format) as server:
        server.answer = lambda request: Says(calls=[(name, {}) for name in request.tools])
        adapter, tools = Adapter(server.config()), list(map(tool, names))
        message = (await adapter.ask(tools=tools)).message
        await adapter.ask(HELLO, message, *results(message), tools=tools)
    assert [call.name for call in message.tool_calls] == names
    assert [name for name, _ in server.requests[1].messages[1].tool_calls] == server.requests[1].tools


async def test_arguments_that_were_encoded_twice_are_an_object(format):
    arguments = {"note": '{"n": "é\\n"}'}
    message = (await reply_to(format, Says(calls=[("add", json.dumps(json.dumps(arguments)))]))).message
    assert message.tool_calls[0].arguments == arguments


@pytest.mark.parametrize("arguments", ['{"n": ', "[1]", '{"n": NaN}', '"[1]"', '"words"'])
async def test_arguments_that_are_no_object_are_kept_as_text_and_not_sent_back(format, arguments):
    with fake(format, Says(calls=[("add", arguments)], signed=True), Says("Sorry")) as server:
        adapter, tools = Adapter(server.config()), [tool("add")]
        message = (await adapter.ask(tools=tools)).message
        await adapter.ask(HELLO, message, *results(message), tools=tools)
    assert message.tool_calls[0].arguments == arguments
    assert server.requests[1].messages[1].tool_calls == [("add", {})]


async def test_a_prompt_is_marked_for_the_cache_only_if_caching_is_on(format):
    with fake(format, Says("Hi")) as server:
        for caching in (True, False):
            await Adapter(server.config(caching=caching)).ask()
    marks = {"openai": {"prompt_cache_key"}, "anthropic": {"cache_control"}, "openai-compatible": set()}
    on, off = (request.body for request in server.requests)
    assert (on.keys() - off.keys(), "cache" in str(off)) == (marks[format], False)


async def test_one_connection_serves_one_call_after_another(format):
    seen = set()
    with fake(format) as server:
        server.answer = lambda request: seen.update(server.connections) or Says("Hi")
        adapter = Adapter(server.config())
        for _ in range(10):
            await adapter.ask()
    assert len(seen) <= 2


async def test_cancelling_closes_the_connection(format):
    with fake(format, Says(itertools.repeat("more "))) as server:
        adapter, began = Adapter(server.config(max_output_tokens=10**9)), asyncio.Event()
        call = asyncio.create_task(adapter.provider.complete(adapter.prompt(), lambda piece: began.set()))
        await began.wait()
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert await asyncio.to_thread(until, lambda: not server.connections)
