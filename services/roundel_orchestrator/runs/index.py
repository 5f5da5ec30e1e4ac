"""The projection of every run's status: for listing runs, and for finding those that need a host."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial

from pydantic import TypeAdapter

from roundel_contracts.base import Failure, Instant
from roundel_contracts.conversation import Spent
from roundel_contracts.events import PAYLOADS, UnknownEvent
from roundel_contracts.events.erasures import ErasureRequested
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.run import RunEnded, RunFailed, RunStarted, RunSucceeded
from roundel_contracts.events.waits import SignalAwaited
from roundel_contracts.ids import RUN_ID, retry_id, shard_of
from roundel_contracts.records import Record
from roundel_contracts.requests import ListRuns
from roundel_contracts.views import RETRYABLE, Page, RunSummary
from roundel_core.error_messages import unreadable
from roundel_core.kernel.progress import ENDINGS, RunProgress
from roundel_core.timeline.views import erased_summary, listed_signals, sleeping_for
from roundel_orchestrator.limits.concurrency import update_queues
from roundel_orchestrator.runs.usage import add_graph_usage, put_usage
from roundel_service.clock import now
from roundel_service.thread_pool import run_in_thread
from roundel_store import eraser
from roundel_store.database import Connection, Row
from roundel_store.log import LAST_POSITION, Log, SkipRule
from roundel_store.projections import Projection
from roundel_store.statements import statements
from roundel_values.pieces import HUGE_BYTES

SQL = statements(__file__)

_PROGRESS = TypeAdapter(RunProgress)
_STEP_EVENTS = [type for type in PAYLOADS if type.startswith(("model.", "tool.", "step.", "strategy.", "handoff."))]
"""The types of most of a run's events. The row of an ended run needs none of them."""


class RunIndex:
    """The table of runs' summaries, and the queries on it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._forks: dict[bytes, RunProgress] = {}
        """The progress after each huge `run.forked` of the page that is being applied, by the event's hash."""
        skim = SkipRule(_STEP_EVENTS, list(ENDINGS))
        self.projection = Projection(log, "runs", [], partial(_apply, self._forks), skim, self._fold_huge_forks)

    async def _fold_huge_forks(self, records: Sequence[Record]) -> None:
        self._forks.clear()
        for record in records:
            if record.type == RunForked.TYPE and len(record.payload or b"") > HUGE_BYTES:
                await run_in_thread(record.workspace, _track, progress := RunProgress(), [record])
                self._forks.update({record.hash: progress} if progress.seq else {})

    async def needing_a_host(self, shards: Collection[int], ahead: timedelta) -> list[tuple[str, Instant | None]]:
        """Return the running runs, then those with a timer due within `ahead`. The projection may trail the log."""
        rows = await self._log.database.rows(SQL["runs_needing_a_host"], list(shards), now() + ahead)
        return [(id, wake_at) for id, wake_at in rows]

    async def open_runs(self) -> dict[str, RunProgress]:
        """Return every open run. Only a test's Roundel has few enough for this."""
        await self.projection.catch_up()
        return {id: _PROGRESS.validate_json(kept) for id, kept in await self._log.database.rows(SQL["open_runs"])}

    async def stalled_threads(self, shards: Collection[int]) -> list[tuple[str, str]]:
        """Return each workspace and thread that has a queued run and none in progress."""
        return [(row[0], row[1]) for row in await self._log.database.rows(SQL["stalled_threads"], list(shards))]

    async def list(self, query: ListRuns) -> Page[RunSummary]:
        await self.projection.catch_up()
        arguments = (query.workspace, query.after or LAST_POSITION, query.status, query.target, query.thread)
        return await self.page(
            await self._log.database.rows(SQL["list_runs"], *arguments, query.limit + 1), query.limit
        )

    async def page(self, rows: Sequence[Row], limit: int) -> Page[RunSummary]:
        """Build a page of summaries from each run's first and last events. If those are large, the page is short."""
        runs = [(row["id"], _PROGRESS.validate_json(row["progress"]), row["target"]) for row in rows[:limit]]
        firsts = await self._log.read_each([(id, 1) for id, *_ in runs])
        lasts = await self._log.read_each([(id, progress.seq) for id, progress, _ in runs])
        signals = await self._signals([(id, seq) for id, progress, _ in runs for seq in listed_signals(progress)])
        items = tuple(
            _summary(progress, target, first, last, signals.get(id, ()))
            for (id, progress, target), first, last in zip(runs, firsts, lasts, strict=False)
        )
        if retries := [retry_id(it.id) for it in items if it.status in RETRYABLE]:
            begun = {id for (id,) in await self._log.database.rows(SQL["runs_among"], retries, firsts[0].workspace)}
            items = tuple(
                it.model_copy(update={"retried_by": id}) if (id := retry_id(it.id)) in begun else it for it in items
            )
        return Page[RunSummary](
            items=items, next=str(rows[len(items) - 1]["position"]) if len(rows) > len(items) else None
        )

    async def _signals(self, places: Sequence[tuple[str, int]]) -> dict[str, Sequence[tuple[str, SignalAwaited]]]:
        """Read the `signal.awaited` events at these places, and return them by run, each with its step."""
        found: dict[str, Sequence[tuple[str, SignalAwaited]]] = {}
        for record in await self._log.read_each(places) if places else ():
            with suppress(ValueError):
                wait = record.step, SignalAwaited.from_bytes(record.payload or b"")
                found[record.stream] = (*found.get(record.stream, ()), wait)
        return found


