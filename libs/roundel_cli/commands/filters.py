"""Reads the options that runs are found by, and `--metadata`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from roundel.calls import RunFilters
from roundel_cli.failing import Stop

_AGE = re.compile(r"([0-9]{1,9})([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def of(
    status: str | None,
    target: str | None,
    thread: str | None,
    q: str | None,
    metadata: Sequence[str] | None,
    error: str | None,
    started_by: str | None,
    since: str | None,
    until: str | None,
) -> RunFilters:
    return RunFilters(
        status=status, target=target, thread=thread, q=q, metadata=metadata_of(metadata or ()), error=error,
        started_by=started_by, since=_time_of(since), until=_time_of(until),
    )  # fmt: skip


def metadata_of(pairs: Sequence[str]) -> dict[str, str]:
    """Each value is text, just as it was written."""
    metadata: dict[str, str] = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not (key and equals) or key in metadata:
            raise Stop(f"Give each --metadata as KEY=VALUE, and each key once: {key + equals + value!r}.")
        metadata[key] = value
    return metadata


def _time_of(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := _AGE.fullmatch(text):
            return datetime.now(UTC) - timedelta(seconds=int(age[1]) * _SECONDS[age[2]])
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Stop(
            f"{text!r} is no time. Give one such as 2026-05-01T09:30, or an age such as 90m, 2h or 7d."
        ) from None
