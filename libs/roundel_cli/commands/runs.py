"""`roundel runs`."""

import re
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from pydantic import RootModel
from typer import Argument, Option

from roundel.calls import ApiCall, DownloadCall, path
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import (
    AsJson,
    Codes,
    Files,
    InThread,
    Latest,
    Limit,
    Metadata,
    PublicKeys,
    StartedBy,
    Status,
    Target,
    Time,
    Words,
    group,
)
from roundel_cli.parsers import attach_files, parse_filters, parse_input
from roundel_cli.terminal import pool_notices
from roundel_cli.terminal.output import (
    local_time,
    out,
    print_error,
    print_json,
    print_status,
    print_table,
    readable,
    safe,
)
from roundel_cli.terminal.progress import follow_and_print
from roundel_contracts.history import Verification
from roundel_contracts.ids import RUN_ID, SHORT_RUN_ID
from roundel_contracts.views import RunSummary, RunView
from roundel_formats import exports
from roundel_formats.hash_chain import HEAD_PATTERN
from roundel_project.text import as_utf8
from roundel_values.attachments import AttachmentRef

app = group()


@app.command("list")
def list_runs(
    status: Status = None,
    target: Target = None,
    thread: InThread = None,
    search: Words = None,
    metadata: Metadata = None,
    error: Codes = None,
    started_by: StartedBy = None,
    since: Time = None,
    until: Time = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Find runs, newest first."""
    filters = parse_filters(status, target, thread, search, metadata, error, started_by, since, until)
    runs = list(islice(connect().runs.list(**filters), limit))
    if as_json:
        print_json(runs)
        return
    rows = ((run.id, run.target, run.status, local_time(run.created_at), run.started_by, _note(run)) for run in runs)
    print_table(("RUN", "TARGET", "STATUS", "STARTED", "BY", "NOTE"), rows, "No runs.")


@app.command("show")
def show_run(
    run: str, at: Annotated[int | None, Option(help="As it was after this event.")] = None, as_json: AsJson = False
) -> None:
    """Show a run and its steps."""
    _print_run(connect().runs.get(run, at=at), as_json)


@app.command("cancel")
def cancel_run(run: str, as_json: AsJson = False) -> None:
    """Stop a run."""
    _print_run(connect().runs.get(run, at=1).cancel(), as_json)


@app.command("pause")
def pause_run(run: str, as_json: AsJson = False) -> None:
    """Let a run's open calls end, and begin no more."""
    _print_run(connect().runs.get(run, at=1).pause(), as_json)


@app.command("resume")
def resume_run(run: str, as_json: AsJson = False) -> None:
    """Go on with a paused run."""
    _print_run(connect().runs.get(run, at=1).resume(), as_json)


@app.command("send")
def send_message(
    run: str,
    message: str,
    priority: Annotated[int, Option(min=0, max=10, help="The highest is read first.")] = 5,
    step: Annotated[str | None, Option(help="By default, the next agent that asks its model.")] = None,
    file: Files = None,
    as_json: AsJson = False,
) -> None:
    """Steer a run with a message."""
    content = attach_files(message, file or ())
    sent = connect().runs.get(run, at=1).send(content, priority=priority, step=step)
    print_json(sent) if as_json else out.print(f"{sent.id} is {sent.status}.")


@app.command("download")
def download_attachment(
    url: Annotated[str, Argument(help="An attachment's url, as a run shows it. Put it in quotes.")],
    output: Annotated[Path, Option("--output", "-o", dir_okay=False, help="The file to write.")],
    as_json: AsJson = False,
) -> None:
    """Save an image or a file of a run."""
    if not AttachmentRef.from_url(url):
        raise CommandError(
            f"{url[:100]!r} is not the whole url of an attachment. It holds semicolons, so put it in quotes."
        )
    content = connect().download(url)
    try:
        output.write_bytes(content)
    except OSError as error:
        raise CommandError(f"Cannot write {output}: {error.strerror}. Name another place with --output.") from None
    print_json({"path": output, "size": len(content)}) if as_json else print_status(f"Wrote {output}")


@app.command("prompt")
def show_prompt(run: str, seq: int, as_json: AsJson = True) -> None:
    """Print exactly what a model was sent, for the model.requested at SEQ."""
    print_json(connect().runs.get(run, at=1).prompt(seq))


@app.command("retry")
def retry_run(
    run: str,
    latest: Latest = False,
    model: Annotated[str | None, Option(help="For every agent.")] = None,
    detach: Annotated[bool, Option("--detach", help="Print the retry's id, and do not wait.")] = False,
    as_json: AsJson = False,
) -> None:
    """Go on from where a failed or cancelled run stopped, and follow that. Asked again, it is the same retry."""
    client = connect()
    retry = client.runs.get(run, at=1).retry(latest=latest, model=model)
    follow_and_print(client, retry, detach=detach, as_json=as_json)


@app.command("fork")
def fork_run(
    run: str,
    at: Annotated[int, Option(min=1, help="The event to go on from, as `roundel timeline` numbers them.")],
    input: Annotated[str | None, Option(help="In the place of the run's: text or JSON.")] = None,
    message: Annotated[str | None, Option(help="For the next agent that asks its model.")] = None,
    model: Annotated[str | None, Option(help="For every agent.")] = None,
    latest: Latest = False,
    tool_result: Annotated[str | None, Option(help="For the call at that event: text or JSON.")] = None,
    repeat_writes: Annotated[bool, Option("--repeat-writes", help="Make the run's later writes again.")] = False,
    detach: Annotated[bool, Option("--detach", help="Print the fork's id, and do not wait.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a new run from this one's state at an event, and follow it."""
    client = connect()
    fork = client.runs.get(run, at=1).fork(
        at,
        input=parse_input(input, False),
        message=message,
        model=model,
        latest=latest,
        tool_result=parse_input(tool_result, False),
        repeat_writes=repeat_writes,
    )
    follow_and_print(client, fork, detach=detach, as_json=as_json)


@app.command("export")
def export_run(
    run: str,
    output: Annotated[Path | None, Option("--output", "-o", help="A file, or a folder to put it in.")] = None,
    as_json: Annotated[bool, Option("--json", help="It is JSON Lines either way.")] = False,
) -> None:
    """Write a run as JSON Lines, by default to standard output."""
    client = connect()
    run = client.runs.get(run, at=1).id if SHORT_RUN_ID.fullmatch(run) else run
    content = client.send(_export_call(run)).root
    if output is None:
        sys.stdout.buffer.write(content)
        return
    file = output / f"{run}.jsonl" if output.is_dir() or not output.suffix else output
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise CommandError(f"Cannot write {file}: {error.strerror}. Name another place with --output.") from None
    print_status(f"Wrote {file}")


@app.command("import")
def import_run(file: Annotated[Path, Argument(exists=True, dir_okay=False)], as_json: AsJson = False) -> None:
    """Take in an exported run: all of it, or none."""
    run = connect().runs.import_(read_export(str(file.resolve())))
    print_json(run) if as_json else out.print(f"{run.id} is here, with its {run.seq} events.")


@app.command("verify")
def verify_run(
    run: Annotated[str, Argument(metavar="RUN_OR_FILE")],
    head: Annotated[str | None, Option(help="A head hash that was kept elsewhere.")] = None,
    public_key: PublicKeys = None,
    as_json: AsJson = False,
) -> None:
    """Check a run's hash chain. A file needs no server. Exits 1 at the first bad event."""
    if head is not None and not re.fullmatch(HEAD_PATTERN, head):
        raise typer.BadParameter("give the 64 hexadecimal digits that `verify` printed.", param_hint="--head")
    if is_run_id(run) and not public_key:
        found = connect().send(ApiCall("GET", path("runs", run, "/verify"), Verification, {"head": head}))
    else:
        found = exports.read(as_utf8(read_export(run)), head, public_key or None).verification
    if as_json:
        print_json(found)
    elif found.valid:
        erased = " Their data is erased." if found.erased else ""
        out.print(f"All {found.events} events of {found.run} verify.{erased}\nHead: {found.head}")
        if public_key and found.checkpoint:
            out.print(
                f"Signed by checkpoint {found.checkpoint.number}, at {found.checkpoint.time:%Y-%m-%d %H:%M:%S} UTC."
            )
    else:
        print_error(f"Event {found.first_bad} of {found.run}: {found.reason}")
    if not found.valid:
        raise typer.Exit(1)


@app.command("erase")
def erase_run(
    run: str, yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False, as_json: AsJson = False
) -> None:
    """Erase all that was said in a run that has ended. It cannot be undone."""
    found = connect().runs.get(run, at=1)
    if not yes and not sys.stdin.isatty():
        raise CommandError("An erasure cannot be undone. With no terminal to ask on, add --yes.")
    if not yes and not typer.confirm(f"Erase {found.id} of {found.target} for good?", err=True):
        raise CommandError("Nothing was erased.")
    erasure = found.erase()
    if as_json:
        print_json(erasure)
        return
    waiting = (
        f"is being erased, and waits for: {', '.join(erasure.waiting_for)}" if erasure.waiting_for else "is erased"
    )
    out.print(f"{found.id} {waiting}.")
    if erasure.derived:
        out.print("These derive from it, and may hold what it held:")
    for each in erasure.derived:
        out.print(safe(f"  {each.kind} {each.id}"))


def is_run_id(name: str) -> bool:
    """True if the argument is a run's id. A file whose name looks like a short id takes precedence."""
    return bool(RUN_ID.fullmatch(name) or (SHORT_RUN_ID.fullmatch(name) and not Path(name).exists()))


def read_export(name: str) -> bytes:
    """The export of a run, from the server; or a file's bytes."""
    if is_run_id(name):
        return connect().send(_export_call(name)).root
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise CommandError(f"{name} is no run's id, and cannot be read as a file: {error.strerror}.") from None


def _export_call(run: str) -> DownloadCall:
    return DownloadCall("GET", path("runs", run, "/export"), RootModel[bytes])


def _note(run: RunSummary) -> str:
    links = [f"{words} {id[-8:]}" for words, id in (("retry of", run.retry_of), ("retried by", run.retried_by)) if id]
    return ", ".join([*([run.error.code] if run.error else []), *links])


def _print_run(run: RunView, as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    status = f"{'has' if run.status in ('succeeded', 'failed') else 'is'} {run.status}"
    out.print(
        safe(f"{run.id} of {run.target} {status}. {run.started_by} started it at {local_time(run.created_at)}.\n")
    )
    rows = ((step.path, step.kind, step.status, step.error.message if step.error else "") for step in run.steps)
    print_table(("STEP", "KIND", "STATUS", "ERROR"), rows, "No steps yet.")
    if run.queued_for:
        out.print(f"\n{safe(run.queued_for.message)}")
    if run.retry_of or run.retried_by:
        out.print(safe(f"\n{_note(run)}"))
    for notice in pool_notices.notices(run):
        out.print(f"\n{notice}")
    if run.output is not None:
        out.print(f"\n{readable(run.output)}")
