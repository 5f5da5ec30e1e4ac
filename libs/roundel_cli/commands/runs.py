"""Lists, shows and steers runs."""

from itertools import islice
from pathlib import Path
from typing import Literal

from roundel.calls import RunFilters
from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal import absences
from roundel_cli.terminal.output import local_time, out, print_json, print_table, readable, safe, say
from roundel_contracts.base import Json
from roundel_contracts.views import RunSummary, RunView
from roundel_values.attachments import AttachmentRef


def list_runs(filters: RunFilters, limit: int, as_json: bool) -> None:
    runs = list(islice(connect().runs.list(**filters), limit))
    if as_json:
        print_json(runs)
        return
    rows = ((run.id, run.target, run.status, local_time(run.created_at), run.started_by, _note(run)) for run in runs)
    print_table(("RUN", "TARGET", "STATUS", "STARTED", "BY", "NOTE"), rows, "No runs.")


def _note(run: RunSummary) -> str:
    links = [f"{words} {id[-8:]}" for words, id in (("retry of", run.retry_of), ("retried by", run.retried_by)) if id]
    return ", ".join([*([run.error.code] if run.error else []), *links])


def show_run(id: str, at: int | None, as_json: bool) -> None:
    _print_run(connect().runs.get(id, at=at), as_json)


def tell_run(id: str, verb: Literal["cancel", "pause", "resume"], as_json: bool) -> None:
    _print_run(getattr(connect().runs.get(id, at=1), verb)(), as_json)


def send_message(id: str, content: Json, priority: int, step: str | None, as_json: bool) -> None:
    message = connect().runs.get(id, at=1).send(content, priority=priority, step=step)
    print_json(message) if as_json else out.print(f"{message.id} is {message.status}.")


def download(url: str, file: Path, as_json: bool) -> None:
    if not AttachmentRef.from_url(url):
        raise Stop(f"{url[:100]!r} is not the whole url of an attachment. It holds semicolons, so put it in quotes.")
    content = connect().download(url)
    try:
        file.write_bytes(content)
    except OSError as error:
        raise Stop(f"Cannot write {file}: {error.strerror}. Name another place with --output.") from None
    print_json({"path": file, "size": len(content)}) if as_json else say(f"Wrote {file}")


def show_prompt(id: str, seq: int) -> None:
    print_json(connect().runs.get(id, at=1).prompt(seq))


def _print_run(run: RunView, as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    out.print(
        safe(
            f"{run.id} of {run.target} is {run.status}. {run.started_by} started it at {local_time(run.created_at)}.\n"
        )
    )
    rows = ((step.path, step.kind, step.status, step.error.message if step.error else "") for step in run.steps)
    print_table(("STEP", "KIND", "STATUS", "ERROR"), rows, "No steps yet.")
    if run.queued_for:
        out.print(f"\n{safe(run.queued_for.message)}")
    if run.retry_of or run.retried_by:
        out.print(safe(f"\n{_note(run)}"))
    for notice in absences.notices(run):
        out.print(f"\n{notice}")
    if run.output is not None:
        out.print(f"\n{readable(run.output)}")
