"""Schedules, which start a run at each tick of a cron line."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool

from roundel_contracts.base import Contract, Failure, Instant, Json, Name, StrictContract
from roundel_contracts.budgets import Budget
from roundel_contracts.views import RunStatus

MAX_INPUT_BYTES = 64 * 1024

OF_WORKFLOW = "workflow:"
"""The prefix of the name of a cron trigger's schedule. No other schedule's name has a colon."""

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
    """The budget of each run."""
    overlap: Overlap = "skip"
    """What a tick does while the last run is open: it is dropped, starts another run, or waits as the only one queued.
    """
    catch_up_seconds: _CatchUp = 3600
    """How late a tick may still start its run, after downtime or overload."""


class ScheduleChange(StrictContract):
    """A change to a schedule. Omitted keys are kept. Null clears `input` and `budget`, and is ignored elsewhere."""

    name: str | None = None
    """The schedule's name, which cannot change."""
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
    """When the tick was due. For several missed ticks, the time of the first."""
    status: TickStatus
    run: str | None = None
    """The run that the tick started."""
    error: Failure | None = None
    """The reason why the tick is delayed or failed."""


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
    """Who created or last changed the schedule, not counting pauses. This is the `started_by` of its runs."""
    created_at: Instant
    paused: bool = False
    next_tick: Instant | None
    last_tick: Tick | None
    """The tick whose status changed most recently."""
    last_run: LastRun | None
