"""The checker can fail."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

from tests.chaos import checker, long_lived


def event(type, stream="run_1", **data):
    return SimpleNamespace(
        type=type, payload=json.dumps(data), id=type, stream=stream, seq=1, time=datetime(2030, 1, 2, tzinfo=UTC)
    )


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
    assert "did not end" in next(checker.runs_ended({"run_1": [event("tool.requested")]}, load, 1, set()))
    assert "got 1 events" in next(checker.subscribers_got_the_log(["a", "b"], {}, load))


def test_it_finds_a_webhook_out_of_order_and_a_memory_that_is_lost_or_doubled():
    assert list(checker.the_webhook_got_each_in_order(["a", "b"], ["a", "a", "b"])) == []
    assert list(checker.the_webhook_got_each_in_order(["a", "b"], ["b", "a"])) != []
    told = event("tool.completed", tool="remember")
    assert [len(list(checker.memories_were_kept_once([told], ["run_1"] * n))) for n in range(3)] == [1, 0, 1]


def test_it_finds_a_timer_that_is_lost_doubled_or_early_and_signals_out_of_order():
    started, fired = event("timer.started", due="2030-01-01T00:00Z"), event("timer.fired", request_seq=1)
    logs = [
        [started, fired],
        [started],
        [started, fired, fired],
        [event("timer.started", due="2030-01-03T00:00Z"), fired],
    ]
    assert [len(list(long_lived.timers_ended_once_and_never_early(log))) for log in logs] == [0, 1, 1, 1]
    logs = [[event("signal.received", data=each) for each in news] for news in ([1, 2], [2, 1], [1, 1])]
    assert [len(list(long_lived.signals_were_taken_once_and_in_order(log))) for log in logs] == [0, 1, 1]


def test_it_finds_writes_that_were_not_undone_once_each_and_last_first():
    def violations(*undone):
        done = [("book", 0), ("book", 1), *(("book.compensate", nth) for nth in undone)]
        ledger = [{"tool": tool, "run": "run_1", "key": "eff", "arguments": {"nth": nth}} for tool, nth in done]
        return len(list(long_lived.writes_were_undone_last_first([event("tool.completed", effect="eff")], ledger)))

    assert [violations(1, 0), violations(0, 1), violations(1), violations(1, 1, 0)] == [0, 1, 1, 1]


def test_it_finds_a_tick_with_two_runs_and_an_event_with_none():
    def violations(*log):
        return list(long_lived.each_tick_and_event_started_one_run(log))

    one, two = ([event("run.started", run, metadata={"tick": "t"}), event("schedule.fired", run=run)] for run in "ab")
    assert (violations(*one), violations(*one, *two)) == ([], ["the tick t started 2 runs"])
    assert violations(event("run.cancelled"), event("run.started", metadata={"event": "run.cancelled"})) == []
    assert violations(event("run.cancelled")) != []