def _summary(
    progress: RunProgress, target: str, first: Record, last: Record, signals: Sequence[tuple[str, SignalAwaited]]
) -> RunSummary:
    if first.payload is None or last.payload is None:
        return erased_summary(first, last, target, progress.usage)
    try:
        start, end = first.event().data, last.event().data if progress.ended else None
    except (ValueError, UnknownEvent):  # An unreadable run must not break the list.
        error = Failure(code="run_unreadable", message=str(unreadable(first.stream)))
        start, end = RunStarted(target=target, definitions={}), RunFailed(error=error, **progress.totals)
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
        forked_from=start.forked_from,
        retry_of=start.retry_of,
        sleeping_for=sleeping_for(progress, signals),
    )


async def _apply(forks: Mapping[bytes, RunProgress], connection: Connection, records: list[Record]) -> None:
    streams: dict[str, list[Record]] = {}
    for record in records:
        if record.stream.startswith("run_"):
            streams.setdefault(record.stream, []).append(record)
    continuing = [id for id, new in streams.items() if new[0].seq > 1 and new[-1].type not in ENDINGS]
    known = {row["id"]: row["progress"] for row in await connection.fetch(SQL["progress_of"], continuing)}
    rows, usage = [], []
    for id, new in streams.items():
        progress, first = _PROGRESS.validate_json(known[id]) if id in known else RunProgress(), new[0]
        target, thread, forked_from, source = _start_fields(first, progress)
        untracked = new[1:] if first.seq == 1 else new
        if forks and untracked and untracked[0].hash in forks:
            progress, untracked = forks[untracked[0].hash], untracked[1:]
        if new[-1].type in ENDINGS:  # An ended run's row is the same, whether or not its start came in this batch.
            progress, untracked = RunProgress(), new[-1:]
        usage += [(first.workspace, id, each) for each in _track(progress, untracked)]
        state = (progress.status, progress.wake_at, _PROGRESS.dump_json(progress, exclude_defaults=True))
        ended_at = new[-1].time if progress.ended else None
        rest = (thread, forked_from or source, ended_at, not forked_from and source is not None)
        rows.append((id, first.workspace, first.position, shard_of(id), target, *state, *rest))
    if rows:
        left = await connection.fetch(SQL["put_runs"], *zip(*rows, strict=True))
        await update_queues(connection, records, (queue for (queue,) in left))
    await put_usage(connection, usage)
    await add_graph_usage(connection, records)
    for record in records:
        if record.type == ErasureRequested.TYPE:
            await _apply_erasure(connection, record.workspace, ErasureRequested.from_bytes(record.payload or b""))


def _start_fields(first: Record, progress: RunProgress) -> tuple[str, str | None, str | None, str | None]:
    """A run's target, its thread, the run that it was forked from, and the run whose plugin or event started it.

    This also tracks the start in `progress`, so that a large input is parsed once.
    """
    with suppress(ValueError):
        if first.seq == 1 and isinstance(start := (event := first.event()).data, RunStarted):
            progress.track(event)
            caller = _run_id(start.metadata.get("parent_run")) if start.cause else None
            return start.target, start.thread, start.forked_from, caller or triggering_run(start)
    return "", None, None, None


def triggering_run(start: RunStarted) -> str | None:
    """The run whose event triggered this one. A vote or a grant is in another stream, and names its run."""
    if start.cause is None or "parent_run" in start.metadata or not isinstance(event := start.input, dict):
        return None
    data = event.get("data")
    names_its_run = isinstance(data, dict) and not str(event.get("type")).startswith("schedule.")
    return _run_id(event.get("stream")) or _run_id(data.get("run") if data and names_its_run else None)


def _run_id(value: object) -> str | None:
    return value if isinstance(value, str) and RUN_ID.fullmatch(value) else None


def _track(progress: RunProgress, new: list[Record]) -> tuple[Spent, ...]:
    """Update `progress`, and return what the run has spent. An unreadable event is skipped, so it blocks no run."""
    if new and (status := ENDINGS.get(new[-1].type)):  # The last event has all that the row needs.
        progress.ended, progress.seq = status, new[-1].seq
        with suppress(ValueError):
            progress.track(last := new[-1].event())
            return last.data.spent if isinstance(last.data, RunEnded) else ()
        return ()
    for record in new:
        with suppress(ValueError):
            progress.track_alone(record.event())
    spent: tuple[Spent, ...] = progress.totals["spent"]
    return spent


async def _apply_erasure(connection: Connection, workspace: str, erasure: ErasureRequested) -> None:
    """Take an erased run's usage from its erasure event, since a rebuild can no longer read it from the run."""
    for row in await connection.fetch(SQL["progress_of"], [erasure.run]):
        progress, used = _PROGRESS.validate_json(row["progress"]), erasure.usage
        progress.input_tokens, progress.output_tokens, progress.cost_usd = dict(used).values()
        kept = _PROGRESS.dump_json(progress, exclude_defaults=True)
        await connection.execute(SQL["mark_erased"], erasure.run, erasure.target, kept, erasure.forked_from)
    await put_usage(connection, [(workspace, erasure.run, each) for each in erasure.spent])
    await eraser.assign(connection, ["orchestrator"], workspace, erasure.run)
