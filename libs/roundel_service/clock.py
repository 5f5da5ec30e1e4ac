"""The time, as the services read it. Only `roundel_cli.dev.clock` moves it, for the pytest fixture."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

from roundel_contracts.base import Instant

_skipped = timedelta()


def now() -> Instant:
    """Return the time used for runs, timers, reviews, grants and signals, which a test can skip forward."""
    return datetime.now(UTC) + _skipped


def wall_time() -> Instant:
    """Return the real time: for schedules, and whatever is compared with Postgres's or another system's clock."""
    return datetime.now(UTC)


def skip_to(instant: Instant) -> None:
    """Move `now` forward to `instant`, if that is in the future."""
    global _skipped
    _skipped += max(instant - now(), timedelta())


class PendingWork(NamedTuple):
    """What a service is doing now, and when its next timer is due."""

    busy: Sequence[str]
    """The runs and triggers that can go on with no time passing."""
    due: Instant | None


class TimerSource(Protocol):
    """The part of a service that lets its timers be skipped."""

    async def catch_up(self) -> PendingWork:
        """Fire every timer that is due, and report what is left."""

    def is_busy(self) -> bool:
        """Whether work has begun that the log may not show yet."""
