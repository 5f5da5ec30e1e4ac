"""A large value that many steps are given is held once, and a run goes on just as if each step had its own."""

import json
import os
import tracemalloc

import pytest

from roundel_core.kernel.run import RunState
from roundel_core.run import evolve, pack
from roundel_core.timeline.views import view
from roundel_values.digits import number
from roundel_values.json_values import TooDeep, TooMany, as_text, parse, shorten, within_depth
from roundel_values.masking import mask, masked_summary
from tests.core.story import stored
from tests.core.troupe import Troupe, arranged, play

TEXT = os.urandom(100_000).hex()
ITEMS = 20
MEMBERS = {
    "read": {"tool": "look", "args": {"n": 1, "text": "${item}: ${input.text}"}},
    "write": {"tool": "pay", "args": {"n": "${item}", "all": "${input}"}},
    "agent": {"agent": "a", "input": "${item}: ${input.text}"},
    "team": {"strategy": "sequential", "input": "${item}: ${input.text}", "members": [{"agent": "a"}]},
}


class Packing(Troupe):
    def crash(self):
        self.run = folded(self)


def folded(story):
    run = RunState(story.run.id)
    for event in story.log:
        evolve(run, event := stored(event))
        pack(run, event, len(event.data.to_bytes()))
    return run


@pytest.mark.parametrize("member", MEMBERS)
@pytest.mark.long
def test_the_items_of_a_for_each_share_their_input(member):
    team = arranged("sequential", MEMBERS[member] | {"for_each": list(range(ITEMS))})
    story = play(team, parts={"a": "Read."}, input={"text": TEXT, "price": number("10.50")})
    assert story.view.status == "succeeded"
    tracemalloc.start()
    run = folded(story)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < ITEMS / 2 * len(TEXT)
    assert view(run).to_bytes() == view(story.run).to_bytes()
    assert run.ledger.calls_of(run.id) == story.run.ledger.calls_of(run.id)


def test_a_packed_run_decides_the_same_and_its_agents_hear_the_same():
    failing = {"tool": "look", "args": {"fail": True, "text": "${input}"}, "on_error": "continue"}
    team = arranged("sequential", {"strategy": "debate", "members": [{"agent": "a"}, {"agent": "b"}]}, failing)
    plain, packed = (
        kind(team, parts={"a": "Yes.", "b": "No.", "judge": "Yes."}, input=TEXT[:20_000]).play(crashing=True)
        for kind in (Troupe, Packing)
    )
    assert (packed.heard, packed.executed) == (plain.heard, plain.executed) and plain.executed
    assert [event.data for event in packed.log] == [event.data for event in plain.log]


def test_a_review_shows_its_whole_value_though_that_is_packed():
    story = play(arranged("parallel", *[{"review": "Well?"}] * 3), input=TEXT)
    run = folded(story)
    assert sum(map(len, run.pieces)) < 1.2 * len(TEXT) and TEXT not in str(run.reviews.data)
    assert run.reviews == story.run.reviews
    assert [each["context"]["output"] for each in json.loads(view(run).to_bytes())["reviews"]] == [TEXT] * 3


@pytest.mark.parametrize(("outer", "width", "most_events"), [(1, 100, 10), (50, 5, 500)])
def test_a_list_that_would_start_too_many_members_is_refused_before_they_start(outer, width, most_events):
    wide = {"strategy": "parallel", "members": [{"review": "Well?"}] * width, "for_each": "${input}"}
    story = play(arranged("parallel", *[wide] * outer), input=[0] * 50)
    assert story.view.error.code == "too_many_members"
    assert len(story.log) <= most_events and not story.view.reviews


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_values_are_counted_outside_strings(encoding):
    value = {"a,[{": ['"\\', "Ģ,,,," * 20_000, [], {}, [1.5, None]], "b": "\\"}
    text = json.dumps(value, ensure_ascii=False).encode(encoding)
    assert parse(text, max_values=10) == value
    with pytest.raises(TooMany):
        parse(text, max_values=9)


def test_depth_is_checked_without_a_copy():
    value = [{"a": [1]}]
    assert within_depth(value, 3) is value
    with pytest.raises(TooDeep):
        within_depth(value, 2)


@pytest.mark.parametrize(
    "value",
    [
        f'{{"token": "{TEXT}", "password": "hunter2", "rest": "{TEXT}"}}',
        {"token": TEXT, "rows": [{"n": n, "password": "hunter2"} for n in range(1000)]},
        [" " * 39, [], "x"],
        [0] * 1000,
        "short",
    ],
    ids=range(5),
)
def test_the_start_of_a_value_is_masked_as_the_whole_would_be(value):
    assert [masked_summary(value, limit) for limit in range(5, 60)] == [
        shorten(as_text(mask(value)), n) for n in range(5, 60)
    ]
