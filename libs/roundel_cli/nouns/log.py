"""The commands on the log as a whole."""

from pathlib import Path
from typing import Annotated

from typer import Option

from roundel_cli.nouns import AsJson, PublicKeys, noun

log = noun("log", "Take signed checkpoints of the whole log, and verify it against them.")


@log.command("checkpoint")
def take_checkpoint(as_json: AsJson = True) -> None:
    """Print a signed checkpoint of the log as it is now, in JSON. Keep it where the database's users cannot write."""
    from roundel_cli.commands import audit

    audit.print_checkpoint()


@log.command("verify")
def verify_log(
    public_key: PublicKeys,
    checkpoint: Annotated[Path | None, Option(exists=True, dir_okay=False, help="A checkpoint that was kept.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that no stream was rewritten, cut or deleted since it was signed. Exits 1 if one was."""
    from roundel_cli.commands import audit

    audit.verify(public_key or [], checkpoint, as_json)
