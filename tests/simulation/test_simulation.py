"""Run other seeds with `SEEDS=1000-50000 pytest tests/simulation`, or one that failed with `SEEDS=1234`."""

import os
from collections import Counter

import pytest

from roundel_contracts.events import PAYLOADS, Event, actions, memory
from roundel_contracts.events import run as run_events
from roundel_core import effects
from roundel_core.effects import tool
from roundel_core.steps import budgets, calls
from roundel_core.steps.agent import compression, steering
from roundel_core.steps.team import evolve as teams
from tests.simulation.world import World

FIRST, _, LAST = os.environ.get("SEEDS", "1-150").partition("-")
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
    all_types = {
        type
        for type, model in PAYLOADS.items()
        if model.__module__ in (run_events.__name__, actions.__name__, memory.__name__)
    }
    # The first takes a bad reference, and no fault. The second takes a Python workflow, which these worlds lack.
    assert all_types - reached.keys() == {"handoff.rejected", "run.pinned"}


def a_rejection_approves(right):
    def review_closed(run, step, call, review, now):
        if (review.kind, review.decision) == ("tool_approval", "reject"):
            review = run.reviews[review.id] = review.model_copy(update={"decision": "approve"})
        right(run, step, call, review, now)

    return review_closed


def cancel_does_not_wait(right):
    return right | {
        "tool": right["tool"]._replace(cancelled=lambda _, it, cause: tool.failed(it.call, tool.stopped(cause)))
    }


def a_retry_redoes_all(right):
    def start_again(run, step, team, sent_back):
        right(run, step, team, sent_back)
        for turn in team.turns.values():
            turn.redo = True

    return start_again


def a_closed_review_takes_a_verdict(right):
    def answer(run, id, given, now):
        if id in run.reviews and id not in run.effects:
            return [Event(run_events.ReviewDecided(**dict(given)), run.reviews[id].step)]
        return right(run, id, given, now)

    return answer


def cuts_at_a_result(right):
    def cut(conversation, *limits):
        at = right(conversation, *limits)
        return at + bool(getattr((conversation.messages[at:] or [None])[0], "tool_calls", ()))

    return cut


def forgets_a_restore(right):
    return lambda *call, **where: right(*call, **where).model_copy(update={"doubtful": False})


BUGS = {
    "a rejection is taken for an approval": (calls, "review_closed", a_rejection_approves, "nobody approved"),
    "cancel does not wait for an open write": (
        effects, "KINDS", cancel_does_not_wait, "began after its outcome|recorded as one that did not",
    ),
    "a restore is forgotten": (tool, "work_for", forgets_a_restore, "a write ran twice"),
    "a retried team starts from the beginning": (teams, "start_again", a_retry_redoes_all, "was started again"),
    "a budget is not looked at": (budgets, "refusal", lambda _: lambda *_: None, "spent more than its budget"),
    "compression parts a call from its result": (compression, "_cut", cuts_at_a_result, "not in its call's place"),
    "a message for a step that has ended is forgotten": (
        steering, "refusals", lambda _: lambda *_: [], "a message was dropped",
    ),
    "a repeated verdict counts again": (
        effects, "answer", a_closed_review_takes_a_verdict, "a repeated input had an effect|closed twice",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("module", "seam", "spoil", "complaint"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(monkeypatch, module, seam, spoil, complaint):
    monkeypatch.setattr(module, seam, spoil(getattr(module, seam)))
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(1000):
            play(seed)
