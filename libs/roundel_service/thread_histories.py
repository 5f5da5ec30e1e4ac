"""The conversation that a thread's runs have left, read back from their logs."""

from collections import OrderedDict

from pydantic_core import from_json

from roundel_contracts.base import Instant
from roundel_contracts.conversation import TotalUsage
from roundel_contracts.events.erasures import ErasureRequested, stream_of
from roundel_contracts.events.run import RunStarted
from roundel_contracts.records import Record
from roundel_core.agent.conversation import History
from roundel_core.kernel.progress import ENDINGS
from roundel_core.kernel.run import RunState
from roundel_core.timeline.threads import TEAM_MESSAGES, history_after
from roundel_core.timeline.views import RunReader
from roundel_service.client_histories import ClientHistories
from roundel_service.clock import now
from roundel_service.thread_pool import run_in_thread
from roundel_store import eraser, imports
from roundel_store.log import PAGE_EVENTS, EventEntry, Log, Stream
from roundel_values.pieces import HUGE_BYTES

_CACHE_SIZE = 256
_MILESTONES = ["run.started", "context.compressed", "run.succeeded"]


class ThreadHistories:
    """Loads and caches the conversation with which a run begins."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.client_histories = ClientHistories(log)
        self._cache: OrderedDict[tuple[int, str], History] = OrderedDict()
        self._erasures = 0
        self._erased_by: Instant | None = None

    def remember(self, run: RunState, epoch: int) -> None:
        """Cache the conversation after an ended run, unless it may hold erased turns or is a retry, which lacks it."""
        if not run.start.retry_of and (self._erased_by is None or run.created_at > self._erased_by):
            self._add_to_cache(epoch, run.id, history_after(run))

    def _add_to_cache(self, epoch: int, id: str, history: History) -> None:
        self._cache[epoch, id] = history
        if len(self._cache) > _CACHE_SIZE:
            self._cache.popitem(last=False)

    async def at_start(self, workspace: str, start: RunStarted) -> History:
        """Return the history that a run begins with: its thread's conversation, and its client's."""
        return await self._with_turns(await self.after(start.previous), workspace, start)

    async def _with_turns(self, history: History, workspace: str, start: RunStarted) -> History:
        if start.history is None:
            return history._replace(turns=())
        sent = await self.client_histories.whole(workspace, start)
        return history._replace(turns=sent.turns, missing=sent.missing)

    async def at_untrusted_start(self, workspace: str, start: RunStarted) -> History:
        """Like `at_start`, for a run that may have been imported, so that its `previous` must be checked."""
        if start.previous and not await self._has_ended(workspace, start.previous):
            return await self._with_turns(History(missing=start.previous), workspace, start)
        return await self.at_start(workspace, start)

    async def after(self, id: str | None) -> History:
        """Return a thread's conversation after the run `id`, which must have ended.

        This reads back to the last run that was summarised or erased, or as far as a team remembers.
        """
        if id and (erasures := (await self._log.cursor(eraser.COUNTER))[0]) != self._erasures:
            self._cache.clear()
            self._erasures, self._erased_by = erasures, now()
        epoch, seen = self._log.epoch, self._erasures
        unread: dict[str, None] = {}
        team_answers, missing = 0, None
        while id and (epoch, id) not in self._cache:
            rows, _ = await self._log.read_entries(id, 0, PAGE_EVENTS, _MILESTONES, None)
            readable = rows and rows[0].payload is not None
            unread |= {id: None} if readable else {}
            team_answers = _team_answers(rows, team_answers) if readable else 0
            previous = _depends_on(rows) if readable and 2 * team_answers < TEAM_MESSAGES else None
            previous = None if previous in unread else previous
            missing = (
                id if not readable else previous if previous and not await self._may_follow(id, previous) else None
            )
            id = None if missing else previous
        failed_runs = (await erasure_of(self._log, missing)).failed_runs if missing else ()
        history = self._cache[epoch, id] if id else History(missing=missing, failed_runs=failed_runs)
        for each in reversed(unread):
            replay = RunReader(each, history)
            async for records in self._log.pages(each):
                if records[0].seq == 1 and (first := records[0]).payload:
                    start = RunStarted.from_bytes(first.payload)
                    replay.run.history = history = await self._with_turns(history, first.workspace, start)
                await fold_slice(replay, records)
            replay.run.history = history  # A retry had its parent's, and the thread may have moved on since.
            history = history_after(replay.run)._replace(missing=history.missing)
        if unread and seen == self._erasures:
            self._add_to_cache(epoch, next(iter(unread)), history)
        return history

    async def _may_follow(self, id: str, previous: str) -> bool:
        if not await imports.imported(self._log.database, [id]):
            return True
        (first,) = await self._log.read_each([(id, 1)])
        return await self._has_ended(first.workspace, previous)

    async def _has_ended(self, workspace: str, id: str | None) -> bool:
        if not id or not (seq := (await self._log.stream_head(Stream(workspace, id))).seq):
            return False
        (last,) = await self._log.read_each([(id, seq)])
        return last.type in ENDINGS


async def fold_slice(reader: RunReader, records: list[Record]) -> None:
    """Fold a slice from `Log.pages`. It goes to a thread if it has a huge event, which would be its last."""
    is_huge = len(records[-1].payload or b"") > HUGE_BYTES
    await run_in_thread(records[-1].workspace, reader.take, records, only_if=is_huge)


async def erasure_of(log: Log, run: str) -> ErasureRequested:
    """Return what was kept of an erased run. For any other run, such as one that was never imported, it is empty."""
    for record in await log.read_each([(stream_of(run), 1)]):
        return ErasureRequested.from_bytes(record.payload or b"")
    return ErasureRequested(run=run, target="", usage=TotalUsage(), services=())


def _team_answers(milestones: list[EventEntry], later: int) -> int:
    """Count the answers that teams have given in a row, from this run on. Each leaves two messages."""
    start = from_json(milestones[0].payload or b"")
    is_a_team = start["definitions"][start["target"]].get("kind") in ("team", "workflow")
    return later + (milestones[-1].type == "run.succeeded") if is_a_team else 0


def _depends_on(milestones: list[EventEntry]) -> str | None:
    first, *later = milestones
    start = from_json(first.payload or b"")
    summarised = any(row.step == start["target"] and "inherited" not in from_json(row.payload or b"") for row in later)
    stands_alone = (summarised and "retry_of" not in start) or "history" in start
    return None if stands_alone and milestones[-1].type == "run.succeeded" else start.get("previous")
