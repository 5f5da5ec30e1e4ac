"""The commands on runs and threads."""

from typing import Annotated

from typer import Option

from roundel_cli.nouns import AsJson, Limit, noun

runs = noun("runs", "List, show, steer, pause and cancel runs.")
threads = noun("threads", "See a thread's conversation.")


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


@threads.command("show")
def show_thread(thread: str, as_json: AsJson = False) -> None:
    """Print a thread's messages."""
    from roundel_cli import resources

    resources.show_thread(thread, as_json)
