"""Computes the ticks of a cron line. All instants are passed in, and are in UTC."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from roundel_contracts.base import Instant
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import unknown

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FIELDS = {
    "second": "0 to 59",
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "1 to 31 (a day that one of the months has), L or LW",
    "month": "1 to 12 or JAN to DEC",
    "day-of-week": "0 to 7 or SUN to SAT",
}


class Cron:
    """A line that names its hours follows the wall clock, and one that matches every hour follows elapsed time.

    Given a zone, cronsim draws that line elsewhere: `*/30 2 * * *` and every line with seconds would lose a skipped
    time and tick twice at a repeated one. So for named hours it is given bare wall times, which are placed here.
    """

    def __init__(self, line: str, timezone: str) -> None:
        self._line = " ".join(_six_fields(line))
        self._zone = ZoneInfo(timezone)

    def ticks(self, after: Instant) -> Iterator[Instant]:
        """The ticks after an instant, in order. They end if there is none for 50 years."""
        local = after.astimezone(self._zone)
        elapsing = CronSim(self._line, local)
        if len(elapsing.hours) == 24:
            times: Iterator[datetime] = elapsing
        else:
            times = (_first_occurrence(wall, self._zone) for wall in CronSim(self._line, local.replace(tzinfo=None)))
        for time in times:
            if (tick := time.astimezone(UTC)) > after:
                yield (after := tick)

    def next(self, after: Instant) -> Instant | None:
        return next(self.ticks(after), None)

    def latest(self, first: Instant, now: Instant) -> Instant:
        """The last tick up to `now`, given that `first` is a tick. It uses binary search, so a long gap is cheap."""

        def none_follows(seconds: int) -> bool:
            tick = self.next(first + timedelta(seconds=seconds))
            return tick is None or tick > now

        span = range(int((now - first).total_seconds()))
        return first + timedelta(seconds=bisect_left(span, True, key=none_follows))


def flaws(line: str, timezone: str, now: Instant) -> list[Flaw]:
    """The errors in a cron line and its time zone. Without any, they make a `Cron` that has a next tick."""
    found = {"cron": _line_flaw(line, now), "timezone": _zone_flaw(timezone)}
    return [Flaw.at((key,), message) for key, message in found.items() if message]


def _six_fields(line: str) -> list[str]:
    fields = _SHORTHANDS.get(line.strip().lower(), line).split()
    return ["0", *fields] if len(fields) == 5 else fields


def _first_occurrence(wall: datetime, zone: tzinfo) -> datetime:
    """When the zone's clocks first show this time, or jump past it."""
    while (placed := wall.replace(tzinfo=zone, fold=0)).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != wall:
        wall = wall.replace(second=0) + timedelta(minutes=1)
    return placed


def _line_flaw(line: str, now: Instant) -> str | None:
    fields = _six_fields(line)
    if len(fields) == 1 and fields[0].startswith("@"):
        return unknown("shorthand", fields[0], _SHORTHANDS)
    if len(fields) != 6:
        return (
            "A cron line has 5 fields (minute, hour, day-of-month, month, day-of-week), or 6 with the second first. "
            f"This has {len(fields)}."
        )
    try:
        first = Cron(line, "UTC").next(now)
    except (CronSimError, ValueError) as error:
        name = str(error).removeprefix("Bad ")
        if name not in _FIELDS:
            return "This is no cron line. Write one such as '30 9 * * MON-FRI'."
        given = fields[list(_FIELDS).index(name)]
        return f"The {name} field cannot be {given!r}. Use {_FIELDS[name]}, or *, a list, a rising range or a /step."
    return None if first else "No date matches this line. Check its days against its months."


def _zone_flaw(timezone: str) -> str | None:
    if timezone in _zones().values():
        return None
    wanted = timezone.strip().lower().replace(" ", "_")
    near = [key for key in _zones() if key.endswith(f"/{wanted}")] or get_close_matches(wanted, _zones(), 1, 0.8)
    advice = f"Did you mean {_zones()[near[0]]!r}?" if near else "Give an IANA name, such as 'Europe/Berlin' or 'UTC'."
    return f"There is no time zone {timezone!r}. {advice}"


@cache
def _zones() -> dict[str, str]:
    """The time zones by their lower-case names, without `localtime`, which differs between machines."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
