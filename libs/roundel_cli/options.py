"""The options that several commands share, and the settings of a group of commands."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Files = Annotated[list[Path] | None, Option(exists=True, dir_okay=False, help="Attach this image, PDF or other file.")]
Limit = Annotated[int, Option(min=1, help="The most to list.")]
PublicKeys = Annotated[
    list[str] | None, Option(help="The signing key's public half, in base64. Give it once for each key that was used.")
]
Metadata = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Repeat it for more keys.")]
OfRun = Annotated[str | None, Option(help="Only those of this run.")]
Status = Annotated[str | None, Option(help="Only runs with this status, such as waiting or failed.")]
Target = Annotated[str | None, Option(help="Only runs of this definition.")]
InThread = Annotated[str | None, Option(help="Only runs of this thread.")]
StartedBy = Annotated[str | None, Option(help="Only runs that this principal started.")]
Words = Annotated[str | None, Option("--search", "-q", help="Words of the input, the output or the error.")]
Codes = Annotated[str | None, Option(help="Codes of errors, or globs such as 'model_*', with commas between.")]
Time = Annotated[
    str | None, Option(help="Of a run's start: a local time such as 2026-05-01T09:30, or an age such as 90m, 2h or 7d.")
]
Latest = Annotated[bool, Option("--latest", help="Take the definitions as they are stored today.")]
Thread = Annotated[str | None, Option(help="Continue this conversation.")]
Budget = Annotated[list[str] | None, Option(help="Such as usd=1.5,tokens=50000,steps=20,seconds=60,on_limit=ask.")]
Detach = Annotated[bool, Option("--detach", help="Print the run's id, and do not wait.")]


def group(help: str | None = None, *, no_args_is_help: bool = True) -> Typer:
    return Typer(help=help, no_args_is_help=no_args_is_help, add_completion=False, rich_markup_mode=None)
