"""What the pytest fixture and its own `roundel dev` say to each other about the time. None of it is on the bus."""

from roundel_contracts.base import Contract, Instant


class ClockRequest(Contract):
    """Asks for all that is due to be done, and for a reading."""

    skip_to: Instant | None = None
    head: int | None = None
    """That of a reading with nothing busy. Time is skipped only if the log still ends there."""


class ClockReading(Contract):
    """How things stood at one moment."""

    now: Instant
    head: int
    """The log's last position."""
    busy: tuple[str, ...]
    """What can go on with no time passing."""
    due: Instant | None
    """When the next timer, timeout, retry or review's expiry is due."""
