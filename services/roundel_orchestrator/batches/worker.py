"""Works through the running batches. Any replica takes runs of any batch, and sends each its command.

A run that has no outcome a few seconds after it was taken is taken again. That is safe, since each command does
nothing the second time.
"""

import asyncio
from math import ceil

from roundel_contracts.access import Caller
from roundel_contracts.batches import BatchFailure
from roundel_contracts.history import NewRetry
from roundel_contracts.ids import retry_id, shard_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CancelRun, PauseRun
from roundel_contracts.requests.history import EraseRun, RetryRun
from roundel_orchestrator.batches.store import SQL
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks
from roundel_store.database import Row
from roundel_store.encryption import encrypt

_CHUNK_SECONDS = 0.2
_LEASE_SECONDS = 5
_RETRYABLE_STATUSES = (429, 503)


class BatchWorker:
    def __init__(self, runtime: Runtime) -> None:
        self._database = runtime.database
        self._asker = runtime.asker
        self._working: set[str] = set()
        self.tasks = Tasks()

    async def round(self) -> None:
        for batch in await self._database.rows(SQL["running_batches"]):
            if batch["id"] not in self._working:
                self._working.add(batch["id"])
                self.tasks.start(self._work(batch))

    async def _work(self, batch: Row) -> None:
        """Process a batch until it ends or Postgres is unavailable, in which case the next round resumes it."""
        try:
            while (wait := await self._database.value(SQL["end_batch"], batch["id"])) is not None:
                await asyncio.sleep(max(wait, 0))
                await self._process_chunk(batch)
        finally:
            self._working.remove(batch["id"])

    async def _process_chunk(self, batch: Row) -> None:
        """Process the batch's next few runs: each shard's one at a time, so that a thread's keep their order."""
        count = ceil(batch["per_second"] * _CHUNK_SECONDS)
        by_shard: dict[int, list[tuple[int, str]]] = {}
        for nth, run in sorted(
            map(tuple, await self._database.rows(SQL["take_runs"], batch["id"], count, _LEASE_SECONDS))
        ):
            by_shard.setdefault(shard_of(run), []).append((nth, run))
        outcomes: list[tuple[int, str, bytes | None]] = []

        async def in_order(runs: list[tuple[int, str]]) -> None:
            for nth, run in runs:
                try:
                    outcomes.append((nth, "done" if await self._act(batch, run) else "skipped", None))
                except Refused as refused:
                    if refused.status in _RETRYABLE_STATUSES:
                        return
                    failure = BatchFailure(run=run, code=refused.code, message=refused.problem.detail)
                    outcomes.append((nth, "failed", encrypt(failure.to_bytes())))

        await asyncio.gather(*map(in_order, by_shard.values()))
        if outcomes:
            await self._database.rows(SQL["put_outcomes"], batch["id"], *zip(*outcomes, strict=True))

    async def _act(self, batch: Row, run: str) -> bool:
        """Apply the batch's action to one run. Return False if that changed nothing."""
        caller, ask = Caller.from_bytes(batch["caller"]), self._asker.ask
        match batch["action"]:
            case "retry":
                await ask(
                    RetryRun(run=retry_id(run), caller=caller, parent=run, retry=NewRetry.from_bytes(batch["retry"]))
                )
                return True
            case "cancel":
                return (await ask(CancelRun(run=run, caller=caller))).changed
            case "erase":
                await ask(EraseRun(run=run, caller=caller))
                return True
            case action:
                return (await ask(PauseRun(run=run, caller=caller, paused=action == "pause"))).changed
