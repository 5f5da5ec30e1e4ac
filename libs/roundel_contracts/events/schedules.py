"""The events of a schedule's stream. Each tick is `missed`, `skipped`, or `ticked` and then `fired` or `failed`."""

from roundel_contracts.base import Failure, Instant, omit_empty
from roundel_contracts.events.payload import Payload
from roundel_contracts.schedules import NewSchedule


class ScheduleEvent(Payload):
    name: str


class ScheduleCreated(ScheduleEvent, type="schedule.created"):
    """A schedule was created, or a cron trigger's schedule was recreated for a new version of its workflow."""

    schedule: NewSchedule
    created_by: str
    via: str | None = None
    """The key's own principal, if the key acted on behalf of `created_by`."""
    next_tick: Instant
    version: int | None = omit_empty(None)
    """The workflow's version, if the schedule is its cron trigger."""


class ScheduleChanged(ScheduleCreated, type="schedule.changed"):
    """A schedule was changed. Its runs are started in the name of whoever did that."""


class SchedulePaused(ScheduleEvent, type="schedule.paused"):
    """A schedule has no ticks until it is resumed."""


class ScheduleResumed(ScheduleEvent, type="schedule.resumed"):
    """A schedule ticks again, from now on."""

    next_tick: Instant | None


class ScheduleDeleted(ScheduleEvent, type="schedule.deleted"):
    """A schedule has no more ticks."""


class ScheduleTicked(ScheduleEvent, type="schedule.ticked"):
    """A tick is to start a run, under an id that is fixed here so that it cannot start two."""

    tick: Instant
    run: str
    behind: str | None = None
    """The open run that the tick waits for."""
    next_tick: Instant | None


class ScheduleDelayed(ScheduleEvent, type="schedule.delayed"):
    """A tick's run was refused for now, and is retried each second. This is recorded once for each tick."""

    tick: Instant
    error: Failure


class ScheduleFired(ScheduleEvent, type="schedule.fired"):
    """A tick started its run."""

    tick: Instant
    run: str


class ScheduleFailed(ScheduleEvent, type="schedule.failed"):
    """A tick could not start its run, and is given up."""

    tick: Instant
    error: Failure


class ScheduleSkipped(ScheduleEvent, type="schedule.skipped"):
    """A tick was dropped, since the last run is open."""

    tick: Instant
    open_run: str
    next_tick: Instant | None


class ScheduleMissed(ScheduleEvent, type="schedule.missed"):
    """Ticks passed with no orchestrator to take them, and start no run."""

    tick: Instant
    """The first missed tick."""
    count: int
    """How many ticks were missed, counted up to 1,000."""
    next_tick: Instant | None
    """The first tick that was not missed."""
