"""A conversation that a client has kept becomes one that every provider takes."""

from types import SimpleNamespace

from roundel_contracts.conversation import UserMessage
from roundel_contracts.events.run import RunStarted
from roundel_core.agent.conversation import History, history_before
from tests.attachments.samples import picture
from tests.core.story import assert_valid

THREAD = History((UserMessage(text="Earlier."),), failed_runs=("run_1",))


def told(*turns):
    start = RunStarted.from_bytes(RunStarted(target="a", definitions={}, history=turns).to_bytes())
    history = history_before(start, THREAD, ["pay"])
    assert history.failed_runs == THREAD.failed_runs
    assert_valid(SimpleNamespace(messages=[*history.messages, UserMessage(text="And now?")]))
    return [(message.role, message.text) for message in history.messages]


def calls(name, id="1"):
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "name": name, "arguments": {"n": 1}}]}


def result(text, id="1"):
    return {"role": "tool", "content": text, "call_id": id}


def test_a_history_replaces_the_threads_even_if_it_is_empty():
    assert told() == []
    assert history_before(RunStarted(target="a", definitions={}), THREAD) is THREAD


def test_a_greeting_is_not_the_first_message_and_a_blank_message_is_none():
    turns = told(
        {"role": "assistant", "content": "Hello."},
        {"role": "assistant", "content": " "},
        {"role": "user", "content": ""},
    )
    assert turns == [("user", "Begin."), ("assistant", "Hello.")]


def test_a_result_that_a_client_kept_reaches_the_model_without_its_base64():
    scan = picture()
    turns = told({"role": "user", "content": "Pay."}, calls("pay"), result(f"Paid: {scan.url}"))
    assert turns[2] == ("tool", f"Paid: [{len(scan.read_bytes())} bytes of image/png]")


def test_each_call_is_followed_by_its_own_result_whatever_the_client_kept():
    asks = {"role": "user", "content": "Pay."}
    turns = told(asks, calls("pay"), asks, result("first"), calls("pay"), result("stray", "2"))
    assert [role for role, _ in turns] == ["user", "assistant", "tool", "user", "assistant", "tool"]
    assert (turns[2][1], "not known" in turns[5][1]) == ("first", True)


def test_a_call_of_a_tool_that_the_agent_lacks_is_told_as_text():
    turns = told({"role": "user", "content": "Look."}, calls("look"), result("42"))
    assert turns[1:] == [("assistant", '[Called look with {"n":1}. Result: 42]')]
