"""The messages with which the pytest fixture reads and skips the clock of its `roundel dev`. They bypass NATS."""

from roundel_contracts.base import Contract, Instant


class ClockRequest(Contract):
    """Asks the server to do all work that is due, and to return a reading."""

    skip_to: Instant | None = None
    head: int | None = None
    """The `head` of a reading with nothing busy. Time is skipped only if the log still ends there."""


class ClockReading(Contract):
    """The server's time and pending work at one moment."""

    now: Instant
    head: int
    """The log's last position."""
    busy: tuple[str, ...]
    """The work that can proceed without time passing."""
    due: Instant | None
    """When the next timer, timeout, retry or review's expiry is due."""
