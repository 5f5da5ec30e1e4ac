"""The argument of `sleep`: a number of seconds, or a time."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from roundel_values.json_values import as_text, shorten

LONGEST = timedelta(days=366)


def due_of(sleep: Any, now: datetime) -> datetime:
    """When a sleep is over. A time that has passed is due at once. Raises `ValueError`."""
    length = None
    with suppress(ValueError, TypeError, OverflowError):  # A time with no zone cannot be subtracted.
        if isinstance(sleep, str):
            length = max(datetime.fromisoformat(sleep) - now, timedelta())
        elif not isinstance(sleep, bool):
            length = timedelta(seconds=sleep)
    if length is None or not timedelta() <= length <= LONGEST:
        wanted = f"a number of seconds, or a time with its zone such as 2030-01-31T09:00Z, up to {LONGEST.days} days on"
        raise ValueError(f"`sleep` takes {wanted}, and got {shorten(as_text(sleep), 100)!r}.")
    return now + length


def flaw_in(sleep: Any) -> str | None:
    """The error in a `sleep` argument, if any. How far ahead a time lies can be checked only when its step begins."""
    try:
        due_of(sleep, datetime(9000, 1, 1, tzinfo=UTC))
    except ValueError as error:
        return str(error)
    return None
