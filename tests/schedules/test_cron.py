from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest

from roundel_formats.cron import Cron, flaws

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CHANGES = [
    ("America/New_York", "2025-03-09"),
    ("America/New_York", "2025-11-02"),
    ("America/Santiago", "2025-09-07"),  # Midnight is skipped.
    ("America/Santiago", "2025-04-06"),
    ("America/Havana", "2025-11-02"),  # Midnight comes twice.
    ("Australia/Lord_Howe", "2025-10-05"),  # By half an hour.
    ("Australia/Lord_Howe", "2025-04-06"),
    ("Pacific/Apia", "2011-12-30"),  # The whole day is skipped.
]


def in_berlin(line, after, count):
    zone = ZoneInfo("Europe/Berlin")
    ticks = Cron(line, zone.key).ticks(datetime.fromisoformat(after).astimezone(UTC))
    return [f"{tick.astimezone(zone):%d %H:%M %Z}" for tick in islice(ticks, count)]


@pytest.mark.parametrize("line", ["30 2 * * *", "0 30 2 * * *"])
def test_a_time_that_is_skipped_ticks_once_at_the_jump(line):
    assert in_berlin(line, "2026-03-28T00:00+01", 3) == ["28 02:30 CET", "29 03:00 CEST", "30 02:30 CEST"]


def test_several_skipped_times_make_one_tick():
    assert in_berlin("*/20 2,3 * * *", "2026-03-29T00:00+01", 2) == ["29 03:00 CEST", "29 03:20 CEST"]


@pytest.mark.parametrize("line", ["30 2 * * *", "0 30 2 * * *"])
def test_a_time_that_occurs_twice_ticks_the_first_time(line):
    assert in_berlin(line, "2026-10-25T00:00+02", 2) == ["25 02:30 CEST", "26 02:30 CET"]
    assert in_berlin(line, "2026-10-25T02:10+01", 1) == ["26 02:30 CET"]


@pytest.mark.parametrize("line", ["0 * * * *", "0 0-23 * * *", "@hourly"])
def test_a_line_for_every_hour_keeps_its_pace(line):
    assert in_berlin(line, "2026-10-25T01:30+02", 3) == ["25 02:00 CEST", "25 02:00 CET", "25 03:00 CET"]
    assert in_berlin(line, "2026-03-29T00:30+01", 2) == ["29 01:00 CET", "29 03:00 CEST"]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize("hours", [(0, 2), (1, 23), tuple(range(24))], ids=["0,2", "1,23", "all"])
def test_the_ticks_around_a_change_are_those_of_someone_who_watches_the_clock(zone, day, hours):
    quarter, start = timedelta(minutes=15), datetime.fromisoformat(f"{day}T00:00Z") - timedelta(days=1)
    instants = [start + quarter * n for n in range(4 * 60)]
    walls = [instant.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for instant in instants]
    expected, furthest = [], walls[0]
    for instant, wall in zip(instants[1:], walls[1:], strict=True):
        newly_passed = [furthest + quarter * (n + 1) for n in range((wall - furthest) // quarter)]
        if any(
            each.hour in hours and each.minute in (0, 45) for each in ([wall] if len(hours) == 24 else newly_passed)
        ):
            expected.append(instant)
        furthest = max(furthest, wall)

    cron = Cron(f"0,45 {','.join(map(str, hours))} * * *", zone)
    assert list(takewhile(lambda tick: tick <= instants[-1], cron.ticks(start))) == expected
    for tick, following in pairwise(expected):
        assert {cron.next(each) for each in instants[::3] if tick <= each < following} <= {following}
        assert cron.latest(tick, following) == following


def test_the_latest_tick_is_found_without_walking_through_years_of_them():
    later = NOW + timedelta(days=3650, seconds=7.5)
    assert Cron("*/5 * * * * *", "Asia/Tokyo").latest(NOW, later) == later - timedelta(seconds=2.5)


@pytest.mark.parametrize(
    ("line", "zone", "words"),
    [
        ("* * * *", "UTC", "This has 4."),
        ("", "UTC", "This has 0."),
        ("60 * * * *", "UTC", "cron: The minute field cannot be '60'. Use 0 to 59"),
        ("*/0 * * * * *", "UTC", "The second field cannot be '*/0'"),
        ("0 22-2 * * *", "UTC", "The hour field cannot be '22-2'"),
        ("0 0 30 2 *", "UTC", "a day that one of the months has"),
        ("0 0 ? * MON", "UTC", "The day-of-month field cannot be '?'"),
        ("0 0 * * monday", "UTC", "SUN to SAT"),
        ("0 0 */31 * MON#2", "UTC", "No date matches"),
        ("@dayly", "UTC", "Did you mean '@daily'?"),
        ("@daily", "Europe/Berln", "timezone: There is no time zone 'Europe/Berln'. Did you mean 'Europe/Berlin'?"),
        ("@daily", "new york", "Did you mean 'America/New_York'?"),
        ("@daily", "+02:00", "Give an IANA name"),
        ("@daily", "America", "There is no time zone"),
        ("@daily", "localtime", "There is no time zone"),
    ],
)
def test_a_mistake_is_named(line, zone, words):
    (flaw,) = flaws(line, zone, NOW)
    assert words in str(flaw)
