"""Erases runs. The orchestrator erases the log first, and only then are the other services told."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.conversation import TotalUsage
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.erasures import Derived, ErasureRequested, stream_of
from roundel_contracts.events.workspace import GrantCreated
from roundel_contracts.ids import RUN_ID
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import Done
from roundel_contracts.requests.history import EraseRun
from roundel_core.error_messages import not_found
from roundel_core.kernel.ledger import erased
from roundel_core.kernel.progress import ENDINGS
from roundel_core.timeline.views import RunReader
from roundel_orchestrator.runs.index import SQL
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service import erasures
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_service.thread_histories import ThreadHistories, fold_slice
from roundel_store import eraser, imports
from roundel_store.log import Stream
from roundel_store.projections import Projection

_READ_TYPES = frozenset({e.RunStarted.TYPE, *ENDINGS, e.ReviewRequested.TYPE, e.ReviewDecided.TYPE})


class RunEraser:
    """Erases runs on request, and those that are older than the retention period."""

    def __init__(
        self,
        runtime: Runtime,
        runs: Projection,
        shards: ShardLeases,
        histories: ThreadHistories,
        *other_erasers: erasures.Forget,
    ) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._runs = runs
        self._shards = shards
        self._histories = histories
        self._other_erasers = other_erasers

    async def request(self, command: EraseRun) -> Done:
        async def decide(head: Head) -> tuple[list[Payload], Done]:
            events: list[Payload] = [] if head.seq else [await self._erasure_event(command)]
            return events, Done(changed=bool(events))

        done = await self._runtime.transact(stream_of(command.run), command.caller, decide)
        await self._runs.catch_up()
        return done

    async def erase_expired(self) -> None:
        if days := self._runtime.settings.retention_days:
            arguments = now() - timedelta(days=min(days, 500_000)), list(self._shards.held)
            while due := await self._runtime.database.rows(SQL["runs_past_retention"], *arguments):
                for workspace, run in due:
                    await self.request(EraseRun(caller=Caller(workspace=workspace, principal=RUNTIME), run=run))

    async def forget(self, workspace: str, run: str) -> Sequence[Derived]:
        database = self._runtime.database
        asked, erasure = await erasures.read(self._log, workspace, run)
        if "orchestrator" not in erasure.waiting_for:
            return ()
        await eraser.erase(database, [run, *asked.reviews], [GrantCreated.TYPE])
        await self._runs.catch_up()
        derived = [Derived(kind="run", id=row[0]) for row in await database.rows(SQL["derived_runs"], run, workspace)]
        for forget in self._other_erasers:
            derived += await forget(workspace, run) or ()
        await database.rows(SQL["forget_thread"], run)
        async with database.connection() as connection:
            await eraser.assign(connection, [it for it in asked.services if it != "orchestrator"], workspace, run)
        return derived

    async def _erasure_event(self, command: EraseRun) -> ErasureRequested:
        run = command.run
        if not RUN_ID.fullmatch(run) or not (await self._log.stream_head(Stream(command.caller.workspace, run))).seq:
            raise not_found("run", run)
        last, reviews, grants, reader = "", [], [], RunReader(run)
        start, end = e.RunStarted(target="", definitions={}), e.RunEnded(usage=TotalUsage())
        async for records in self._log.pages(run):
            last = records[-1].type
            with suppress(ValueError):
                await fold_slice(reader, records)
            for record in (it for it in records if it.type in _READ_TYPES):
                with suppress(ValueError):  # What cannot be read can still be erased.
                    match record.event().data:
                        case e.RunStarted() as beginning:
                            start = beginning
                        case e.RunEnded() as ending:
                            end = ending
                        case e.ReviewRequested(id=id):
                            reviews.append(id)
                        case e.ReviewDecided(grant=str(grant)):
                            grants.append(grant)
        if last not in ENDINGS:
            raise Refused(409, "run_open", "Only a run that has ended can be erased. Cancel it, or wait.")
        imported = await imports.imported(self._runtime.database, [run])  # An import's ids are not trusted.
        failed_runs: tuple[str, ...] = (run,) if start.thread and last != e.RunSucceeded.TYPE else ()
        with suppress(ValueError, LookupError):
            failed_runs = failed_runs and (await self._histories.after(run)).failed_runs
        return ErasureRequested(
            run=run,
            target=start.target,
            usage=end.usage,
            spent=end.spent,
            reviews=() if imported else tuple(reviews),
            grants=() if imported else tuple(grants),
            calls=tuple(map(erased, reader.run.ledger.calls_of(run))),
            requesters=tuple(reader.run.requesters),
            shared=tuple(reader.run.ledger.shared_by(run)),
            forked_from=start.forked_from,
            failed_runs=failed_runs,
            services=tuple(await eraser.services(self._runtime.database)),
        )
