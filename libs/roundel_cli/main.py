"""Every command and its options. Exit 0 for success, 1 for a failed run or invalid input, 2 for usage."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Run teams of LLM agents, with approvals and a replayable log. Begin with `roundel init`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
runs = typer.Typer(help="List, show, steer, pause and cancel runs.", no_args_is_help=True, rich_markup_mode=None)
reviews = typer.Typer(
    help="See and decide what waits for a person. Alone, lists what is pending.", rich_markup_mode=None
)
definitions = typer.Typer(help="See the stored agents and teams.", no_args_is_help=True, rich_markup_mode=None)
models = typer.Typer(help="See the configured models.", no_args_is_help=True, rich_markup_mode=None)
threads = typer.Typer(help="See a thread's conversation.", no_args_is_help=True, rich_markup_mode=None)
for name, noun in {
    "runs": runs,
    "reviews": reviews,
    "definitions": definitions,
    "models": models,
    "threads": threads,
}.items():
    app.add_typer(noun, name=name)

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Folder = Annotated[Path, Argument(exists=True, file_okay=False, metavar="[DIR]", help="The project folder.")]
Limit = Annotated[int, Option(min=1, help="The most to list.")]
Thread = Annotated[str | None, Option(help="Continue this conversation.")]
Budget = Annotated[list[str] | None, Option(help="Such as usd=1.5,tokens=50000,steps=20,seconds=60,on_limit=ask.")]


class Decision(StrEnum):
    approve = "approve"
    reject = "reject"
    retry = "retry"
    modify = "modify"
    abort = "abort"


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"roundel {version('roundel')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def init(folder: Annotated[Path, Argument(file_okay=False, metavar="[DIR]")] = Path()) -> None:
    """Make a project that runs as it is."""
    from roundel_cli import project

    project.init(folder)


@app.command()
def dev(
    project: Annotated[Path | None, Option(exists=True, file_okay=False, help="By default, this folder.")] = None,
    data: Annotated[Path | None, Option(file_okay=False, help="By default, .roundel in the project.")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 7420; 0 for any free one.")] = None,
) -> None:
    """Run all of Roundel here, and watch the project.

    Starts a private Postgres and NATS, unless ROUNDEL_DATABASE_URL and ROUNDEL_NATS_URL name others.
    """
    from roundel_cli import dev

    dev.run(project, data, port)


@app.command()
def serve(
    service: Annotated[str, Argument(help="gateway, orchestrator, tools or review.")],
    pool: Annotated[str | None, Option(help="For tools: serve only this pool of roundel.yaml.")] = None,
) -> None:
    """Run one service, set up by ROUNDEL_* variables."""
    from roundel_cli import operating

    operating.serve(service, pool)


@app.command()
def migrate(
    restored: Annotated[bool, Option("--restored", help="Postgres was just restored from a disk snapshot.")] = False,
    as_json: AsJson = False,
) -> None:
    """Bring the database's schema up to date."""
    from roundel_cli import operating

    operating.migrate(restored, as_json)


@app.command()
def validate(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Check a project. Needs no server."""
    from roundel_cli import project

    project.validate(folder, as_json)


@app.command()
def apply(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Store a project's agents and teams: all or none."""
    from roundel_cli import project

    project.apply(folder, as_json)


@app.command()
def run(
    target: Annotated[str, Argument(help="An agent or a team.")],
    input: Annotated[str | None, Argument(help="Text, a JSON object or list, or - for standard input.")] = None,
    text: Annotated[bool, Option("--text", help="Take the input as text, even if it is JSON.")] = False,
    image: Annotated[list[Path] | None, Option(exists=True, dir_okay=False, help="Show the agent this too.")] = None,
    thread: Thread = None,
    budget: Budget = None,
    detach: Annotated[bool, Option("--detach", help="Print the run's id, and do not wait.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a run, follow it, and print its output.

    On a terminal, approvals are asked for in place. Progress goes to standard error.
    """
    from roundel_cli import running

    running.run(
        target,
        input,
        as_text=text,
        images=image or (),
        thread=thread,
        budget=budget or (),
        detach=detach,
        as_json=as_json,
    )


@app.command()
def chat(agent: str, thread: Thread = None, budget: Budget = None) -> None:
    """Talk with an agent. Each line is a run on one thread, with a budget of its own."""
    from roundel_cli import running

    running.chat(agent, thread, budget or ())


@app.command()
def timeline(
    run: str,
    step: Annotated[str | None, Option(help="Only this step, and those inside it.")] = None,
    type: Annotated[str | None, Option(help="Only these event types, such as 'review.*'.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print all that happened in a run."""
    from roundel_cli import resources

    resources.timeline(run, step, type, as_json)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the project, the servers and the gateway."""
    from roundel_cli import doctor

    doctor.run(as_json)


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
def _pending_reviews(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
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
    as_json: AsJson = False,
) -> None:
    """Decide a review."""
    from roundel_cli import resources

    resources.decide_review(review, decision.value, feedback, value, as_json)


@definitions.command("list")
def list_definitions(as_json: AsJson = False) -> None:
    """List the stored definitions."""
    from roundel_cli import resources

    resources.list_definitions(as_json)


@definitions.command("show")
def show_definition(name: str, as_json: AsJson = False) -> None:
    """Show a definition's latest version."""
    from roundel_cli import resources

    resources.show_definition(name, as_json)


def main() -> None:
    try:
        app(prog_name="roundel")
    except Exception as error:
        from roundel_cli.failing import is_expected
        from roundel_cli.output import complain

        if not is_expected(error):
            raise
        complain(str(error))
        sys.exit(1)
