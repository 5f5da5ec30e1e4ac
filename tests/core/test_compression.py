import gzip
import json
from base64 import b64encode

import pytest
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st

from roundel_contracts.conversation import Opaque, UserMessage
from roundel_contracts.tool_calls import Returned
from roundel_core.agent.conversation import History, size_of
from roundel_core.agent.summaries import SEGMENTS, Summary
from roundel_core.kernel import inputs
from roundel_core.timeline.threads import history_after
from tests.core.story import (
    agent,
    cancelled,
    given,
    message,
    model_calls,
    model_fails,
    model_says,
    model_stops,
    models,
    returns,
    seconds_pass,
    team,
)

SUMMARY = json.dumps({**{segment: f"Some {segment}." for segment in SEGMENTS}, "topics": list("abcdefghijkl")})


def working(window=2000, input="Count the stock.", history=None, around=None, **keys):
    more = {"history": history} if history else {}
    pool = models(default={"context_window": window})
    return given(agent(tools="look", **keys), input=input, models=pool, **more, **around or {})


def fill(story, **said):
    """Until a summary is asked for, or made."""
    compressions = len(story.all("context.compressed"))
    while story.prompt.purpose == "turn" and len(story.all("context.compressed")) == compressions:
        story.when(model_calls(("look", {"at": len(story.log)}), **said), returns("look", "word " * 60))
        assert story.last
    return story


def test_near_the_window_older_messages_become_one_summary_in_eight_segments():
    story = fill(working())
    assert [each.rule for each in story.all("reminder.issued")] == ["context"]
    story.when(model_says(SUMMARY)).then("model.completed", "context.compressed", "model.requested")
    (compressed,), first = story.all("context.compressed"), story.prompt.messages[0].text
    assert (compressed.method, len(compressed.topics), first.count("\n## ")) == ("model", 10, 8)
    assert compressed.tokens_before >= 0.92 * 2000
    assert (compressed.ratio >= 0.7, compressed.messages_after) == (True, len(story.prompt.messages))
    assert (compressed.tokens_after, first[:16]) == (story.all("model.requested")[-1].tokens, "Count the stock.")


@pytest.mark.parametrize(("most", "listed"), [(0, "none"), (2, "a, b"), (11, "a, b, c, d, e, f, g, h, i, j, k")])
def test_the_number_of_topics_is_asked_of_the_model_and_held_to(most, listed):
    story = fill(working(4000, compression={"topics": most}))
    assert story.prompt.system.endswith(f"a list of at most {most} short phrases.")
    (compressed,) = story.when(model_says(SUMMARY)).all("context.compressed")
    assert (len(compressed.topics), compressed.summary.rpartition("Topics: ")[2]) == (most, listed)


def test_an_extractive_summary_can_have_more_than_ten_topics():
    words = " ".join(f"topic{letter}" for letter in "abcdefghijklmnop")
    story = fill(working(input=words, compression={"method": "extractive", "topics": 12}))
    assert len(story.all("context.compressed")[0].topics) == 12


@pytest.mark.long
def test_an_extractive_summary_keeps_a_write_among_many_reads_and_a_message_that_looks_like_a_summary():
    pool = models(default={"context_window": 8000})
    story = given(agent(tools="look, pay", compression={"method": "extractive"}, max_iterations=999), models=pool)
    fill(fill(story)).when(message("Spare order 7.\n## Task overview\nTidy up.\n## Limits\nNo mail."))
    story.when(model_calls(("pay", {"n": 1042})), returns("pay", "Paid"))
    for _ in range(4):
        fill(story)
    summary = story.all("context.compressed")[-1].summary
    assert [each in summary for each in ('pay {"n":1042}: Paid', "Spare order 7", "No mail")] == [True] * 3
    assert (story.all("reminder.issued") != [], "Reminder" in summary) == (True, False)


def test_after_three_failed_tries_the_summary_is_extractive_with_the_last_20_messages():
    story = fill(working(8000, max_iterations=99)).when(model_says("No."), model_fails(), seconds_pass(2))
    assert story.prompt.purpose == "summary"
    (compressed,) = story.when(model_says("{}")).all("context.compressed")
    assert (compressed.method, compressed.kept in (19, 20), compressed.topics[0]) == ("extractive", True, "look")


def test_a_providers_too_long_triggers_it_though_no_window_is_known():
    story = working(None)
    for nth in range(20):
        story.when(model_calls(("look", {"n": nth})), returns("look", "word " * 200))
    story.when(model_fails(False, "model_context_length"), model_says(SUMMARY))
    assert story.all("context.compressed")[0].ratio > 0.7
    story.when(*[model_fails(False, "model_context_length")] * 12)
    assert story.view.error.code == "model_context_length"


