"""Takes, compares, moves and restores snapshots of the memories."""

import sys
from itertools import islice
from pathlib import Path

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import out, print_json, print_table, safe
from roundel_contracts.memories import Memory
from roundel_values.json_values import shorten


def take(id: str | None, label: str, as_json: bool) -> None:
    it = connect().snapshots.take(label, id=id)
    said = f"{it.id} holds the memories of {it.taken_at.astimezone():%F %T}: {it.memories} in all."
    print_json(it) if as_json else out.print(said)


def list_all(limit: int, as_json: bool) -> None:
    snapshots = list(islice(connect().snapshots.list(), limit))
    if as_json:
        print_json(snapshots)
        return
    rows = ((s.id, f"{s.taken_at.astimezone():%F %T}", s.run or s.taken_by, s.memories, s.label) for s in snapshots)
    print_table(("SNAPSHOT", "TAKEN", "BY", "MEMORIES", "LABEL"), rows, "No snapshots.")


def compare(id: str, to: str | None, as_json: bool) -> None:
    changes = list(connect().snapshots.compare(id, to))
    if as_json:
        print_json(changes)
        return
    rows = ((each.id, each.change, _start(each.before), _start(each.after)) for each in changes)
    print_table(("MEMORY", "CHANGE", "BEFORE", "AFTER"), rows, "Nothing differs.")


def export(id: str) -> None:
    lines = connect().snapshots.export(id)
    sys.stdout.buffer.write(safe(lines.decode()).encode())  # Its escapes are JSON's too.


def take_in(file: Path, as_json: bool) -> None:
    it = connect().snapshots.import_(file.read_bytes())
    said = f"{it.id} holds the file's memories: {it.memories} in all. Restore it to use them."
    print_json(it) if as_json else out.print(said)


def restore(id: str, as_json: bool) -> None:
    done = connect().snapshots.restore(id)
    counts = f"{done.added} added, {done.removed} removed, {done.changed} changed."
    said = f"{counts} To undo this: roundel memory snapshots restore {done.undo}" if done.undo else "Nothing differs."
    print_json(done) if as_json else out.print(said)


def delete(id: str, as_json: bool) -> None:
    connect().snapshots.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _start(memory: Memory | None) -> str:
    return shorten(memory.content, 50) if memory else ""
