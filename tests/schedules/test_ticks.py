from datetime import UTC, datetime, timedelta

import pytest

from roundel_contracts.access import Caller
from roundel_contracts.base import Failure
from roundel_contracts.definitions import Node
from roundel_contracts.events import Event
from roundel_contracts.events.schedules import ScheduleCreated, ScheduleDeleted, ScheduleFired
from roundel_contracts.schedules import NewSchedule
from roundel_orchestrator.triggers.schedule_state import ScheduleState, evolve, stream_of
from roundel_orchestrator.triggers.ticks import (
    TickClock,
    after_failure,
    change,
    reason_not_to_start,
    sync_with_trigger,
    take_due,
)
from roundel_orchestrator.triggers.trigger_store import Trigger

BUSY = Failure(code="overloaded", message="Busy.", retryable=True)


def hour(hours):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=hours)


class Hourly:
    """A schedule whose first tick is at hour 1. Times are given in hours."""

    def __init__(self, **keys):
        new = NewSchedule(name="s", target="t", cron="@hourly", **keys)
        self.created = ScheduleCreated(name="s", schedule=new, created_by="ada", next_tick=hour(1))
        self.standing = evolve(ScheduleState(name="s"), Event(self.created))

    def record(self, *payloads):
        for data in payloads:
            self.standing = evolve(self.standing, Event(data))
        self.last = payloads
        return [(data.TYPE.removeprefix("schedule."), getattr(data, "tick", hour(0)).hour) for data in payloads]

    def at(self, now, open_run=None, restored=0):
        moment = TickClock(hour(now), hour(restored))
        return self.record(*take_due(stream_of("default", "s"), self.standing, moment, open_run))

    def fire(self):
        self.record(ScheduleFired(name="s", tick=self.standing.pending.tick, run=self.standing.pending.run))
        return self.standing.last_run

    def refuse(self, error, now):
        return self.record(*after_failure(self.standing, self.standing.pending, error, hour(now)))

    def reason_not_to_start(self, now, restored=0):
        found = reason_not_to_start(self.standing, self.standing.pending, TickClock(hour(now), hour(restored)))
        return found and found.code


def test_a_tick_is_taken_once_even_if_the_clock_goes_back():
    schedule = Hourly()
    assert (schedule.at(0.99), schedule.at(1)) == ([], [("ticked", 1)])
    schedule.fire()
    assert (schedule.at(1), schedule.at(0.5), schedule.at(1.01), schedule.at(2)) == ([], [], [], [("ticked", 2)])


def test_no_tick_is_taken_until_the_one_before_has_its_outcome():
    schedule = Hourly(overlap="allow")
    schedule.at(1)
    assert (schedule.at(2), schedule.at(2, open_run="run_older")) == ([], [])


def test_after_downtime_only_the_latest_tick_starts_a_run():
    schedule = Hourly()
    assert schedule.at(5.5) == [("missed", 1), ("ticked", 5)]
    assert (schedule.last[0].count, schedule.standing.next_tick) == (4, hour(6))


def test_a_tick_that_is_too_old_is_missed_too():
    schedule = Hourly(catch_up_seconds=60)
    assert (schedule.at(5.5), schedule.last[0].count, schedule.at(6)) == ([("missed", 1)], 5, [("ticked", 6)])


def test_years_of_downtime_are_one_event():
    schedule = Hourly()
    assert (schedule.at(24 * 3650), schedule.last[0].count) == ([("missed", 1), ("ticked", 0)], 1000)


def test_no_tick_from_before_a_restore_starts_a_run():
    schedule = Hourly()
    assert (schedule.at(2.2, restored=2.1), schedule.at(3, restored=2.1)) == ([("missed", 1)], [("ticked", 3)])
    assert schedule.reason_not_to_start(3.2, restored=3.1) == "restored"


@pytest.mark.parametrize(
    ("overlap", "event", "status"),
    [("skip", "skipped", "skipped"), ("allow", "ticked", "starting"), ("queue", "ticked", "queued")],
)
def test_overlap_says_what_a_tick_does_while_the_last_run_is_open(overlap, event, status):
    schedule = Hourly(overlap=overlap)
    schedule.at(1)
    assert (schedule.at(2, schedule.fire()), schedule.standing.last_tick.status) == ([(event, 2)], status)


