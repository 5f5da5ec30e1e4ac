"""`roundel schedules`. Times are shown in each schedule's own zone."""

from typing import Annotated, cast
from zoneinfo import ZoneInfo

from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.parsers import parse_budget, parse_input
from roundel_cli.terminal.output import out, print_json, print_table, print_warning
from roundel_contracts.base import Json
from roundel_contracts.schedules import Overlap, Schedule

app = group()


@app.command("create")
def create_schedule(
    name: str,
    target: str,
    cron: Annotated[str, Option(help="Such as '30 9 * * MON-FRI'. A sixth field, put first, is the second.")],
    input: Annotated[str | None, Argument(help="Text, JSON, or - for standard input.")] = None,
    timezone: Annotated[str, Option(help="Such as Europe/Berlin.")] = "UTC",
    overlap: Annotated[str, Option(help="While the last run is open: skip, allow or queue.")] = "skip",
    budget: Annotated[list[str] | None, Option(help="Of each run, such as usd=1.5,steps=20.")] = None,
    catch_up_seconds: Annotated[float | None, Option(help="How late a tick may start. By default, an hour.")] = None,
    text: Annotated[bool, Option("--text", help="INPUT is text, even if it looks like JSON.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start TARGET at each tick of a cron line."""
    schedule = connect().schedules.create(
        name,
        target,
        parse_input(input, text),
        cron=cron,
        timezone=timezone,
        overlap=cast(Overlap, overlap),
        budget=parse_budget(budget),
        catch_up_seconds=catch_up_seconds,
    )
    _print_schedule(schedule, as_json)


@app.command("update")
def update_schedule(
    name: str,
    target: Annotated[str | None, Option(help="A stored definition.")] = None,
    input: Annotated[str | None, Option(help="Text, JSON, or - for standard input.")] = None,
    cron: Annotated[str | None, Option(help="Such as '30 9 * * MON-FRI'.")] = None,
    timezone: Annotated[str | None, Option(help="Such as Europe/Berlin.")] = None,
    overlap: Annotated[str | None, Option(help="While the last run is open: skip, allow or queue.")] = None,
    budget: Annotated[list[str] | None, Option(help="Of each run, such as usd=1.5,steps=20.")] = None,
    catch_up_seconds: Annotated[float | None, Option(help="How late a tick may start.")] = None,
    text: Annotated[bool, Option("--text", help="The input is text, even if it looks like JSON.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change what is given, and keep the rest. Its runs are then started in your name."""
    what = {"target": target, "input": parse_input(input, text), "budget": parse_budget(budget)}
    when = {"cron": cron, "timezone": timezone, "overlap": overlap, "catch_up_seconds": catch_up_seconds}
    keys: dict[str, Json] = {key: value for key, value in (what | when).items() if value is not None}
    if not keys:
        raise CommandError("Say what to change, such as --cron or --input.")
    _print_schedule(connect().schedules.update(name, **keys), as_json)


@app.command("pause")
def pause_schedule(name: str, as_json: AsJson = False) -> None:
    """Start no runs until it is resumed. Those that it started go on."""
    _print_schedule(connect().schedules.pause(name), as_json)


@app.command("resume")
def resume_schedule(name: str, as_json: AsJson = False) -> None:
    """Tick again from now on. The ticks that fell in the pause are not made up for."""
    _print_schedule(connect().schedules.resume(name), as_json)


@app.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules, with their next ticks and last runs."""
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
            print_warning(f"{schedule.name}: {schedule.last_tick.error.message}")


@app.command("delete")
def delete_schedule(name: str, as_json: AsJson = False) -> None:
    """End a schedule. The runs that it started go on."""
    connect().schedules.delete(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is deleted.")


def _print_schedule(schedule: Schedule, as_json: bool) -> None:
    says = "is paused" if schedule.paused else f"next starts {schedule.target} at {_next_tick(schedule)}"
    print_json(schedule) if as_json else out.print(f"{schedule.name} {says}.")


def _next_tick(schedule: Schedule) -> str:
    if schedule.paused:
        return "paused"
    return f"{schedule.next_tick.astimezone(ZoneInfo(schedule.timezone)):%F %T %Z}" if schedule.next_tick else "never"
