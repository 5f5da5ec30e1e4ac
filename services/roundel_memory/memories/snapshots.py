"""Handles snapshots of a workspace's memories. Taking one writes one small row, however many memories there are."""

import asyncio
from collections import Counter
from secrets import token_hex
from typing import TypeVar

from pydantic import ValidationError

from roundel_bus.responder import Handlers
from roundel_contracts.base import Contract
from roundel_contracts.memories import Change, Memory, Restored, Snapshot
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Done
from roundel_contracts.requests import memories as requests
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_memory.memories.rows import PAGE_ROWS, SQL, columns, locked_transaction, terms_of
from roundel_service.runtime import Runtime
from roundel_store.log import LAST_POSITION
from roundel_values.json_values import parse
from roundel_values.scrubber import Scrubber

MAX_RUN_SNAPSHOTS = 1000
"""How many snapshots taken by runs each workspace keeps. Those that people took are kept until they are deleted."""

_NOW = LAST_POSITION - 1
_PAGE_SIZE = 100


class SnapshotHandlers:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self.handlers: Handlers = {
            requests.TakeSnapshot: self.take,
            requests.ImportSnapshot: self.import_snapshot,
            requests.GetSnapshot: self.get,
            requests.ListSnapshots: self.newest,
            requests.ReadSnapshot: self.read,
            requests.CompareSnapshot: self.compare,
            requests.RestoreSnapshot: self.restore,
            requests.DeleteSnapshot: self.delete,
        }
        self.periodic_tasks = ((60, self.prune),)

    async def take(self, command: requests.TakeSnapshot) -> Snapshot:
        workspace, id = command.caller.workspace, command.new.id or _new_id()
        await self._database.rows(SQL["take"], workspace, id, command.new.label, None, command.caller.actor)
        return await self.get(requests.GetSnapshot(workspace=workspace, id=id))

    async def take_for_run(self, workspace: str, id: str, run: str, principal: str) -> None:
        """Take a run's snapshot, unless one with this id exists."""
        await self._database.rows(SQL["take"], workspace, id, "", run, principal)

    async def import_snapshot(self, command: requests.ImportSnapshot) -> Snapshot:
        workspace, id = command.caller.workspace, _new_id()
        label, rows = await asyncio.to_thread(self._rows_of, workspace, command.export)
        async with locked_transaction(self._database, workspace) as (connection, revision):
            await connection.executemany(SQL["insert"], ((-revision, 1 - revision, *row) for row in rows))
            await connection.execute(SQL["take_at"], workspace, id, -revision, label, command.caller.actor)
        return await self.get(requests.GetSnapshot(workspace=workspace, id=id))

    def _rows_of(self, workspace: str, export: str) -> tuple[str, list[tuple[object, ...]]]:
        snapshot, memories = read_export(export, self._runtime.scrubber())
        language = self._runtime.configuration.memory.language
        return snapshot.label, [columns(workspace, each, language, terms_of(each, language)) for each in memories]

    async def get(self, query: requests.GetSnapshot) -> Snapshot:
        row = await self._database.row(SQL["snapshots"], query.workspace, query.id, LAST_POSITION, 1)
        if row is None:
            raise not_found("snapshot", query.id)
        return Snapshot.model_validate(dict(row))

    async def newest(self, query: requests.ListSnapshots) -> Page[Snapshot]:
        limit = min(query.limit, _PAGE_SIZE)
        rows = await self._database.rows(SQL["snapshots"], query.workspace, None, query.after or _NOW, limit + 1)
        items = tuple(Snapshot.model_validate(dict(row)) for row in rows[:limit])
        return Page[Snapshot](items=items, next=str(abs(rows[limit - 1]["revision"])) if rows[limit:] else None)

    async def read(self, query: requests.ReadSnapshot) -> Page[Memory]:
        revision, limit = await self._revision(query.workspace, query.id), min(query.limit, PAGE_ROWS)
        rows = await self._database.rows(SQL["read"], query.workspace, revision, query.after, limit + 1)
        items = tuple(Memory.from_bytes(row["memory"]) for row in rows[:limit])
        return Page[Memory](items=items, next=items[-1].id if rows[limit:] else None)

    async def compare(self, query: requests.CompareSnapshot) -> Page[Change]:
        earlier, limit = await self._revision(query.workspace, query.id), min(query.limit, PAGE_ROWS)
        later = await self._revision(query.workspace, query.to) if query.to else _NOW
        rows = await self._database.rows(SQL["compare"], query.workspace, earlier, later, query.after, limit + 1)
        items = tuple(_change(*row) for row in rows[:limit])
        return Page[Change](items=items, next=items[-1].id if rows[limit:] else None)

    async def restore(self, command: requests.RestoreSnapshot) -> Restored:
        workspace, undo = command.caller.workspace, None
        async with locked_transaction(self._database, workspace) as (connection, before):
            wanted = await connection.fetchval(SQL["revision"], workspace, command.id)
            rows = [] if wanted is None else await connection.fetch(SQL["differing"], workspace, before, wanted)
            if ids := [row["id"] for row in rows]:
                undo, label = _new_id(), f"Before restoring {command.id}"
                await connection.execute(SQL["take_at"], workspace, undo, before, label, command.caller.actor)
                after = await connection.fetchval(SQL["lock"], workspace)
                await connection.execute(SQL["retire"], workspace, ids, after)
                await connection.execute(SQL["bring_back"], workspace, ids, wanted, after)
        if wanted is None:
            raise not_found("snapshot", command.id)
        count = Counter((row["is_there"], row["will_be"]) for row in rows)
        return Restored(added=count[False, True], removed=count[True, False], changed=count[True, True], undo=undo)

    async def delete(self, command: requests.DeleteSnapshot) -> Done:
        workspace = command.caller.workspace
        async with locked_transaction(self._database, workspace) as (connection, _):
            if found := await connection.fetchval(SQL["delete_snapshot"], workspace, command.id):
                await connection.execute(SQL["drop_unheld"], workspace, None)
        if not found:
            raise not_found("snapshot", command.id)
        return Done()

    async def prune(self) -> None:
        for (workspace,) in await self._database.rows(SQL["over_snapshot_limit"], MAX_RUN_SNAPSHOTS):
            async with locked_transaction(self._database, workspace) as (connection, _):
                await connection.execute(SQL["prune"], workspace, MAX_RUN_SNAPSHOTS)
                await connection.execute(SQL["drop_unheld"], workspace, None)

    async def _revision(self, workspace: str, id: str) -> int:
        revision: int | None = await self._database.value(SQL["revision"], workspace, id)
        if revision is None:
            raise not_found("snapshot", id)
        return revision


