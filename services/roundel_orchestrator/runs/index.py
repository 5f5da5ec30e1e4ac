"""The projection of where every run stands: for listing runs, and for finding those that need an owner."""

from collections.abc import Collection
from contextlib import suppress

from pydantic import TypeAdapter

from roundel_contracts.events.run import RunFailed, RunStarted, RunSucceeded
from roundel_contracts.ids import shard_of
from roundel_contracts.records import Record
from roundel_contracts.requests import ListRuns
from roundel_contracts.views import Page, RunSummary
from roundel_core.run.progress import CALLS, ENDINGS, Progress
from roundel_orchestrator.sql import SQL
from roundel_store.database import Connection
from roundel_store.log import LAST_POSITION, Log, Skim
from roundel_store.projections import Projection

_PROGRESS = TypeAdapter(Progress)


class Index:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.projection = Projection(log, "runs", [], _apply, Skim(CALLS, list(ENDINGS)))

    async def needing_an_owner(self, shards: Collection[int]) -> list[str]:
        """As far as the projection has come."""
        return [row["id"] for row in await self._log.database.rows(SQL["runs_needing_an_owner"], list(shards))]

    async def stalled_threads(self, shards: Collection[int]) -> list[tuple[str, str]]:
        """Each workspace and thread that has a queued run, and none under way."""
        return [(row[0], row[1]) for row in await self._log.database.rows(SQL["stalled_threads"], list(shards))]

    async def list(self, query: ListRuns) -> Page[RunSummary]:
        """Inputs and outputs come from each run's first and last events. If they are large, the page is short."""
        await self.projection.catch_up()
        arguments = (query.workspace, query.after or LAST_POSITION, query.status, query.target, query.thread)
        rows = await self._log.database.rows(SQL["list_runs"], *arguments, query.limit + 1)
        runs = [(row["id"], _PROGRESS.validate_json(row["progress"])) for row in rows[: query.limit]]
        firsts = await self._log.read_each([(id, 1) for id, _ in runs])
        lasts = await self._log.read_each([(id, progress.seq) for id, progress in runs])
        items = tuple(_summary(run[1], first, last) for run, first, last in zip(runs, firsts, lasts, strict=False))
        return Page[RunSummary](
            items=items, next=str(rows[len(items) - 1]["position"]) if len(rows) > len(items) else None
        )


def _summary(progress: Progress, first: Record, last: Record) -> RunSummary:
    start, end = first.event().data, last.event().data if progress.ended else None
    assert isinstance(start, RunStarted)
    return RunSummary(
        id=first.stream,
        target=start.target,
        thread=start.thread,
        metadata=start.metadata,
        started_by=first.actor,
        status=progress.status,
        input=start.input,
        output=end.output if isinstance(end, RunSucceeded) else None,
        error=end.error if isinstance(end, RunFailed) else None,
        seq=progress.seq,
        usage=progress.usage,
        created_at=first.time,
        ended_at=last.time if progress.ended else None,
    )


async def _apply(connection: Connection, records: list[Record]) -> None:
    streams: dict[str, list[Record]] = {}
    for record in records:
        if record.stream.startswith("run_"):
            streams.setdefault(record.stream, []).append(record)
    continuing = [id for id, new in streams.items() if new[0].seq > 1 and new[-1].type not in ENDINGS]
    known = {row["id"]: row["progress"] for row in await connection.fetch(SQL["progress_of"], continuing)}
    rows = []
    for id, new in streams.items():
        progress, first = _PROGRESS.validate_json(known[id]) if id in known else Progress(), new[0]
        target, thread = "", None
        # An event that cannot be read is its owner's to deal with, and must not hold up the index of all others.
        with suppress(ValueError):
            if first.seq == 1 and isinstance(start := first.event().data, RunStarted):
                target, thread = start.target, start.thread
        for record in new[-1:] if new[-1].type in ENDINGS else new:  # An ending says all that is kept.
            with suppress(ValueError):
                progress.track(record.event())
        state = (progress.status, progress.wake_at, _PROGRESS.dump_json(progress, exclude_defaults=True))
        rows.append((id, first.workspace, first.position, shard_of(id), target, *state, thread))
    if rows:
        await connection.execute(SQL["put_runs"], *zip(*rows, strict=True))
