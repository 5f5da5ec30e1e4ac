"""The commands that export, import, verify and erase runs, add up their usage, and rebuild projections."""

import re
import sys
from pathlib import Path
from typing import cast

import typer

from roundel.resources import history
from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, out, print_json, print_table, safe, say
from roundel_contracts.history import Grouping
from roundel_contracts.ids import RUN_ID, SHORT_RUN_ID
from roundel_formats import exports
from roundel_formats.hash_chain import HEAD_PATTERN
from roundel_project.text import as_utf8


def is_an_id(name: str) -> bool:
    """A file whose name looks like a short id is that file."""
    return bool(RUN_ID.fullmatch(name) or (SHORT_RUN_ID.fullmatch(name) and not Path(name).exists()))


def content_of(name: str) -> bytes:
    """The export of a run, from the server; or a file's bytes."""
    if is_an_id(name):
        return connect().send(history.export(name)).root
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise Stop(f"{name} is no run's id, and cannot be read as a file: {error.strerror}.") from None


def export(id: str, output: Path | None) -> None:
    client = connect()
    id = client.runs.get(id, at=1).id if SHORT_RUN_ID.fullmatch(id) else id
    content = client.send(history.export(id)).root
    if output is None:
        sys.stdout.buffer.write(content)
        return
    file = output / f"{id}.jsonl" if output.is_dir() or not output.suffix else output
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise Stop(f"Cannot write {file}: {error.strerror}. Name another place with --output.") from None
    say(f"Wrote {file}")


def take_in(file: Path, as_json: bool) -> None:
    run = connect().runs.import_(content_of(str(file.resolve())))
    print_json(run) if as_json else out.print(f"{run.id} is here, with its {run.seq} events.")


def verify(name: str, head: str | None, public_keys: list[str] | None, as_json: bool) -> None:
    if head is not None and not re.fullmatch(HEAD_PATTERN, head):
        raise typer.BadParameter("give the 64 hexadecimal digits that `verify` printed.", param_hint="--head")
    if is_an_id(name) and public_keys is None:
        found = connect().send(history.verify(name, head))
    else:
        found = exports.read(as_utf8(content_of(name)), head, public_keys).verification
    if as_json:
        print_json(found)
    elif found.valid:
        erased = " Their data is erased." if found.erased else ""
        out.print(f"All {found.events} events of {found.run} verify.{erased}\nHead: {found.head}")
        if public_keys and found.checkpoint:
            out.print(
                f"Signed by checkpoint {found.checkpoint.number}, at {found.checkpoint.time:%Y-%m-%d %H:%M:%S} UTC."
            )
    else:
        complain(f"Event {found.first_bad} of {found.run}: {found.reason}")
    if not found.valid:
        raise typer.Exit(1)


def erase(id: str, sure: bool, as_json: bool) -> None:
    run = connect().runs.get(id, at=1)
    if not sure and not sys.stdin.isatty():
        raise Stop("An erasure cannot be undone. With no terminal to ask on, add --yes.")
    if not sure and not typer.confirm(f"Erase {run.id} of {run.target} for good?", err=True):
        raise Stop("Nothing was erased.")
    erasure = run.erase()
    if as_json:
        print_json(erasure)
        return
    waiting = (
        f"is being erased, and waits for: {', '.join(erasure.waiting_for)}" if erasure.waiting_for else "is erased"
    )
    out.print(f"{run.id} {waiting}.")
    if erasure.derived:
        out.print("These derive from it, and may hold what it held:")
    for each in erasure.derived:
        out.print(safe(f"  {each.kind} {each.id}"))


def usage(by: str, as_json: bool, **filters: str | None) -> None:
    keys = cast(list[Grouping], by.lower().replace(",", " ").split())
    found = list(connect().usage(keys, **filters))
    if as_json:
        print_json(found)
        return
    rows = (
        (*(getattr(it, key) for key in keys), it.calls, it.input_tokens, it.output_tokens, it.cached_tokens,
         f"{it.cost_usd:.4f}" + (f" and {it.unpriced} unpriced" if it.unpriced else ""))
        for it in found
    )  # fmt: skip
    print_table((*map(str.upper, keys), "CALLS", "INPUT", "OUTPUT", "CACHED", "USD"), rows, "No model calls.")


def rebuild(service: str | None, as_json: bool) -> None:
    done = connect().send(history.rebuild(service)).items
    if as_json:
        print_json(done)
        return
    rows = ((each.service, each.name, each.events) for each in done)
    print_table(("SERVICE", "PROJECTION", "EVENTS"), rows, "It has no projections.")
