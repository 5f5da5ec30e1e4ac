"""The commands on signals."""

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import out, print_json, print_table
from roundel_contracts.base import Json


def send(name: str, data: Json, key: str | None, run: str | None, idempotency_key: str | None, as_json: bool) -> None:
    signal = connect().signals.send(name, data, key=key, run=run, idempotency_key=idempotency_key)
    fate = f"was taken by {signal.taken_by}" if signal.taken_by else "is kept until a run waits for it"
    print_json(signal) if as_json else out.print(f"{signal.id} {fate}.")


def list_all(as_json: bool) -> None:
    signals = list(connect().signals.list())
    if as_json:
        print_json(signals)
        return
    rows = ((s.id, s.name, s.key or "", s.run or "", s.sent_by, f"{s.sent_at.astimezone():%F %T}") for s in signals)
    print_table(("ID", "NAME", "KEY", "RUN", "SENT BY", "SENT AT"), rows, "No signals are kept.")


def delete(id: str, as_json: bool) -> None:
    connect().signals.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")
