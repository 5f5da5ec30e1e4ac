import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from roundel_contracts.definitions import Agent, Member
from roundel_contracts.events import PAYLOADS, Event, Payload, UnknownEvent, decode
from roundel_contracts.events.run import StepSucceeded
from roundel_contracts.records import CloudEvent, Head, Record
from roundel_core.error_messages import explain
from roundel_values.json_values import BadValue, clean, parse
from roundel_values.masking import mask
from tests.support.chains import first_broken


def chain():
    records, head = [], Head()
    for output in ("a", "b", "c"):
        event = Event(StepSucceeded(output=output), "team/x", "ada", time=datetime(2030, 1, 1, tzinfo=UTC))
        records.append(Record.seal(event, "default", "run_1", head, "", output.encode() * 16))
        head = records[-1].head
    return records


def test_the_hash_of_an_event_never_changes():
    assert chain()[-1].id == "095a3834caafdda154bb51ad6c675ff2"


@pytest.mark.parametrize("change", [{"payload": b'{"output":"B"}'}, {"actor": "eve"}, {"step": "y"}, {"type": "x"}])
def test_a_changed_event_breaks_the_chain_there(change):
    first, second, third = chain()
    assert first_broken([first, second, third]) is None
    assert first_broken([first, replace(second, **change), third]) == 2


def test_a_removed_event_breaks_the_chain_there():
    assert first_broken(chain()[::2]) == 2


def test_the_chain_verifies_with_all_payloads_erased_and_not_with_one():
    first, second, third = chain()
    erased = replace(second, payload=None, salt=None)
    assert first_broken([replace(each, payload=None, salt=None) for each in (first, second, third)]) is None
    assert first_broken([first, erased, third]) == 2
    assert CloudEvent.model_validate_json(erased.cloudevent()).erased


def test_an_old_version_is_upcast_and_a_newer_one_is_refused():
    class Paid(Payload, type="test.paid", version=2):
        cents: int

        @classmethod
        def upcast(cls, version, data):
            return {"cents": data["dollars"] * 100}

    try:
        assert decode("test.paid", 1, b'{"dollars": 5}') == Paid(cents=500)
        with pytest.raises(UnknownEvent, match="Upgrade"):
            decode("test.paid", 3, b"{}")
    finally:
        del PAYLOADS["test.paid"]


any_text = st.text(st.characters() | st.sampled_from("\0\ud800\udfff"), max_size=4)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None)
@given(any_json)
def test_a_cleaned_value_can_be_stored_and_comes_back_the_same(value):
    assert from_json(to_json(clean(value))) == clean(value)


def test_keys_that_differ_only_in_lone_surrogates_both_survive():
    assert list(parse(rb'{"\ud800": 1, "\ud801": 2}').values()) == [1, 2]


@pytest.mark.parametrize("text", ["NaN", "1e999", '{"a": 1, "a": 2}', "[" * 65 + "]" * 65, "[" * 100_000, "9" * 5000])
def test_what_is_not_plain_json_is_refused(text):
    with pytest.raises(BadValue):
        parse(text)


def test_fields_named_as_secrets_are_masked_and_counts_of_tokens_are_not():
    value = {"apiKey": 1, "x": [{"ACCESS_TOKEN": 2, "db-password": 3}], "max_tokens": 4, "secretary": 5}
    masked = {"apiKey": "***", "x": [{"ACCESS_TOKEN": "***", "db-password": "***"}], "max_tokens": 4, "secretary": 5}
    assert mask(value) == masked


@settings(derandomize=True, deadline=None, database=None)
@given(any_json)
def test_a_secret_of_any_shape_is_masked_in_json_within_text_however_often_that_was_quoted(value):
    said, shown = ({"a": "b", "db.password": secret, "max_tokens": 4} for secret in ([clean(value)], "***"))
    assert mask(f"Use {said!r}.") == f"Use {shown!r}."
    for _ in range(3):
        said, shown = json.dumps(said), json.dumps(shown)
        assert mask(f"Use {said}.") == f"Use {shown}."


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('{"token": -1.5, "api_key": "a\\"b\\\\", "n": 1}', '{"token": "***", "api_key": "***", "n": 1}'),
        ('{"token": {"cut": "of', '{"token": "***"'),
        ("{'a/token': b'x', 'db:password': ('u', ')')}", "{'a/token': '***', 'db:password': '***'}"),
        (json.dumps(repr({"token": "it's"})), json.dumps(repr({"token": "***"}))),
        ('The "password": it is wrong.', 'The "password": it is wrong.'),
    ],
)
def test_only_the_value_is_masked_in_text(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    ("model", "keys", "said"),
    [
        (Member, {"agent": "a", "for_each": 3}, "for_each: Give text, or a list here."),
        (Member, {"strategy": "conditional", "when": 3}, "when: Give keys with values, or text here."),
        (Member, {"agent": "a", "breakpoints": {"manual": [3]}}, "breakpoints.manual[0]: Give text here."),
        (Member, {"agent": "a", "str": 3}, "str: There is no key 'str'."),
        (Agent, {"name": "a", "reminders": {"context": {"above": "x"}}}, "reminders.context.above: Input should be a"),
    ],
)
def test_a_value_that_may_have_several_shapes_gets_one_message_and_no_python_type(model, keys, said):
    with pytest.raises(ValidationError) as raised:
        model.model_validate(keys)
    assert [str(each)[: len(said)] for each in explain(raised.value.errors(), model)] == [said]