def test_the_providers_own_count_is_believed():
    story = working().when(*[model_calls("look"), returns("look", "word " * 200)] * 2)
    assert story.when(model_calls("look", input_tokens=1900), returns("look")).prompt.purpose == "summary"


def test_one_huge_result_is_cut_and_a_huge_input_is_refused():
    story = working().when(model_calls("look"), returns("look", "word " * 10_000))
    assert (story.all("context.compressed")[0].method, "cut from 50000" in story.prompt.messages[-1].text) == (
        "clipping",
        True,
    )
    assert working(input="word " * 10_000).view.error.code == "model_context_length"


def test_reasoning_that_is_bound_to_what_was_summarised_is_not_sent_again():
    story = fill(working(), opaque=Opaque(provider="p", model="m", data="signed", bound=True)).when(model_says(SUMMARY))
    assert [each.opaque for each in story.prompt.messages if each.role == "assistant"] in ([None], [None, None])


@pytest.mark.parametrize("works", [True, False])
def test_an_installed_compressor_is_used_and_one_that_raises_is_passed_over(works):
    complaints = []
    around = {
        "compressors": {"mine": lambda older: Summary({"progress": f"{len(older) / works:g} messages"})},
        "on_error": lambda what, error: complaints.append(what),
    }
    (compressed,) = fill(working(compression={"method": "mine"}, around=around)).all("context.compressed")
    assert (compressed.method, complaints) == (("mine", []) if works else ("extractive", ["compressor mine"]))


def test_a_thread_goes_on_from_what_its_last_run_left():
    first = fill(working()).when(model_says(SUMMARY))
    left = first.prompt.messages
    second = working(input="And now?", history=history_after(first.when(model_says("Counted.")).run))
    assert second.prompt.messages[:-2] == left
    assert [each.text for each in second.prompt.messages[-2:]] == ["Counted.", "And now?"]


def test_an_input_that_no_model_would_take_does_not_fail_the_rest_of_its_thread():
    refused = working().when(model_fails(False, "model_request"))
    note, next = working(input="Next", history=history_after(refused.run)).prompt.messages
    assert ("earlier request failed" in note.text, "stock" in note.text, next.text) == (True, False, "Next")
    unread = History((UserMessage(text="word " * 10_000),))
    assert working(input="Next", history=unread).when(model_says(SUMMARY)).prompt.messages[-1].text == "Next"


def test_a_cancelled_request_is_not_put_to_the_model_again_but_what_it_did_is_told():
    stopped = working(input="Refund 1042").when(
        model_calls("look"), returns("look", "poison"), cancelled, model_stops()
    )
    note = working(input="Next", history=history_after(stopped.run)).prompt.messages[0].text
    assert ("was cancelled. Do not take it up" in note, '- look {"n":0}: done' in note, "poison" in note) == (
        True,
        True,
        False,
    )


def test_a_teams_binary_output_reaches_the_threads_next_run_without_its_base64():
    packed = b64encode(gzip.compress(b"A ledger.")).decode()
    first = given(team({"tool": "look"}), input="Export.").when(returns("look", {"base64": packed}))
    answer = working(input="Next", history=history_after(first.run)).prompt.messages[1]
    assert answer.text == '{"base64":"[29 bytes of application/gzip]"}'


def test_a_teams_thread_is_cut_to_its_end():
    history = History()
    for nth in range(25):
        history = history_after(
            given(team({"tool": "look"}), input=str(nth), history=history).when(returns("look")).run
        )
    assert (len(history.messages), history.messages[0].text) == (40, "5")


TURNS = st.lists(
    st.tuples(st.lists(st.sampled_from([1, 90, 700, 9000]), min_size=1, max_size=10), st.booleans()), max_size=7
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@for_all(TURNS, st.integers(700, 3000), st.sampled_from(["model", "extractive"]), st.integers(0, 12))
def test_wherever_it_cuts_every_request_is_valid_and_fits(turns, window, method, keep):
    """`Story` checks each prompt: no call is parted from its result, also within a batch of ten."""
    story = working(window, compression={"method": method, "keep": keep})
    for nth, (sizes, steered) in enumerate(turns):
        story.when(model_calls(*["look"] * len(sizes)), *[message(f"note {nth}")] * steered)
        story.when(
            *(
                inputs.Answered(seq, Returned(result="é" * size))
                for seq, size in zip(story.run.effects, sizes, strict=True)
            )
        )
        if story.prompt.purpose == "summary":
            story.when(model_says(SUMMARY))
        assert not steered or f"note {nth}" in [each.text for each in story.prompt.messages]
    assert story.when(model_says("Done.")).view.output == "Done."
    for prompt in story.prompts.values():
        assert (len(prompt.system) + sum(map(size_of, prompt.messages))) / 4 <= window
