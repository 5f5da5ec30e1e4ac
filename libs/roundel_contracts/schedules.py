"""Schedules, which start a run at each tick of a cron line."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Authored, Json, Name
from roundel_contracts.budgets import Budget

Overlap: TypeAlias = Literal["skip", "allow", "queue"]


class NewSchedule(Authored):
    name: Name
    target: Name
    """The name of a stored definition. Each run uses its latest version."""
    input: Json = None
    cron: Annotated[str, Field(max_length=500)]
    """Minute, hour, day of month, month and day of week; or six fields, with the second first."""
    timezone: Annotated[str, Field(max_length=100)] = "UTC"
    """An IANA name, such as `Europe/Berlin`."""
    budget: Budget | None = None
    """Of each run."""
    overlap: Overlap = "skip"
    """If the last run is still open: drop the tick, start another run, or let one tick wait for it to end."""
    catch_up_seconds: Annotated[float, Field(ge=5, le=31 * 86400, strict=True)] = 3600
    """How late a tick may still start its run, after downtime or overload."""
