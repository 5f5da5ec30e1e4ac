"""`roundel memory snapshots`."""

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, Limit, group
from roundel_cli.terminal.output import out, print_json, print_table, safe
from roundel_contracts.memories import Memory
from roundel_values.json_values import shorten

app = group("Keep, compare and restore the memories.")


@app.command()
def take(
    id: Annotated[str | None, Argument(help="A name for it. If one has that name, none is taken.")] = None,
    label: Annotated[str, Option(help="A note on what the snapshot is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Keep the memories as they are now."""
    it = connect().snapshots.take(label, id=id)
    said = f"{it.id} holds the memories of {it.taken_at.astimezone():%F %T}: {it.memories} in all."
    print_json(it) if as_json else out.print(said)


@app.command("list")
def list_snapshots(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the snapshots, newest first."""
    snapshots = list(islice(connect().snapshots.list(), limit))
    if as_json:
        print_json(snapshots)
        return
    rows = ((s.id, f"{s.taken_at.astimezone():%F %T}", s.run or s.taken_by, s.memories, s.label) for s in snapshots)
    print_table(("SNAPSHOT", "TAKEN", "BY", "MEMORIES", "LABEL"), rows, "No snapshots.")


@app.command()
def compare(
    id: str, to: Annotated[str | None, Argument(help="By default, now.")] = None, as_json: AsJson = False
) -> None:
    """Show what was added, removed and changed since a snapshot."""
    changes = list(connect().snapshots.compare(id, to))
    if as_json:
        print_json(changes)
        return
    rows = ((each.id, each.change, _preview(each.before), _preview(each.after)) for each in changes)
    print_table(("MEMORY", "CHANGE", "BEFORE", "AFTER"), rows, "Nothing differs.")


@app.command()
def export(id: str, as_json: Annotated[bool, Option("--json", help="It is JSON Lines either way.")] = False) -> None:
    """Write a snapshot to standard output, as JSON Lines."""
    lines = connect().snapshots.export(id)
    sys.stdout.buffer.write(safe(lines.decode()).encode())  # Its escapes are JSON's too.


@app.command("import")
def import_snapshot(file: Annotated[Path, Argument(exists=True, dir_okay=False)], as_json: AsJson = False) -> None:
    """Make a snapshot of an export. Nothing else changes until it is restored."""
    it = connect().snapshots.import_(file.read_bytes())
    said = f"{it.id} holds the file's memories: {it.memories} in all. Restore it to use them."
    print_json(it) if as_json else out.print(said)


@app.command()
def restore(id: str, as_json: AsJson = False) -> None:
    """Make the memories those of a snapshot. What was there is kept as another."""
    done = connect().snapshots.restore(id)
    counts = f"{done.added} added, {done.removed} removed, {done.changed} changed."
    said = f"{counts} To undo this: roundel memory snapshots restore {done.undo}" if done.undo else "Nothing differs."
    print_json(done) if as_json else out.print(said)


@app.command("delete")
def delete_snapshot(id: str, as_json: AsJson = False) -> None:
    """Delete a snapshot, and whatever it alone held."""
    connect().snapshots.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _preview(memory: Memory | None) -> str:
    return shorten(memory.content, 50) if memory else ""
