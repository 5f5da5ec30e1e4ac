"""The commands on each kind of thing, such as `roundel runs list`, and their options."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

NOUNS: dict[str, typer.Typer] = {}

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Limit = Annotated[int, Option(min=1, help="The most to list.")]


def _noun(name: str, help: str) -> typer.Typer:
    return NOUNS.setdefault(name, typer.Typer(help=help, no_args_is_help=name != "reviews", rich_markup_mode=None))


runs = _noun("runs", "List, show, steer, pause and cancel runs.")
reviews = _noun("reviews", "See and decide what waits for a person. Alone, on a terminal, it is an inbox.")
grants = _noun("grants", "See and revoke standing approvals.")
tools = _noun("tools", "See the tools, and call one.")
definitions = _noun("definitions", "See, export and import agents, skills, teams and workflows.")
strategies = _noun("strategies", "See the ways in which a team can work.")
models = _noun("models", "See the configured models.")
threads = _noun("threads", "See a thread's conversation.")
schedules = _noun("schedules", "Start runs at set times.")


class Decision(StrEnum):
    approve = "approve"
    reject = "reject"
    retry = "retry"
    modify = "modify"
    abort = "abort"


@runs.command("list")
def list_runs(
    status: str | None = None,
    target: str | None = None,
    thread: str | None = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from roundel_cli import resources

    resources.list_runs(status, target, thread, limit, as_json)


@runs.command("show")
def show_run(
    run: str, at: Annotated[int | None, Option(help="As it was after this event.")] = None, as_json: AsJson = False
) -> None:
    """Show a run and its steps."""
    from roundel_cli import resources

    resources.show_run(run, at, as_json)


@runs.command("cancel")
def cancel_run(run: str, as_json: AsJson = False) -> None:
    """Stop a run."""
    from roundel_cli import resources

    resources.tell_run(run, "cancel", as_json)


@runs.command("pause")
def pause_run(run: str, as_json: AsJson = False) -> None:
    """Let a run's open calls end, and begin no more."""
    from roundel_cli import resources

    resources.tell_run(run, "pause", as_json)


@runs.command("resume")
def resume_run(run: str, as_json: AsJson = False) -> None:
    """Go on with a paused run."""
    from roundel_cli import resources

    resources.tell_run(run, "resume", as_json)


@runs.command("send")
def send_message(
    run: str,
    message: str,
    priority: Annotated[int, Option(min=0, max=10, help="The highest is read first.")] = 5,
    step: Annotated[str | None, Option(help="By default, the next agent that asks its model.")] = None,
    as_json: AsJson = False,
) -> None:
    """Steer a run with a message."""
    from roundel_cli import resources

    resources.send_message(run, message, priority, step, as_json)


@runs.command("prompt")
def show_prompt(run: str, seq: int, as_json: AsJson = True) -> None:
    """Print exactly what a model was sent, for the model.requested at SEQ."""
    from roundel_cli import resources

    resources.show_prompt(run, seq)


@models.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the models, with their windows, prices and health."""
    from roundel_cli import resources

    resources.list_models(as_json)


@threads.command("show")
def show_thread(thread: str, as_json: AsJson = False) -> None:
    """Print a thread's messages."""
    from roundel_cli import resources

    resources.show_thread(thread, as_json)


@reviews.callback(invoke_without_command=True)
def _inbox(
    context: typer.Context,
    watch: Annotated[bool, Option("--watch", help="On a terminal, wait for more.")] = False,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    if not as_json and all(each.isatty() for each in (sys.stdin, sys.stdout, sys.stderr)):
        from roundel_cli import resources, reviewing

        reviewing.inbox(resources.connect(), watch=watch)
    elif watch:
        raise typer.BadParameter("it needs a terminal, and no --json.", param_hint="--watch")
    else:
        list_reviews(as_json=as_json)


@reviews.command("list")
def list_reviews(
    status: Annotated[str, Option(help="pending, decided, expired, withdrawn or all.")] = "pending",
    run: str | None = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List reviews, oldest first."""
    from roundel_cli import resources

    resources.list_reviews(None if status == "all" else status, run, limit, as_json)


@reviews.command("show")
def show_review(review: str, as_json: AsJson = False) -> None:
    """Show what a review asks."""
    from roundel_cli import resources

    resources.show_review(review, as_json)


@reviews.command("decide")
def decide_review(
    review: str,
    decision: Annotated[Decision, Argument(case_sensitive=False)],
    feedback: Annotated[str | None, Option(help="Why. The agent is told.")] = None,
    value: Annotated[str | None, Option(help="For modify: all the arguments as JSON, or the new output.")] = None,
    remember: Annotated[str | None, Option(help="With approve: run or workspace. It makes a grant.")] = None,
    digest: Annotated[str | None, Option(help="As `show` gave it. The vote is refused if it has changed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Decide a review."""
    from roundel_cli import resources

    resources.decide_review(review, decision.value, feedback, value, remember, digest, as_json)


@definitions.command("list")
def list_definitions(as_json: AsJson = False) -> None:
    """List the stored definitions."""
    from roundel_cli import definitions

    definitions.list_all(as_json)


@definitions.command("show")
def show_definition(name: str, as_json: AsJson = False) -> None:
    """Show a definition's latest version."""
    from roundel_cli import definitions

    definitions.show(name, as_json)


@definitions.command("export")
def export_definition(name: str, as_json: AsJson = False) -> None:
    """Print a definition and all that it names, as one file."""
    from roundel_cli import definitions

    definitions.export(name, as_json)


@definitions.command("import")
def import_definitions(file: Annotated[Path, Argument(exists=True, dir_okay=False)], as_json: AsJson = False) -> None:
    """Store what `export` printed: all or none."""
    from roundel_cli import definitions

    definitions.take_in(file, as_json)


@strategies.command("list")
def list_strategies(as_json: AsJson = False) -> None:
    """List the strategies."""
    from roundel_cli import definitions

    definitions.list_strategies(as_json)


@grants.command("list")
def list_grants(as_json: AsJson = False) -> None:
    """List the grants that are in force."""
    from roundel_cli import resources

    resources.list_grants(as_json)


@grants.command("revoke")
def revoke_grant(grant: str, as_json: AsJson = False) -> None:
    """End a grant."""
    from roundel_cli import resources

    resources.revoke_grant(grant, as_json)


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
    from roundel_cli import running, scheduling

    content, limits = running.input_of(input, text), running.budget_of(budget or ())
    scheduling.create(name, target, content, cron, timezone, overlap, limits, catch_up_seconds, as_json)


@schedules.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules, with their next ticks and last runs."""
    from roundel_cli import scheduling

    scheduling.list_all(as_json)


@schedules.command("delete")
def delete_schedule(name: str, as_json: AsJson = False) -> None:
    """End a schedule. The runs that it started go on."""
    from roundel_cli import scheduling

    scheduling.delete(name, as_json)


@tools.command("list")
def list_tools(as_json: AsJson = False) -> None:
    """List the tools."""
    from roundel_cli import resources

    resources.list_tools(as_json)


@tools.command("call")
def call_tool(
    name: str,
    arguments: Annotated[str, Argument(help="A JSON object, or - for standard input.")] = "{}",
    as_json: AsJson = False,
) -> None:
    """Call a tool, under the same permissions as any run."""
    from roundel_cli import running

    running.call_tool(name, arguments, as_json)
