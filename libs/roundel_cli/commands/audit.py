"""The commands that take a checkpoint of the log, and verify the log against its checkpoints."""

from pathlib import Path

import typer
from pydantic import ValidationError

from roundel.audit import verify_log
from roundel.resources import history
from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, out, print_json
from roundel_contracts.checkpoints import Checkpoint
from roundel_project.text import as_utf8


def print_checkpoint() -> None:
    print_json(connect().send(history.latest_checkpoint()))


def verify(public_keys: list[str], file: Path | None, as_json: bool) -> None:
    try:
        kept = Checkpoint.from_bytes(as_utf8(file.read_bytes())) if file else None
    except ValidationError:
        raise Stop(f"{file} is not what `roundel log checkpoint` prints.") from None
    found = verify_log(connect().pages(history.checkpoints()), public_keys, kept)
    if as_json:
        print_json(found)
    elif found.valid and found.checkpoint:
        out.print(
            f"All {found.events} events of {found.streams} streams verify, up to checkpoint {found.checkpoint.number}."
        )
    for flaw in () if as_json else found.flaws:
        complain(flaw)
    if not found.valid:
        raise typer.Exit(1)
