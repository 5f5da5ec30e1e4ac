"""Each service's part in an erasure: delete its copies of the run, and acknowledge that in the erasure's stream."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

import structlog

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.base import Instant
from roundel_contracts.events import Payload
from roundel_contracts.events.erasures import Derived, ErasureAcknowledged, ErasureRequested, stream_of
from roundel_contracts.history import Erasure
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_store import eraser
from roundel_store.log import Log

Forget = Callable[[str, str], Awaitable[Sequence[Derived] | None]]
"""Deletes a service's copies, given a workspace and a run. It must be idempotent, and first catch up projections."""

logger = structlog.get_logger()


@asynccontextmanager
async def forgetting(runtime: Runtime, service: str, forget: Forget | None = None) -> AsyncIterator[None]:
    """Carry out the service's pending erasures in the background. One that keeps nothing of runs passes no `forget`."""

    async def erase_run(workspace: str, run: str) -> None:
        derived = (await forget(workspace, run) if forget else None) or ()

        async def decide(head: Head) -> tuple[list[Payload], None]:
            _, erasure = await read(runtime.log, workspace, run)
            done = ErasureAcknowledged(run=run, service=service, derived=tuple(derived))
            return [done] if service in erasure.waiting_for else [], None

        await runtime.transact(stream_of(run), Caller(workspace=workspace, principal=RUNTIME), decide)
        await eraser.mark_done(runtime.database, service, run)

    async def erase() -> None:
        failed = False
        while not failed and (duties := await eraser.pending_for(runtime.database, service)):
            for workspace, run in duties:
                try:
                    await erase_run(workspace, run)
                except Exception as error:
                    if isinstance(error, Refused) and error.status == 503:
                        raise
                    failed = True
                    logger.exception("erasure_failed", run=run)

    async with periodically((1, erase)):
        yield


async def erased_at(log: Log, workspace: str, run: str) -> Instant | None:
    """Return a time by which the run's payloads had left the log: that of the first acknowledgement."""
    records = (await log.read_stream(stream_of(run))).records
    return records[1].time if records[1:] and records[0].workspace == workspace else None


async def read(log: Log, workspace: str, run: str) -> tuple[ErasureRequested, Erasure]:
    """Return the request to erase a run, and how far the erasure has come."""
    records = (await log.read_stream(stream_of(run))).records
    if not records or records[0].workspace != workspace:
        raise Refused(404, "erasure_not_found", f"Nobody has asked for {run} to be erased.")
    asked = ErasureRequested.from_bytes(records[0].payload or b"")
    answers = [ErasureAcknowledged.from_bytes(record.payload or b"") for record in records[1:]]
    waiting = tuple(name for name in asked.services if all(name != each.service for each in answers))
    return asked, Erasure(
        run=run,
        status="pending" if waiting else "done",
        requested_by=records[0].actor,
        requested_at=records[0].time,
        waiting_for=waiting,
        derived=tuple(it for each in answers for it in each.derived),
    )
