"""No tool's schema, however odd, makes a provider refuse the request."""

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from roundel_contracts.conversation import ToolSpec
from roundel_models.wire.tool_schemas import wire_schema
from tests.support.adapters import HELLO, Adapter, each_format, fake, results, tool
from tests.support.fake_exchange import check_anthropic_tool, check_openai_tool
from tests.support.fake_models import Says

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def having(**properties):
    return {"type": "object", "properties": properties}


CARD = having(by={"const": "card"}, number=TEXT) | {"required": ["by", "number"]}
BANK = having(by={"const": "bank"}, iban=TEXT, note=TEXT) | {"required": ["by", "iban"]}
ODD = {
    "a tuple": (having(at=TypeAdapter(tuple[int, str]).json_schema()), {"at": [1, "a"]}, {"at": ["a", 1]}),
    "a bare array": (having(all={"anyOf": [{"type": ["array", "null"]}]}), {"all": [1]}, {"all": 1}),
    "draft 7": (having(at={"type": "array", "items": [NUMBER, TEXT]}), {"at": [1, "a"]}, {"at": ["a", 1]}),
    "draft 4": (having(n=NUMBER | {"minimum": 0, "exclusiveMinimum": True}), {"n": 1}, {"n": 0}),
    "draft 3": (having(n={"type": "int", "required": True}, any={"type": "any"}), {"n": 1, "any": []}, {}),
    "alternatives": ({"anyOf": [CARD, BANK]}, {"by": "bank", "iban": "x"}, {"by": "bank", "iban": 1}),
    "parts": ({"allOf": [{"$ref": "#/definitions/a"}, having(n=NUMBER)], "definitions": {"a": CARD}},
              {"by": "card", "number": "1", "n": 1}, {"by": "card"}),
    "a circle": ({"oneOf": [{"$ref": "#"}, {"$ref": "#"}], "properties": {"n": NUMBER}}, {"n": 1}, {"n": "1"}),
    "a pattern": (having(a=TEXT | {"pattern": r"\p{L}+", "description": None}), {"a": "é"}, {"a": 1}),
    "references": (having(**{"$a": NUMBER}, b={"$ref": "#/properties/$a"}, c={"$ref": "#/no"}), {"b": 1}, {"b": ""}),
}  # fmt: skip


def spec(schema, name="odd"):
    return ToolSpec(name=name, description="", parameters=schema, effect="read")


@pytest.mark.parametrize(("schema", "right", "wrong"), ODD.values(), ids=ODD)
def test_an_odd_schema_still_tells_right_arguments_from_wrong(schema, right, wrong):
    validator = Draft202012Validator(wire_schema(schema).schema)
    assert (validator.is_valid(right), validator.is_valid(wrong)) == (True, False)


def test_alternatives_say_which_arguments_go_together():
    schema = wire_schema({"anyOf": [CARD, BANK]}).schema
    assert (list(schema["properties"]), schema["required"]) == (["by", "number", "iban", "note"], ["by"])
    assert '(by="card", number) or (by="bank", iban, note?)' in schema["description"]


def test_a_usual_schema_is_sent_as_it_is():
    schema = having(card={"$ref": "#/$defs/Card"}, definitions={"type": "array", "items": TEXT, "default": None})
    schema |= {"additionalProperties": False, "$defs": {"Card": CARD}}
    assert wire_schema(schema).schema == schema


@each_format
async def test_providers_take_every_odd_schema_that_they_would_refuse_as_it_is(format):
    with fake(format, Says("Hi")) as server:
        adapter = Adapter(server.config())
        await adapter.ask(tools=[spec(schema, name) for name, (schema, _, _) in ODD.items()])
        for name in ("draft 7", "alternatives", "references" if format == "anthropic" else "a tuple"):
            body = adapter.provider.request(adapter.prompt(tools=[tool("a")]))
            function = body["tools"][0].get("function", body["tools"][0])
            function["input_schema" if format == "anthropic" else "parameters"] = ODD[name][0]
            url, headers = server.url + server.wire.PATH, {"anthropic-version": "any"}
            assert httpx2.post(url, json=body, headers=headers).status_code == 400


@each_format
async def test_argument_names_that_providers_forbid_are_mapped_there_and_back(format):
    names = ["$top", "@top", "filter[id]", "金额", "x" * 65]
    tools = [spec(having(top=TEXT, rows={"type": "array", "items": having(**dict.fromkeys(names, NUMBER))}))]
    with fake(format) as server:
        shown = wire_schema(tools[0].parameters).schema["properties"]["rows"]["items"]["properties"]
        sent = {"top": "$top", "rows": [{name: nth for nth, name in enumerate(shown)}]}
        server.answer = lambda request: Says(calls=[("odd", sent)], signed=True)
        adapter = Adapter(server.config())
        message = (await adapter.ask(tools=tools)).message
        await adapter.ask(HELLO, message, *results(message), tools=tools)
    assert message.tool_calls[0].arguments == {"top": "$top", "rows": [{name: n for n, name in enumerate(names)}]}
    said = server.requests[1].messages[1]
    assert (said.tool_calls, said.signed) == ([("odd", sent)], True)


KEYWORDS = (
    "type properties required items prefixItems additionalItems additionalProperties anyOf oneOf allOf not $ref $defs "
    "enum const pattern minimum exclusiveMinimum maxItems multipleOf description nullable patternProperties $schema $id"
)
WORDS = st.sampled_from(["array", "object", "Text", "#", "#/$defs/type", "#/properties/$id", "(", 0, -1.5, True, None])
KEYS = st.sampled_from(KEYWORDS.split())
ANYTHING = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=12)


@settings(max_examples=100, deadline=None)
@given(st.dictionaries(KEYS, ANYTHING, max_size=6))
def test_anything_at_all_becomes_a_schema_that_providers_take(schema):
    check_anthropic_tool(wire_schema(schema).schema)
    check_openai_tool(wire_schema(schema).schema)
