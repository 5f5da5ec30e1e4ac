"""`roundel signals`."""

from typing import Annotated

from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, group
from roundel_cli.parsers import parse_input
from roundel_cli.terminal.output import out, print_json, print_table

app = group()


@app.command("send")
def send_signal(
    name: str,
    data: Annotated[str | None, Argument(help="Text, JSON, or - for standard input.")] = None,
    key: Annotated[str | None, Option(help="The key that a run waits for.")] = None,
    run: Annotated[str | None, Option(help="The only run that may take it.")] = None,
    idempotency_key: Annotated[str | None, Option(help="Under one key, a signal is sent once.")] = None,
    text: Annotated[bool, Option("--text", help="DATA is text, even if it looks like JSON.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give a signal to the run that waits for it, or have it kept until one does."""
    signal = connect().signals.send(name, parse_input(data, text), key=key, run=run, idempotency_key=idempotency_key)
    fate = f"was taken by {signal.taken_by}" if signal.taken_by else "is kept until a run waits for it"
    print_json(signal) if as_json else out.print(f"{signal.id} {fate}.")


@app.command("list")
def list_signals(as_json: AsJson = False) -> None:
    """List the signals that no run has taken."""
    signals = list(connect().signals.list())
    if as_json:
        print_json(signals)
        return
    rows = ((s.id, s.name, s.key or "", s.run or "", s.sent_by, f"{s.sent_at.astimezone():%F %T}") for s in signals)
    print_table(("ID", "NAME", "KEY", "RUN", "SENT BY", "SENT AT"), rows, "No signals are kept.")


@app.command("delete")
def delete_signal(id: str, as_json: AsJson = False) -> None:
    """Drop a signal that no run has taken."""
    connect().signals.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")