def test_one_tick_queues_for_however_long_and_later_ones_are_skipped():
    schedule = Hourly(overlap="queue")
    schedule.at(1)
    schedule.at(2, run := schedule.fire())
    assert (schedule.at(3, run), schedule.standing.behind, schedule.reason_not_to_start(500)) == (
        [("skipped", 3)],
        run,
        None,
    )
    assert (schedule.standing.pending.tick, schedule.standing.due_at) == (hour(2), hour(4))


def test_a_passing_refusal_is_told_once_and_waited_out_until_the_next_tick():
    schedule = Hourly()
    schedule.at(1)
    assert [schedule.refuse(BUSY, now) for now in (1, 1.5, 2)] == [[("delayed", 1)], [], [("failed", 1)]]
    assert schedule.at(2) == [("ticked", 2)]


def test_a_tick_that_could_not_start_in_time_is_given_up():
    schedule = Hourly(catch_up_seconds=600)
    schedule.at(1)
    assert (schedule.reason_not_to_start(1.1), schedule.reason_not_to_start(1.2)) == (None, "too_late")


def test_a_deleted_schedules_tick_gets_an_outcome_that_its_namesake_does_not_inherit():
    schedule = Hourly()
    schedule.at(1)
    schedule.record(ScheduleDeleted(name="s"), schedule.created.model_copy(update={"next_tick": hour(2)}))
    assert (schedule.reason_not_to_start(1), schedule.standing.due_at) == ("schedule_deleted", hour(1))
    assert (schedule.fire(), schedule.standing.last_tick, schedule.standing.due_at) == (None, None, hour(2))


def test_a_cron_triggers_ticks_count_from_when_it_was_stored_and_a_new_version_loses_none():
    def stored(standing, version, minute, cron):
        node, at = Node(id="start", type="trigger", cron=cron), datetime(2026, 1, 1, 9, minute, tzinfo=UTC)
        trigger = Trigger(workflow="w", version=version, node=node, stored_at=at, stored_by=f"v{version}", via=None)
        (made,) = sync_with_trigger(standing, trigger)
        standing = evolve(standing, Event(made, time=at + timedelta(days=1)))
        assert sync_with_trigger(standing, trigger) == []
        return standing

    first = stored(ScheduleState(name="workflow:w"), 1, 5, "*/10 * * * *")
    same = stored(first, 2, 11, "*/10 * * * *")
    other = stored(same, 3, 16, "*/15 * * * *")
    assert [each.next_tick.minute for each in (first, same, other)] == [10, 10, 30]
    assert (same.made.created_by, sync_with_trigger(other, None)) == ("v2", [ScheduleDeleted(name="workflow:w")])


def changed(schedule, now, paused=False, **keys):
    new, by = schedule.standing.made.schedule.model_copy(update=keys), Caller(workspace="default", principal="bob")
    return [type for type, _ in schedule.record(*change(schedule.standing, new, paused, by, hour(now)))]


def test_a_paused_schedule_takes_no_tick_and_makes_up_for_none():
    schedule = Hourly()
    assert (changed(schedule, 0.5, paused=True), changed(schedule, 0.6, paused=True)) == (["paused"], [])
    assert (schedule.at(1), schedule.standing.due_at) == ([], None)
    assert (changed(schedule, 3.1), schedule.at(3.2), schedule.at(4)) == (["resumed"], [], [("ticked", 4)])
    assert schedule.standing.made.created_by == "ada"


def test_a_pause_gives_up_the_tick_that_waits_behind_a_run():
    schedule = Hourly(overlap="queue")
    schedule.at(1, open_run="run_1")
    changed(schedule, 1.5, paused=True)
    assert (schedule.standing.behind, schedule.reason_not_to_start(1.5)) == (None, "schedule_paused")


def test_a_change_loses_no_tick_that_is_due_and_a_new_timing_counts_from_now():
    schedule = Hourly()
    assert (changed(schedule, 1.01, input=1), changed(schedule, 1.01, input=True)) == (["changed"], ["changed"])
    assert (schedule.at(1.02), schedule.standing.made.created_by) == ([("ticked", 1)], "bob")
    schedule.fire()
    changed(schedule, 6.5, cron="0 */3 * * *")
    assert (schedule.at(6.6), schedule.at(9)) == ([], [("ticked", 9)])
