"""Run other seeds with `SEEDS=1000-50000 pytest tests/simulation`, or one that failed with `SEEDS=1234`."""

import inspect
import os
from collections import Counter

import pytest
from roundel_core.run.evolve import steps

from roundel_contracts.events import PAYLOADS, outside, run
from roundel_core.agent import compression
from roundel_core.run import budgets, calls, decide, steering
from tests.simulation.world import World

FIRST, _, LAST = os.environ.get("SEEDS", "1-300").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)


def play(seed):
    try:
        return World(seed).play()
    except Exception as error:
        error.add_note(f"To see it again: SEEDS={seed}")
        raise


@pytest.mark.timeout(0)
def test_the_invariants_hold_through_loss_repetition_reordering_crashes_and_restores():
    for seed in SEEDS:
        play(seed)


def test_a_seed_gives_the_same_log_every_time():
    assert play(7).log == play(7).log != play(8).log


@pytest.mark.long
def test_the_worlds_reach_every_event_of_a_run():
    reached = Counter(record.type for seed in range(150) for record in play(seed).log)
    all_types = {type for type, model in PAYLOADS.items() if model.__module__ in (run.__name__, outside.__name__)}
    assert all_types - reached.keys() == {"handoff.rejected"}  # That takes a bad reference, and no fault.


BUGS = {
    "a rejection is taken for an approval": (
        [(calls._by_verdict, '"approve" | "modify")', '"approve" | "modify" | "reject")'),
         (calls._request, 'in ("approve", "modify")', "")],
        "a call ran that nobody approved",
    ),
    "cancel does not wait for an open write": (
        [(calls._stop, 'call.kind != "read"', "False")],
        "began after its outcome|recorded as one that did not",
    ),
    "a restore is forgotten": ([(calls.work_for, "call.doubtful and", "False and")], "a write ran twice"),
    "a retried team starts from the beginning": (
        [(steps._start_again, 'child.status == "cancelled"', "True")],
        "a step that succeeded was started again",
    ),
    "a budget is not looked at": (
        [(budgets.refusal, "if account.is_timeout", "if True")], "spent more than its budget",
    ),
    "compression parts a call from its result": (
        [(compression._cut, ' or messages[index].role == "tool"', "")], "a result is not in its call's place",
    ),
    "a message for a step that has ended is forgotten": (
        [(steering.refusals, "run.undelivered.values()", "()")], "a message was dropped",
    ),
    "a repeated verdict counts again": (
        [(decide._decided, 'review.status != "pending"', "False")],
        "a repeated input had an effect|closed twice",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("edits", "complaint"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(monkeypatch, edits, complaint):
    for function, right, wrong in edits:
        source, planted = inspect.getsource(function), {}
        assert right in source
        exec(source.replace(right, wrong), function.__globals__, planted)
        monkeypatch.setattr(function, "__code__", planted[function.__name__].__code__)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(1000):
            play(seed)
