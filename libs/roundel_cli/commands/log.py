"""`roundel log` and `roundel projections`: the commands on the log as a whole."""

from pathlib import Path
from typing import Annotated

import httpx2
import typer
from pydantic import ValidationError
from typer import Option

from roundel.audit import verify_log
from roundel.calls import ApiCall
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, PublicKeys, group
from roundel_cli.terminal.output import out, print_error, print_json, print_table
from roundel_contracts.checkpoints import Checkpoint, CheckpointContents
from roundel_contracts.history import Rebuilt
from roundel_contracts.views import Page
from roundel_project.text import as_utf8

log_app = group()
projections_app = group()

CHECKPOINTS = ApiCall("GET", "/v1/checkpoints", Page[CheckpointContents])
LATEST_CHECKPOINT = ApiCall("GET", "/v1/checkpoints/latest", Checkpoint)


class _RebuildCall(ApiCall[Page[Rebuilt]]):
    """A call with no read timeout, since a rebuild reads the whole log."""

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        request = super().request(http, after)
        request.extensions["timeout"]["read"] = None
        return request


@log_app.command("checkpoint")
def take_checkpoint(as_json: AsJson = True) -> None:
    """Print a signed checkpoint of the log as it is now, in JSON. Keep it where the database's users cannot write."""
    print_json(connect().send(LATEST_CHECKPOINT))


@log_app.command("verify")
def verify(
    public_key: PublicKeys,
    checkpoint: Annotated[Path | None, Option(exists=True, dir_okay=False, help="A checkpoint that was kept.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that no stream was rewritten, cut or deleted since it was signed. Exits 1 if one was."""
    try:
        kept = Checkpoint.from_bytes(as_utf8(checkpoint.read_bytes())) if checkpoint else None
    except ValidationError:
        raise CommandError(f"{checkpoint} is not what `roundel log checkpoint` prints.") from None
    found = verify_log(connect().pages(CHECKPOINTS), public_key or [], kept)
    if as_json:
        print_json(found)
    elif found.valid and found.checkpoint:
        out.print(
            f"All {found.events} events of {found.streams} streams verify, up to checkpoint {found.checkpoint.number}."
        )
    for flaw in () if as_json else found.flaws:
        print_error(flaw)
    if not found.valid:
        raise typer.Exit(1)


@projections_app.command("rebuild")
def rebuild_projections(
    service: Annotated[str | None, Option(help="By default, each that is running.")] = None, as_json: AsJson = False
) -> None:
    """Fill the projections again from the log, while Roundel runs. It takes the admin key."""
    done = connect().send(_RebuildCall("POST", "/v1/projections/rebuild", Page[Rebuilt], {"service": service})).items
    if as_json:
        print_json(done)
        return
    rows = ((each.service, each.name, each.events) for each in done)
    print_table(("SERVICE", "PROJECTION", "EVENTS"), rows, "It has no projections.")
