"""Whatever the conversation and the schema, the request is one that the provider takes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import validate

from roundel_contracts.conversation import AssistantMessage, ToolCall, ToolMessage, UserMessage
from tests.support.adapters import HELLO, Adapter, each_format, fake, results, tool
from tests.support.fake_models import FORMATS, Says

pytestmark = each_format
TOOLS = [tool("add")]

texts = st.sampled_from(["", " \n", "Hi", "\x00"])
ids = st.sampled_from(["", "1", "2", "functions.add:0", "x" * 200])
names, arguments = st.sampled_from(["add", "", "no such.tool"]), st.sampled_from([{}, {"n": 1}, '{"n', None])
calls = st.lists(st.builds(ToolCall, id=ids, name=names, arguments=arguments), max_size=3).map(tuple)
messages = st.one_of(
    st.builds(UserMessage, text=texts, images=st.sampled_from([(), ("data:image/jpg;base64,AAAA",)])),
    st.builds(AssistantMessage, text=texts, tool_calls=calls, opaque=st.none()),
    st.builds(ToolMessage, call_id=ids, text=texts, is_error=st.booleans()),
)


def test_any_history_gives_a_valid_request_with_every_call_in_it(format):
    with fake(format) as server:
        adapter = Adapter(server.config())

    @settings(max_examples=300, deadline=None)
    @given(st.lists(messages, max_size=8), st.sampled_from([[], TOOLS]), texts)
    def check(history, tools, system):
        body = adapter.provider.request(adapter.prompt(*history, tools=tools, system=system))
        request = server.wire.read(body, {"anthropic-version": "any"})
        made = sum(len(getattr(message, "tool_calls", ())) for message in history)
        assert (sum(len(turn.tool_calls) for turn in request.messages), len(request.tools)) == (made, len(tools))

    check()


def test_a_provider_is_not_told_whether_a_tool_may_repeat_its_writes(format):
    with fake(format) as server:
        adapter = Adapter(server.config())
    repeating = [each.model_copy(update={"repeat_writes": True}) for each in TOOLS]
    plain, marked = (adapter.provider.request(adapter.prompt(tools=tools)) for tools in (TOOLS, repeating))
    assert marked == plain


async def test_what_the_user_says_amid_results_follows_them_and_nothing_is_lost(format):
    asked = AssistantMessage(tool_calls=tuple(ToolCall(id=id, name="add", arguments={}) for id in "ab"))
    a, b = ToolMessage(call_id="a", text="A"), ToolMessage(call_id="b", text="B")
    history = HELLO, AssistantMessage(), HELLO, asked, b, UserMessage(text="Stop"), a, UserMessage(text="Now")
    with fake(format, Says("Hi")) as server:
        await Adapter(server.config()).ask(*history, tools=TOOLS)
    assert [turn.text for turn in server.requests[0].messages] == ["Hello\n\nHello", "", "A", "B", "Stop\n\nNow"]


async def converse(adapter, turns, history=(HELLO,), **more):
    for _ in range(turns):
        message = (await adapter.ask(*history, tools=TOOLS, **more)).message
        history = (*history, message, *results(message))
    return history


def signed(server):
    return [turn.signed for turn in server.requests[-1].messages if turn.role == "assistant"]


@pytest.mark.parametrize("text", ["", "Adding."])
async def test_reasoning_goes_back_unchanged_also_from_a_new_adapter(format, text):
    with fake(format, Says(text, [("add", {"z": 1.5, "a": "é"}), ("add", {})], signed=True)) as server:
        history = await converse(Adapter(server.config()), 2)
        await converse(Adapter(server.config()), 1, (*history, UserMessage(text="Hurry")))
    assert signed(server) == [True, True]
    assert history[1].opaque.bound == (format == "anthropic")
    assert "Adding" not in str(history[1].opaque.data)


@pytest.mark.parametrize("other", FORMATS)
async def test_another_model_takes_over_and_gets_no_reasoning(format, other):
    answer = Says("Adding.", [("add", {})], signed=True)
    with fake(format, answer) as first, fake(other, answer, model="other") as second:
        history = await converse(Adapter(first.config()), 1)
        history = await converse(Adapter(second.config()), 1, history)
        await converse(Adapter(first.config()), 1, history)
    assert (signed(second), signed(first)) == ([False], [True, False])


@pytest.mark.parametrize("change", ["system", "summary"])
async def test_bound_reasoning_is_left_out_once_what_came_before_it_has_changed(format, change):
    with fake(format, Says(calls=[("add", {})], signed=True)) as server:
        adapter = Adapter(server.config())
        history = await converse(adapter, 1)
        if change == "system":
            await converse(adapter, 2, history, system="Be kind.")
        else:
            await converse(adapter, 2, (UserMessage(text="In short: hello"), *history[1:]))
    assert signed(server) == [format != "anthropic", True]


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


NUMBER = {"type": "integer", "minimum": 1, "maximum": 9}
ENFORCED = {
    "limits": (holding(n=NUMBER, s={"type": "string", "maxLength": 3, "format": "iri"}), {"n": 1, "s": "a"}),
    "an optional key": ({**holding(n=NUMBER, m=NUMBER), "required": ["n"]}, {"n": 1}),
    "a reference": ({**holding(n={"$ref": "#/$defs/N"}), "$defs": {"N": holding(m=NUMBER)}}, {"n": {"m": 1}}),
    "choices": (holding(a={"enum": ["x", 1, None]}, b={"type": ["string", "null"]}), {"a": None, "b": "b"}),
    "keys named as keywords": (
        holding(type={"type": "array", "items": NUMBER}, allOf=NUMBER),
        {"type": [], "allOf": 1},
    ),
}
LEFT_TO_THE_PROMPT = {
    "a list": {"type": "array", "items": NUMBER},
    "anything": holding(n={}),
    "an open object": holding(n={"type": "object"}),
    "a map": holding(n={"type": "object", "additionalProperties": NUMBER}),
    "recursion": {**holding(n={"$ref": "#/$defs/N"}), "$defs": {"N": holding(n={"$ref": "#/$defs/N"})}},
    "a circle": {**holding(n={"$ref": "#/$defs/N"}), "$defs": {"N": {"$ref": "#/$defs/N"}}},
    "a union at the top": {"anyOf": [holding(n=NUMBER), holding(m=NUMBER)]},
}


@pytest.mark.parametrize(("schema", "value"), ENFORCED.values(), ids=ENFORCED)
async def test_the_provider_is_given_the_shape_of_the_answer(format, schema, value):
    with fake(format, Says("{}")) as server:
        await Adapter(server.config()).ask(schema=schema)
    sent = server.requests[0].schema
    validate(value, sent)
    assert (list(sent["properties"]), sent["required"]) == (list(schema["properties"]), schema["required"])


@pytest.mark.parametrize("schema", LEFT_TO_THE_PROMPT.values(), ids=LEFT_TO_THE_PROMPT)
async def test_a_schema_that_strict_mode_would_refuse_is_not_sent(format, schema):
    with fake(format, Says("{}")) as server:
        await Adapter(server.config()).ask(schema=schema)
    assert server.requests[0].schema is None


async def test_a_schema_never_costs_the_tools_and_needs_a_model_that_can_keep_to_one(format):
    with fake(format, Says("{}")) as server:
        adapter = Adapter(server.config())
        await adapter.ask(schema=holding(n=NUMBER), tools=TOOLS)
        await adapter.ask(schema=holding(n=NUMBER), json_mode=False)
    assert (server.requests[0].tools, server.requests[1].schema) == (["add"], None)


async def test_options_are_merged_into_what_the_adapter_sets_and_null_removes_a_key(format):
    options = {"text": {"verbosity": "low"}, "output_config": {"effort": "low"}, "stream_options": None, "stream": 0}
    with fake(format, Says("{}")) as server:
        await Adapter(server.config(options=options)).ask(schema=holding(n=NUMBER))
    (request,) = server.requests
    assert (request.body["text"]["verbosity"], request.body["output_config"]["effort"]) == ("low", "low")
    assert (bool(request.schema), "stream_options" in request.body) == (True, False)
