"""A call whose tool changes while it waits for approval says that it cannot run, and loses nothing."""

import pytest

from tests.history.conftest import code_of
from tests.support.deployment import call, team
from tests.support.waiting import until


def tool_file(signature):
    return {"tools/wire.py": f"from roundel import tool\n\n@tool\ndef {signature}:\n    return 'wired'\n"}


AS_IT_WAS = tool_file("wire(cents: int)")


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", files=AS_IT_WAS, configuration={"permissions": {"tools": {"wire": "ask"}}})


def change(roundel, files, review, *, runs):
    roundel.write(files)
    return until(lambda: ("approve" in (now := roundel.client.reviews.get(review.id)).options) == runs and now)


@pytest.mark.parametrize(
    ("signature", "reason"),
    [
        ("send_wire(cents: int)", "wire was renamed or removed"),
        ("wire(cents: int, iban: str)", "wire now requires iban"),
        ("wire()", "wire no longer takes cents"),
    ],
)
@pytest.mark.long
def test_it_says_so_wherever_it_is_shown_and_can_be_approved_once_the_tool_is_back(roundel, signature, reason):
    run = roundel.run(team(call("wire", cents=1), call("wire", cents=2), strategy="parallel", reviews_at_once=1))
    (first,) = roundel.pending(run)
    marked = change(roundel, tool_file(signature), first, runs=False)
    assert (reason in marked.message, reason in marked.context["cannot_run"]) == (True, True)
    assert roundel.pending(run) == [marked] == list(roundel.client.runs.get(run.id).reviews)
    assert reason in roundel.cli("reviews", "show", first.id).stdout
    assert code_of(lambda: roundel.client.reviews.decide(first.id, "approve")) == "call_cannot_run"

    assert change(roundel, AS_IT_WAS, first, runs=True) == first
    roundel.client.reviews.decide(first.id, "approve")
    (second,) = roundel.pending(run)
    roundel.client.reviews.decide(second.id, "approve")
    assert roundel.ended(run).status == "succeeded"


def test_a_breakpoint_before_the_call_says_so_too(roundel):
    (stop,) = roundel.pending(roundel.run(team(call("wire", cents=1) | {"breakpoints": ["before_task"]})))
    marked = change(roundel, tool_file("wire(cents: int, iban: str)"), stop, runs=False)
    assert (marked.kind, marked.context["cannot_run"]) == ("before_task", "wire now requires iban.")
    assert change(roundel, AS_IT_WAS, stop, runs=True) == stop


def test_a_call_that_waited_in_the_queue_is_never_offered_for_approval(roundel):
    members = [call("wire", cents=cents) | {"on_error": "continue"} for cents in (1, 2)]
    run = roundel.run(team(*members, strategy="parallel", reviews_at_once=1))
    (first,) = roundel.pending(run)
    change(roundel, tool_file("send_wire(cents: int)"), first, runs=False)
    roundel.client.reviews.decide(first.id, "reject")
    (second,) = roundel.pending(run)
    assert (second.id != first.id, second.options) == (True, ("reject", "abort"))
    change(roundel, AS_IT_WAS, second, runs=True)
