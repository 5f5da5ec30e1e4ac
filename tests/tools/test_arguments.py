"""Arguments as their schema declares them: exact digits, and fields that were encoded twice."""

import json
import pickle
from decimal import Decimal
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from roundel import tool
from roundel_contracts.tool_calls import Returned
from roundel_core.expressions.conditions import holds
from roundel_core.expressions.schemas import schema_errors
from roundel_project.yaml_parser import read_yaml
from roundel_values.json_values import BadValue, as_text, digest, parse
from tests.tools.test_write_gate import of_schema

LONG = "2.000000000000000075"


class Line(BaseModel):
    price: Decimal
    tags: list[str] = []


@tool
def order(
    amount: Decimal = Decimal(0),
    lines: list[Line] | None = None,
    fees: dict[str, tuple[int, Decimal]] | None = None,
    rate: float = 0,
    count: int | None = 0,
    note: str | list[str] = "",
    size: Literal["small", "large"] = "small",
    anything: Any = None,
    either: Decimal | float = 0,
):
    given = {name: value for name, value in locals().items() if value and value != "small"}
    return " ".join(f"{value!r}" for value in given.values())


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,25})\.[0-9]{1,25}(e-?[0-9]{1,2})?", fullmatch=True))
def test_a_number_keeps_its_digits_through_a_contract(text):
    carried = Returned.from_bytes(Returned(result=parse(f'{{"a": [{text}]}}')).to_bytes())
    for value in (carried.result, carried.to_value()["result"], pickle.loads(pickle.dumps(carried.result))):
        assert Decimal(str(value["a"][0])).as_tuple() == Decimal(text).as_tuple()
    assert json.loads(carried.to_bytes(), parse_float=Decimal)["result"] == {"a": [Decimal(text)]}


def test_text_and_yaml_keep_digits():
    written = read_yaml(f"[10.50, {LONG}, +.50, 1., 1.5, '1.50', 1e999, 1.0e999]").value
    assert as_text(written) == f'[10.50,{LONG},0.50,1.0,1.5,"1.50","1e999","1.0e999"]'


@pytest.mark.parametrize("text", ["1e999", "1e-99999999999999999999999", "0." + "1" * 5000])
def test_a_number_past_all_bounds_is_refused(text):
    with pytest.raises(BadValue, match="not a number that JSON can hold"):
        parse(text)


def test_digests_and_conditions_go_by_the_exact_value():
    assert digest(parse("[10.50, 1e2]")) == digest([10.5, 100.0])
    assert digest(parse(LONG)) == digest(parse(f"{LONG}0")) != digest(2.0)
    assert holds({"a": {"$gt": 2}}, {"a": parse(LONG)}) and not holds({"a": 2.0}, {"a": parse(LONG)})


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        (f'{{"amount": {LONG}}}', f"Decimal('{LONG}')"),
        ('{"amount": 10.50, "rate": 10.50, "anything": [10.50]}', "Decimal('10.50') 10.5 [10.5]"),
        (f'{{"either": {LONG}}}', f"Decimal('{LONG}')"),
        ('{"count": 12345678901234567890.0}', "12345678901234567890"),
        ('{"lines": "[{\\"price\\": 1.10}]"}', "[Line(price=Decimal('1.10'), tags=[])]"),
        ('{"lines": ["{\\"price\\": 1, \\"tags\\": \\"[]\\"}"]}', "[Line(price=Decimal('1'), tags=[])]"),
        ('{"fees": {"a": "[1, 2.50]"}, "note": "[1]", "anything": "{}"}', "{'a': (1, Decimal('2.50'))} '[1]' '{}'"),
        (json.dumps({"fees": json.dumps('{"a": [1, 2]}')}), "{'a': (1, Decimal('2'))}"),
        ('{"count": "null", "size": "\\"large\\""}', "'large'"),
    ],
)
async def test_a_python_tool_gets_what_was_meant(use, sent, received):
    assert (await use(order, parse(sent))).result == received


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (f'{{"count": {LONG}}}', "count"),
        ('{"lines": "[{\\"price\\": 1}"}', "lines: Give a list"),
        ('{"lines": "{}"}', "lines: Give a list"),
        ('{"lines": "[{}]"}', "price: This key is required"),
        (json.dumps({"lines": "[" * 100_000}), "lines: Give a list"),
    ],
    ids=lambda each: each[:30],
)
async def test_what_does_not_fit_even_so_is_refused(use, sent, words):
    error = (await use(order, parse(sent))).error
    assert (error.code, words in error.message) == ("invalid_arguments", True)


