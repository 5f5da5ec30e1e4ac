"""A schedule, as it is shown."""

from typing import Literal, TypeAlias

from roundel_contracts.base import Contract, Failure, Instant, Json
from roundel_contracts.budgets import Budget
from roundel_contracts.schedules import Overlap
from roundel_contracts.views import RunStatus

TickStatus: TypeAlias = Literal["starting", "queued", "delayed", "fired", "skipped", "missed", "failed"]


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
    """The `started_by` of its runs."""
    created_at: Instant
    next_tick: Instant | None
    last_tick: Tick | None
    """The tick that something last happened to."""
    last_run: LastRun | None
