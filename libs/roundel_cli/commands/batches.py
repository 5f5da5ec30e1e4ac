"""`roundel batches`."""

import sys
from enum import StrEnum
from itertools import islice
from time import sleep
from typing import Annotated, TypedDict

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from typer import Argument, Option

from roundel import Client
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import (
    AsJson,
    Codes,
    InThread,
    Latest,
    Limit,
    Metadata,
    StartedBy,
    Status,
    Target,
    Time,
    Words,
    group,
)
from roundel_cli.parsers import parse_filters
from roundel_cli.terminal.output import err, local_time, out, print_json, print_status, print_table, safe
from roundel_contracts.batches import Batch

app = group()

_INTERRUPTED = 130
_POLL_SECONDS = 0.25


class ActionChoice(StrEnum):
    retry = "retry"
    cancel = "cancel"
    pause = "pause"
    resume = "resume"
    erase = "erase"


class _BatchOptions(TypedDict):
    latest: bool
    model: str | None
    per_second: float | None


@app.command("create")
def create_batch(
    action: Annotated[ActionChoice, Argument(case_sensitive=False)],
    status: Status = None,
    target: Target = None,
    thread: InThread = None,
    search: Words = None,
    metadata: Metadata = None,
    error: Codes = None,
    started_by: StartedBy = None,
    since: Time = None,
    until: Time = None,
    latest: Latest = False,
    model: Annotated[str | None, Option(help="For every agent of a retry.")] = None,
    per_second: Annotated[float | None, Option(help="The most runs in a second. By default 50.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say which runs it would act on.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    detach: Annotated[bool, Option("--detach", help="Print the batch's id, and do not wait.")] = False,
    as_json: AsJson = False,
) -> None:
    """Act on the runs that `roundel runs list` finds with these filters, and show the progress."""
    filters = parse_filters(status, target, thread, search, metadata, error, started_by, since, until)
    how = _BatchOptions(latest=latest, model=model, per_second=per_second)
    client, agreed = connect(), None
    if dry_run or not yes:
        found = client.batches.create(action.value, dry_run=True, list_all=not dry_run, **how, **filters)
        if dry_run or not found.total:
            _print(found, as_json)
            return
        if not sys.stdin.isatty():
            raise CommandError(f"This would {action} {found.total} runs. With no terminal to ask on, add --yes.")
        if not typer.confirm(f"{action.capitalize()} {found.total} runs?", err=True):
            raise CommandError("Nothing was done.")
        agreed = found.runs
    batch = client.batches.create(action.value, runs=agreed, **how, **filters)
    if detach:
        print_json(batch) if as_json else print(batch.id)
    else:
        _follow(client, batch, as_json)


@app.command("list")
def list_batches(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List batches, newest first."""
    batches = list(islice(connect().batches.list(), limit))
    if as_json:
        print_json(batches)
        return
    rows = ((it.id, it.action, it.status, _counts(it), local_time(it.created_at), it.created_by) for it in batches)
    print_table(("BATCH", "ACTION", "STATUS", "RUNS", "MADE", "BY"), rows, "No batches.")


@app.command("show")
def show_batch(
    batch: str, follow: Annotated[bool, Option("--follow", help="Wait until it ends.")] = False, as_json: AsJson = False
) -> None:
    """Show how far a batch has come."""
    client = connect()
    found = client.batches.get(batch)
    _follow(client, found, as_json) if follow else _print(found, as_json)


@app.command("cancel")
def cancel_batch(batch: str, as_json: AsJson = False) -> None:
    """Act on no more of a batch's runs."""
    _print(connect().batches.cancel(batch), as_json)


def _follow(client: Client, batch: Batch, as_json: bool) -> None:
    """Show a batch's progress until it ends. Exits 1 unless the action was done for every run that needed it."""
    id = str(batch.id)
    print_status(id)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    try:
        with Progress(*columns, console=err, disable=not err.is_terminal) as bar:
            task = bar.add_task("", total=batch.total)
            while batch.status == "running":
                sleep(_POLL_SECONDS)
                batch = client.batches.get(id)
                bar.update(task, completed=batch.done + batch.skipped + batch.failed)
    except KeyboardInterrupt:
        print_status(f"The batch goes on. To stop it: roundel batches cancel {id}")
        raise typer.Exit(_INTERRUPTED) from None
    _print(batch, as_json)
    if batch.failed or batch.status != "done":
        raise typer.Exit(1)


def _print(batch: Batch, as_json: bool) -> None:
    if as_json:
        print_json(batch)
    elif batch.status == "dry_run":
        more = [f"and {batch.total - len(batch.runs)} more"] if batch.total > len(batch.runs) else []
        out.print("\n".join([f"This would {batch.action} {batch.total} runs.", *batch.runs, *more]))
    else:
        out.print(f"{batch.id} ({batch.action}) is {batch.status}: {_counts(batch)}.")
        for failure in batch.failures:
            out.print(safe(f"{failure.run}  {failure.code}  {failure.message}"))


def _counts(batch: Batch) -> str:
    others = [f", {count} {name}" for name in ("skipped", "failed") if (count := getattr(batch, name))]
    return f"{batch.done} of {batch.total} done{''.join(others)}"
