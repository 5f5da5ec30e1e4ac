"""The checker can fail."""

import json
from collections import defaultdict
from types import SimpleNamespace

from tests.chaos import checker


def event(type, **data):
    return SimpleNamespace(type=type, payload=json.dumps(data), id=type)


REFUND = {"tool": "refund", "key": "eff", "arguments": {"cents": 500}}


def test_it_finds_a_write_that_ran_twice_or_is_recorded_wrongly():
    done = event("tool.completed", effect="eff", tool="refund")
    revoked = event("tool.failed", effect="eff", tool="refund", error={"code": "cancelled"})
    assert list(checker.writes_ran_once([done], [REFUND])) == []
    assert list(checker.writes_ran_once([done], [REFUND, REFUND])) == ["eff ran 2 times"]
    assert list(checker.writes_ran_once([done], [])) == ["eff is recorded as done, and never ran"]
    assert list(checker.writes_ran_once([revoked], [REFUND])) == ["eff is recorded as cancelled, and ran"]


def test_it_finds_a_write_that_nobody_approved_a_run_that_hangs_and_a_subscriber_that_missed_an_event():
    load = SimpleNamespace(
        ballots=defaultdict(list), confirmed={}, accepted=["run_1"], seen_of_log=[["a"]], seen_of_runs={}
    )
    assert "without an approval" in next(checker.decisions_were_made([], [REFUND], load))
    assert "did not end" in next(checker.runs_ended({"run_1": [event("tool.requested")]}, load, 1))
    assert "got 1 events" in next(checker.subscribers_got_the_log(["a", "b"], {}, load))


def test_it_finds_a_webhook_out_of_order_and_a_memory_that_is_lost_or_doubled():
    assert list(checker.the_webhook_got_each_in_order(["a", "b"], ["a", "a", "b"])) == []
    assert list(checker.the_webhook_got_each_in_order(["a", "b"], ["b", "a"])) != []
    told = SimpleNamespace(**vars(event("tool.completed", tool="remember")), stream="run_1")
    assert [len(list(checker.memories_were_kept_once([told], ["run_1"] * n))) for n in range(3)] == [1, 0, 1]
