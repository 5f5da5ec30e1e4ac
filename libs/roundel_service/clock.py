"""The time, as the services read it. Only `roundel_cli.dev.clock` moves it, for the pytest fixture."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

from roundel_contracts.base import Instant

_skipped = timedelta()


def now() -> Instant:
    """The time of runs and of their timers, reviews, grants and signals."""
    return datetime.now(UTC) + _skipped


def wall_time() -> Instant:
    """The time that is never skipped: for schedules, and what is compared with Postgres's clock or an outsider's."""
    return datetime.now(UTC)


def skip_to(instant: Instant) -> None:
    """Time never goes back."""
    global _skipped
    _skipped += max(instant - now(), timedelta())


class PendingWork(NamedTuple):
    """What a service is doing, and when it next has something to do."""

    busy: Sequence[str]
    """The runs and triggers that can go on with no time passing."""
    due: Instant | None


class TimerSource(Protocol):
    """The part of a service that lets its timers be skipped."""

    async def catch_up(self) -> PendingWork:
        """Do all that is due by now."""

    def is_busy(self) -> bool:
        """Whether something has begun that the log may not show yet."""
