"""The commands on schedules."""

from typing import Annotated

from typer import Argument, Option

from roundel_cli.nouns import AsJson, noun

schedules = noun("schedules", "Start runs at set times.")


@schedules.command("create")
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
    from roundel_cli.commands import running, schedules

    content, limits = running.input_of(input, text), running.budget_of(budget or ())
    schedules.create(name, target, content, cron, timezone, overlap, limits, catch_up_seconds, as_json)


@schedules.command("update")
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
    from roundel_cli.commands import running, schedules

    what = {"target": target, "input": running.input_of(input, text), "budget": running.budget_of(budget or ())}
    when = {"cron": cron, "timezone": timezone, "overlap": overlap, "catch_up_seconds": catch_up_seconds}
    schedules.update(name, {key: value for key, value in (what | when).items() if value is not None}, as_json)


@schedules.command("pause")
def pause_schedule(name: str, as_json: AsJson = False) -> None:
    """Start no runs until it is resumed. Those that it started go on."""
    from roundel_cli.commands import schedules

    schedules.update(name, {"paused": True}, as_json)


@schedules.command("resume")
def resume_schedule(name: str, as_json: AsJson = False) -> None:
    """Tick again from now on. The ticks that fell in the pause are not made up for."""
    from roundel_cli.commands import schedules

    schedules.update(name, {"paused": False}, as_json)


@schedules.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules, with their next ticks and last runs."""
    from roundel_cli.commands import schedules

    schedules.list_all(as_json)


@schedules.command("delete")
def delete_schedule(name: str, as_json: AsJson = False) -> None:
    """End a schedule. The runs that it started go on."""
    from roundel_cli.commands import schedules

    schedules.delete(name, as_json)