def _new_id() -> str:
    return f"snp_{token_hex(12)}"


def _change(id: str, before: bytes | None, after: bytes | None) -> Change:
    return Change(
        id=id,
        change="added" if before is None else "removed" if after is None else "changed",
        before=Memory.from_bytes(before) if before else None,
        after=Memory.from_bytes(after) if after else None,
    )


C = TypeVar("C", bound=Contract)


def read_export(export: str, scrubber: Scrubber) -> tuple[Snapshot, list[Memory]]:
    """Parse an exported snapshot: JSON Lines, of the snapshot and then each of its memories."""
    lines = [(number, line) for number, line in enumerate(export.split("\n"), 1) if line.strip()]
    if not lines:
        raise _refused("It is empty.")
    snapshot = _read(Snapshot, *lines[0], scrubber)
    memories = {each.id: each for each in (_read(Memory, *line, scrubber) for line in lines[1:])}
    if not snapshot.memories == len(memories) == len(lines) - 1:
        raise _refused(
            f"Its first line promises {snapshot.memories} memories, and {len(memories)} different ones follow."
        )
    return snapshot, list(memories.values())


def _read(model: type[C], number: int, line: str, scrubber: Scrubber) -> C:
    try:
        return model.model_validate(scrubber.value(parse(line)))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join((*map(str, first["loc"][:1]), first["msg"]))
    except ValueError as error:
        cause = str(error)
    raise _refused(f"Line {number} is not a {model.__name__.lower()} ({cause.rstrip('.')}).")


def _refused(cause: str) -> Refused:
    return Refused(422, "invalid_export", f"Nothing was imported. {cause} Mend the file, or export it again.")
