"""Decides what becomes of a schedule's ticks. These functions are pure: they are given the time and the runs' state."""

from itertools import islice, takewhile
from typing import NamedTuple

from roundel_contracts.access import Caller
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Payload
from roundel_contracts.events import schedules as events
from roundel_contracts.schedules import NewSchedule
from roundel_formats.cron import Cron
from roundel_orchestrator.triggers.schedule_state import PendingTick, ScheduleState, run_of
from roundel_orchestrator.triggers.trigger_store import Trigger

MAX_COUNTED = 1000


class TickClock(NamedTuple):
    """The times by which a tick is judged."""

    now: Instant
    restored_at: Instant
    """When Postgres was last found restored. A tick before that may have had a run which the log has lost."""


def sync_with_trigger(state: ScheduleState, trigger: Trigger | None) -> list[Payload]:
    """Bring a workflow's schedule in line with its cron trigger, as of when that was stored."""
    made = state.made
    if trigger is None:
        return [events.ScheduleDeleted(name=state.name)] if made and made.version else []
    if made and made.version == trigger.version:
        return []
    node, name = trigger.node, trigger.workflow
    new = NewSchedule(name=name, target=name, input=node.input, cron=node.cron or "", timezone=node.timezone or "UTC")
    if made and (made.schedule.cron, made.schedule.timezone) == (new.cron, new.timezone):
        first = state.next_tick
    else:
        taken = state.last_tick.at if state.last_tick else trigger.stored_at
        first = Cron(new.cron, new.timezone).next(max(trigger.stored_at, taken))
    assert first
    by, via, version = trigger.stored_by, trigger.via, trigger.version
    return [
        events.ScheduleCreated(name=state.name, schedule=new, created_by=by, via=via, next_tick=first, version=version)
    ]


def change(state: ScheduleState, new: NewSchedule, paused: bool, by: Caller, now: Instant) -> list[Payload]:
    """Return the events that change or pause a schedule. After a new timing or a resume, ticks count from now."""
    assert state.made
    old, name, changes = state.made.schedule, state.name, list[Payload]()
    from_now = Cron(new.cron, new.timezone).next(max(now, state.last_tick.at) if state.last_tick else now)
    if new.to_bytes() != old.to_bytes():
        first = state.next_tick if (old.cron, old.timezone) == (new.cron, new.timezone) else from_now
        assert first
        made = {"schedule": new, "created_by": by.principal, "via": by.via}
        changes.append(events.ScheduleChanged(name=name, **made, next_tick=first))
    if paused != state.paused:
        changes.append(
            events.SchedulePaused(name=name) if paused else events.ScheduleResumed(name=name, next_tick=from_now)
        )
    return changes


def take_due(stream: str, state: ScheduleState, clock: TickClock, open_run: str | None) -> list[Payload]:
    """Return the due ticks' events. Only the latest can start a run. `open_run` is the last run, if still open."""
    first, name, now = state.next_tick, state.name, clock.now
    if not state.made or state.paused or not first or first > now:
        return []
    if state.pending and not (state.behind and open_run):
        return []  # That tick gets its outcome first.
    schedule = state.made.schedule
    cron = Cron(schedule.cron, schedule.timezone)
    tick = cron.latest(first, now)
    following = cron.next(tick)
    if tick <= clock.restored_at or (now - tick).total_seconds() > schedule.catch_up_seconds:
        return [_missed(name, cron, first, following)]
    missed: list[Payload] = [_missed(name, cron, first, tick)] if tick > first else []
    if open_run and (schedule.overlap == "skip" or state.pending):
        return [*missed, events.ScheduleSkipped(name=name, tick=tick, open_run=open_run, next_tick=following)]
    run, behind = run_of(stream, tick), open_run if schedule.overlap == "queue" else None
    return [*missed, events.ScheduleTicked(name=name, tick=tick, run=run, behind=behind, next_tick=following)]


def reason_not_to_start(state: ScheduleState, pending: PendingTick, clock: TickClock) -> Failure | None:
    """Return why a pending tick may no longer start its run, or None if it may."""
    if pending.orphaned or not state.made:
        return Failure(code="schedule_deleted", message="The schedule was deleted before this tick started its run.")
    if state.paused:
        return Failure(code="schedule_paused", message="The schedule was paused before this tick started its run.")
    if pending.tick <= clock.restored_at:
        message = "Postgres was restored, and this tick's run may be among what was lost. Start it by hand if need be."
        return Failure(code="restored", message=message)
    limit = state.made.schedule.catch_up_seconds
    if not pending.behind and (clock.now - pending.tick).total_seconds() > limit:
        message = f"The run was not started within {limit:g} seconds (catch_up_seconds)."
        return Failure(code="too_late", message=f"{message} {pending.delay.message}" if pending.delay else message)
    return None


def metadata_of(name: str, tick: Instant) -> dict[str, str]:
    """Return the metadata of a tick's run."""
    return {"schedule": name, "tick": f"{tick:%Y-%m-%dT%H:%M:%SZ}"}


def after_failure(state: ScheduleState, pending: PendingTick, error: Failure, now: Instant) -> list[Payload]:
    """Return the events for a refused start. A retryable refusal is retried until the next tick is due."""
    if not error.retryable or (state.next_tick and state.next_tick <= now):
        return [events.ScheduleFailed(name=state.name, tick=pending.tick, error=error)]
    return [] if pending.delay else [events.ScheduleDelayed(name=state.name, tick=pending.tick, error=error)]


def _missed(name: str, cron: Cron, first: Instant, until: Instant | None) -> events.ScheduleMissed:
    others = takewhile(lambda tick: until is None or tick < until, islice(cron.ticks(first), MAX_COUNTED - 1))
    return events.ScheduleMissed(name=name, tick=first, count=1 + len(list(others)), next_tick=until)
