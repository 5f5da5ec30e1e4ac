"""The commands on schedules. Times are shown in each schedule's own zone."""

from typing import cast
from zoneinfo import ZoneInfo

from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import out, print_json, print_table, warn
from roundel_contracts.base import Json
from roundel_contracts.schedules import Overlap, Schedule


def create(
    name: str,
    target: str,
    input: Json,
    cron: str,
    timezone: str,
    overlap: str,
    budget: dict[str, Json] | None,
    catch_up_seconds: float | None,
    as_json: bool,
) -> None:
    schedule = connect().schedules.create(
        name,
        target,
        input,
        cron=cron,
        timezone=timezone,
        overlap=cast(Overlap, overlap),
        budget=budget,
        catch_up_seconds=catch_up_seconds,
    )
    _print_schedule(schedule, as_json)


def update(name: str, keys: dict[str, Json], as_json: bool) -> None:
    if not keys:
        raise Stop("Say what to change, such as --cron or --input.")
    _print_schedule(connect().schedules.update(name, **keys), as_json)


def list_all(as_json: bool) -> None:
    schedules = list(connect().schedules.list())
    if as_json:
        print_json(schedules)
        return
    rows = (
        (s.name, s.target, s.cron, s.timezone, _next_tick(s), s.last_tick.status if s.last_tick else "",
         f"{s.last_run.id} {s.last_run.status}" if s.last_run else "")
        for s in schedules
    )  # fmt: skip
    print_table(("NAME", "TARGET", "CRON", "ZONE", "NEXT TICK", "LAST TICK", "LAST RUN"), rows, "No schedules.")
    for schedule in schedules:
        if schedule.last_tick and schedule.last_tick.error:
            warn(f"{schedule.name}: {schedule.last_tick.error.message}")


def delete(name: str, as_json: bool) -> None:
    connect().schedules.delete(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is deleted.")


def _print_schedule(schedule: Schedule, as_json: bool) -> None:
    says = "is paused" if schedule.paused else f"next starts {schedule.target} at {_next_tick(schedule)}"
    print_json(schedule) if as_json else out.print(f"{schedule.name} {says}.")


def _next_tick(schedule: Schedule) -> str:
    if schedule.paused:
        return "paused"
    return f"{schedule.next_tick.astimezone(ZoneInfo(schedule.timezone)):%F %T %Z}" if schedule.next_tick else "never"
