"""Creates, reads and cancels batches. A batch's runs are fixed when it is created."""

from secrets import token_hex

from roundel_contracts.access import Caller
from roundel_contracts.batches import MAX_RUNS, Batch, BatchFailure
from roundel_contracts.history import NewRetry
from roundel_contracts.ids import derived_id
from roundel_contracts.problems import Refused
from roundel_contracts.requests.batches import CancelBatch, CreateBatch, GetBatch, ListBatches
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_orchestrator.definitions.pins import ForkPinner
from roundel_orchestrator.search.finder import RunFinder
from roundel_service.clock import wall_time
from roundel_store.database import Row
from roundel_store.encryption import decrypt
from roundel_store.log import LAST_POSITION, Log
from roundel_store.statements import statements
from roundel_values.json_values import digest

SQL = statements(__file__)

MAX_RUNNING = 10
"""The most running batches in one workspace."""


class BatchStore:
    def __init__(self, log: Log, finder: RunFinder, fork_pinner: ForkPinner) -> None:
        self._log = log
        self._rows = log.database.rows
        self._finder = finder
        self._fork_pinner = fork_pinner

    async def create(self, command: CreateBatch) -> Batch:
        caller, new, key = command.caller, command.new, command.idempotency_key
        id, body = derived_id("bat", caller.workspace, key or token_hex(16), 0), digest(new.to_value()) if key else ""
        if new.dry_run:
            runs = await self._runs_of(command)
            listed = tuple(runs if new.list_all else runs[:100])
            about = {"action": new.action, "created_by": caller.principal, "created_at": wall_time()}
            return Batch(id=None, status="dry_run", total=len(runs), runs=listed, **about)
        if not (row := await self._row(caller.workspace, id)):
            how = caller.to_bytes(), NewRetry(latest=new.latest, model=new.model).to_bytes(), new.per_second
            arguments = id, caller.workspace, body, new.action, *how, self._log.epoch, await self._runs_of(command)
            await self._rows(SQL["add_batch"], *arguments, MAX_RUNNING)
            row = await self._row(caller.workspace, id)
        if not row:
            raise Refused(429, "too_many_batches", f"{MAX_RUNNING} batches are running. Wait for one, or cancel it.")
        if row["digest"] != body:
            raise Refused(
                409, "idempotency_key_reused", f"This Idempotency-Key made {id} with another body. Use a new key."
            )
        return _batch(row)

    async def get(self, query: GetBatch | CancelBatch) -> Batch:
        if row := await self._row(query.workspace, query.id):
            return _batch(row)
        raise not_found("batch", query.id)

    async def page(self, query: ListBatches) -> Page[Batch]:
        rows = await self._rows(SQL["batches"], query.workspace, None, query.after or LAST_POSITION, query.limit + 1)
        next = str(rows[query.limit - 1]["position"]) if len(rows) > query.limit else None
        return Page[Batch](items=tuple(map(_batch, rows[: query.limit])), next=next)

    async def cancel(self, command: CancelBatch) -> Batch:
        await self._rows(SQL["cancel_batch"], command.workspace, command.id)
        return await self.get(command)

    async def drop_old(self) -> None:
        await self._rows(SQL["drop_old_batches"])

    async def _row(self, workspace: str, id: str) -> Row | None:
        return await self._log.database.row(SQL["batches"], workspace, id, LAST_POSITION, 1)

    async def _runs_of(self, command: CreateBatch) -> list[str]:
        new, workspace = command.new, command.caller.workspace
        self._fork_pinner.check_model(new.model)
        runs = await self._finder.for_batch(workspace, new, MAX_RUNS + 1)
        if len(runs) > MAX_RUNS:
            raise Refused(422, "batch_too_large", f"A batch takes {MAX_RUNS} runs. Narrow the filter, as with `until`.")
        return runs


def _batch(row: Row) -> Batch:
    failures = tuple(BatchFailure.from_bytes(decrypt(each)) for each in row["failures"])
    return Batch(**dict(row) | {"failures": failures}, created_by=Caller.from_bytes(row["caller"]).principal)
