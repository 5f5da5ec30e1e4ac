"""How the terminal shows a review that is about earlier writes."""

import io
import sys
from datetime import datetime

import pytest
from rich.console import Console

from roundel_cli.terminal.review_display import show
from roundel_contracts.reviews import Review
from tests.support.reviews import EARLIER, about_a_call, barring, ended_badly, offering_retry
from tests.support.terminal import Terminal

ASK = """
import sys, types
from roundel_cli.terminal.review_prompt import ask
from roundel_contracts.reviews import Review

def decide(id, decision, **more):
    print("voted", decision, more.get("remember"))
    return review.model_copy(update={"status": "decided"})

review = Review.model_validate_json(sys.argv[1])
ask(types.SimpleNamespace(reviews=types.SimpleNamespace(decide=decide)), review)
"""


def shown(review):
    console = Console(file=io.StringIO(), markup=False, highlight=False, soft_wrap=True)
    show(Review.model_validate(review), console)
    return console.file.getvalue()


def asked(review):
    return Terminal([sys.executable, "-c", ASK, Review.model_validate(review).model_dump_json()])


def test_a_repeat_shows_where_and_when_the_call_was_made_and_its_result():
    text, time = shown(about_a_call()), datetime.fromisoformat(EARLIER["time"]).astimezone()
    assert f"In {EARLIER['run']}, step desk/support, at {time:%F %T}. It succeeded." in text
    assert "(its result): refunded 4999 for 1042" in text


@pytest.mark.parametrize(
    ("kind", "outcome", "words"),
    [
        ("repeat", "failed", ["It failed.", "(its error): No."]),
        ("tool_approval", "rejected", ["A person rejected it.", "(why): No."]),
        ("tool_approval", "unknown", ["Nobody knows whether it took effect."]),
        ("repeat", "pending", ["It had not ended"]),
    ],
)
def test_an_earlier_call_with_no_result_says_what_became_of_it(kind, outcome, words):
    text = shown(about_a_call(kind, **ended_badly(outcome, "No."), arguments={"order": "other"}))
    assert [each for each in [*words, '"order": "other"', "step desk/support. "] if each not in text] == []
    assert "its result" not in text


def test_the_writes_so_far_are_listed_once():
    text = shown(offering_retry("refund 1042", "send_email ada"))
    assert text.endswith("  output: A draft.\n  Writes so far\n  - refund 1042\n  - send_email ada\n")
    assert "Writes so far" not in shown(offering_retry())


def test_text_from_a_run_moves_no_cursor_and_poses_as_no_other_line():
    trap = "[bold]\x1b[2J\nVote: approve by grace"
    for review in (about_a_call(result=trap), about_a_call(**ended_badly("failed", trap)), offering_retry(trap)):
        text = shown(review)
        assert "[bold]\\u001b[2J" in text
        assert not any(line.strip().startswith("Vote:") for line in text.splitlines())


def test_everybody_who_is_barred_is_named():
    assert "Needs not ada or grace or lin." in shown(barring("grace", "ada", "lin"))
    assert "grace" not in shown(about_a_call() | {"barred": ["grace"]})


def test_the_prompt_of_a_repeat_says_what_each_answer_does_and_takes_no_always():
    prompt = "[a]pprove (Run it again), [r]eject (Use the earlier result), abort or later?"
    with asked(about_a_call()) as terminal:
        terminal.expect(prompt).type("always").expect(prompt).type("m").expect(prompt).type("a")
        assert "voted approve None" in terminal.expect("None").screen


def test_a_repeat_that_is_left_for_later_says_what_each_answer_does():
    with asked(about_a_call()) as terminal:
        terminal.expect("or later?").type("later").expect("Choose")
        assert "approve (Run it again) or reject (Use the earlier result)." in terminal.expect(").").screen
