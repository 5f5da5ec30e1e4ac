"""Schedules, which start a run at each tick of a cron line."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool

from roundel_contracts.base import Contract, Failure, Instant, Json, Name, StrictContract
from roundel_contracts.budgets import Budget
from roundel_contracts.views import RunStatus

MAX_INPUT_BYTES = 64 * 1024

OF_WORKFLOW = "workflow:"
"""With a workflow's name, that of the schedule of its cron trigger. No other name has a colon."""

Overlap: TypeAlias = Literal["skip", "allow", "queue"]
TickStatus: TypeAlias = Literal["starting", "queued", "delayed", "fired", "skipped", "missed", "failed"]


_NULLABLE = ("input", "budget")
_Cron = Annotated[str, Field(max_length=500)]
_Timezone = Annotated[str, Field(max_length=100)]
_CatchUp = Annotated[float, Field(ge=5, le=31 * 86400, strict=True)]


class NewSchedule(StrictContract):
    name: Name
    target: Name
    """The name of a stored definition. Each run uses its latest version."""
    input: Json = None
    cron: _Cron
    """Minute, hour, day of month, month and day of week; or six fields, with the second first."""
    timezone: _Timezone = "UTC"
    """An IANA name, such as `Europe/Berlin`."""
    budget: Budget | None = None
    """Of each run."""
    overlap: Overlap = "skip"
    """If the last run is still open: drop the tick, start another run, or let one tick wait for it to end."""
    catch_up_seconds: _CatchUp = 3600
    """How late a tick may still start its run, after downtime or overload."""


class ScheduleChange(StrictContract):
    """What is left out stays as it is. Null empties `input` and `budget`, and leaves the others alone."""

    name: str | None = None
    """It cannot change."""
    target: Name | None = None
    input: Json = None
    cron: _Cron | None = None
    timezone: _Timezone | None = None
    budget: Budget | None = None
    overlap: Overlap | None = None
    catch_up_seconds: _CatchUp | None = None
    paused: StrictBool | None = None
    """A paused schedule has no ticks, and makes up for none when it is resumed."""

    @property
    def given(self) -> tuple[str, ...]:
        return tuple(key for key, it in self if key in self.model_fields_set and (it is not None or key in _NULLABLE))


class Tick(Contract):
    at: Instant
    """When it was due. Of several that were missed, the first."""
    status: TickStatus
    run: str | None = None
    """The run that it started."""
    error: Failure | None = None
    """Why it is delayed, or failed."""


class LastRun(Contract):
    id: str
    status: RunStatus


class Schedule(Contract):
    name: str
    target: str
    input: Json
    cron: str
    timezone: str
    budget: Budget | None
    overlap: Overlap
    catch_up_seconds: float
    created_by: str
    """Who made it or last changed it, other than by a pause. The `started_by` of its runs."""
    created_at: Instant
    paused: bool = False
    next_tick: Instant | None
    last_tick: Tick | None
    """The tick that something last happened to."""
    last_run: LastRun | None