async def test_a_review_and_the_gate_see_what_was_meant(use):
    async def asked(text):
        return await use(order, parse(text), {})

    first = await asked(f'{{"amount": {LONG}, "lines": "[{{\\"price\\": 1.10}}]"}}')
    assert first.arguments == {"amount": LONG, "lines": [{"price": "1.10", "tags": []}]}
    assert (await asked(f'{{"amount": "{LONG}0", "lines": [{{"price": 1.1}}]}}')).identity == first.identity
    assert (await asked('{"amount": 2.0, "lines": [{"price": 1.1}]}')).identity != first.identity


SCHEMA = {
    "type": "object",
    "$defs": {"ids": {"type": "array", "items": {"type": "integer"}}, "loop": {"$ref": "#/$defs/ids"}},
    "properties": {
        "ids": {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "null"}]},
        "flag": {"type": "boolean"},
        "body": {"type": "string"},
        "where": {"type": "object", "additionalProperties": {"type": "number"}},
        "amount": {"anyOf": [{"type": "number"}, {"type": "string"}]},
    },
}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ('{"ids": "[1, \\"2\\"]", "flag": "true", "body": "{}"}', {"ids": [1, 2], "flag": True, "body": "{}"}),
        ('{"where": "{\\"a\\": 1.50}", "other": "[1]"}', {"where": {"a": 1.5}, "other": "[1]"}),
        (f'{{"amount": {LONG}, "ids": [12345678901234567890.0]}}', {"amount": LONG, "ids": [12345678901234567890]}),
        ('{"amount": 10.50}', {"amount": 10.5}),
    ],
)
async def test_a_server_or_a_plugin_gets_what_its_schema_declares(use, sent, received):
    assert (await use(of_schema(SCHEMA), parse(sent))).result == received


async def test_a_server_is_never_sent_a_rounded_number(use):
    for sent in (f'{{"where": {{"a": {LONG}}}}}', f'{{"other": [{LONG}]}}'):
        error = (await use(of_schema(SCHEMA), parse(sent))).error
        assert (error.code, f"{LONG} would reach this tool rounded to 2.0" in error.message) == (
            "invalid_arguments",
            True,
        )


async def test_a_schema_of_an_old_draft_that_does_not_say_so_is_applied(use):
    old = of_schema(
        {"properties": {"$n": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True}}}
    )
    assert (await use(old, {"$n": 2})).result == {"$n": 2}
    assert [(await use(old, sent)).error.code for sent in ({"$n": 0}, {})] == ["invalid_arguments"] * 2


@pytest.mark.parametrize(
    ("format", "good", "bad"),
    [
        ("date", "2030-02-28", "2030-02-30"),
        ("date-time", "2030-01-31T09:00:00Z", "2030-01-31 9am"),
        ("time", "09:00:00+01:00", "25:00:00Z"),
        ("duration", "P3D", "3 days"),
        ("email", "ada@example.com", "ask @ada"),
        ("uri", "https://example.com/a", "see the site"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        ("hostname", "example.com", "a b"),
        ("ipv4", "192.0.2.1", "192.0.2.256"),
    ],
)
def test_a_schemas_formats_are_checked_at_any_depth(format, good, bad):
    schema = {"items": {"$ref": "#/$defs/it"}, "$defs": {"it": {"format": format}}}
    assert [flaw.field for flaw in schema_errors([good, None, bad], schema)] == ["[2]"]
    assert not schema_errors([bad], schema, formats=False) and not schema_errors(bad, {"format": "the-authors-own"})
