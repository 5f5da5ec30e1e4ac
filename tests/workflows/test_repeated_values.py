"""A large value that many of a workflow's steps are given is sent and held once."""

from roundel_contracts.activations import Command, RequestedStep, WorkflowDecision
from roundel_service.repeated_values import deduplicate, expand

TEXT, ROWS = "t" * 100_000, [{"n": n} for n in range(10_000)]


def decision_with(inputs, value=None):
    asked = RequestedStep(what="call look", digest="", where="")
    return WorkflowDecision(
        commands=tuple(Command(kind="call", name="look", asked=asked, input=each, value=value) for each in inputs)
    )


def test_a_value_that_a_hundred_calls_get_is_sent_once_and_shared():
    decision = decision_with({"text": TEXT, "n": n} for n in range(100))
    sent = deduplicate(decision).to_bytes()
    assert len(sent) < 1.5 * len(TEXT)
    received = expand(WorkflowDecision.from_bytes(sent))
    assert received == decision
    assert len({id(command.input["text"]) for command in received.commands}) == 1


def test_repeats_inside_repeats_and_values_that_only_look_equal_come_back_exactly():
    nested = {"0": [TEXT, None, ROWS], "1": TEXT}
    decision = decision_with([nested, nested, [ROWS, 1], [ROWS, True], [ROWS, 1.0], TEXT, TEXT + "!", None], TEXT)
    sent = deduplicate(decision).to_bytes()
    assert sent.count(TEXT.encode()) == 2 and sent.count(b'"n":9999') == 1
    assert expand(WorkflowDecision.from_bytes(sent)).to_bytes() == decision.to_bytes()
