"""Answers searches: runs by a filter, a run by the end of its id, and threads."""

import re
from fnmatch import fnmatchcase
from typing import get_args

from roundel_contracts.access import normalize_principal
from roundel_contracts.base import Json
from roundel_contracts.batches import NewBatch
from roundel_contracts.events.run import RunStarted
from roundel_contracts.ids import SHORT_RUN_ID
from roundel_contracts.records import Record
from roundel_contracts.requests import CompleteRunId, ListThreads, RunIds, SearchRuns
from roundel_contracts.search import RunFilter, ThreadSummary
from roundel_contracts.views import ENDED, RETRYABLE, Page, RunStatus, RunSummary
from roundel_orchestrator.runs.index import RunIndex
from roundel_orchestrator.search.projection import SHORT_DIGITS, SQL, data_if_readable, projection
from roundel_orchestrator.search.terms import pairs_in, terms, words_in
from roundel_store.log import LAST_POSITION, Log

_OPEN = frozenset(get_args(RunStatus)) - ENDED
_RECENT_PAGES = 60
"""How many pages of the newest runs are scanned first. Common terms are found there, and the index serves rare ones."""


class RunFinder:
    """Searches runs. No run waits for its projection, so each search first brings that up to date."""

    def __init__(self, log: Log, index: RunIndex) -> None:
        self._rows = log.database.rows
        self._read_each = log.read_each
        self._index = index
        self.projection = projection(log)

    async def page(self, query: SearchRuns) -> Page[RunSummary]:
        wanted, most = await self._arguments(query.workspace, query.filter, query.after), query.limit + 1
        status = query.filter.status
        if status and status not in ENDED:
            rows = await self._rows(SQL["find_by_status"], *wanted, most, [status])
        else:
            rows = await self._rows(SQL["find_recent"], *wanted, most, _RECENT_PAGES * max(most, 100))
            if len(rows) < most and (wanted[4] or wanted[5]):
                rows = await self._rows(SQL["find_by_terms"], *wanted, most)
        return await self._index.page(rows, query.limit)

    async def for_batch(self, workspace: str, batch: NewBatch, most: int) -> list[str]:
        """The runs that the action would change, oldest first."""
        action, filter = batch.action, batch.filter
        statuses = RETRYABLE if action == "retry" else ENDED if action == "erase" else _OPEN
        wanted, among = await self._arguments(workspace, filter), [it for it in statuses if filter.status in (None, it)]
        return [id for (id,) in await self._rows(SQL["find_all"], *wanted, most, among, action, batch.runs)]

    async def complete(self, query: CompleteRunId) -> RunIds:
        await self._index.projection.catch_up()
        return RunIds(ids=tuple(id for (id,) in await self._rows(SQL["ids_ending_in"], query.workspace, query.digits)))

    async def threads(self, query: ListThreads) -> Page[ThreadSummary]:
        await self._index.projection.catch_up()
        rows = await self._rows(
            SQL["threads"], query.workspace, query.after or LAST_POSITION, query.limit + 1, query.target
        )
        firsts = await self._read_each([(row["first_run"], 1) for row in rows[: query.limit]])  # Fewer, if large.
        items = tuple(ThreadSummary(**row, first_input=_input_of(it)) for row, it in zip(rows, firsts, strict=False))
        next = str(rows[len(items) - 1]["position"]) if len(rows) > len(items) else None
        return Page[ThreadSummary](items=items, next=next)

    async def forget(self, workspace: str, run: str) -> None:
        """Wait until the projection has applied the erasure, which removes the run's terms."""
        await self.projection.catch_up()

    async def _arguments(self, workspace: str, filter: RunFilter, after: int | None = None) -> tuple[object, ...]:
        """Return the first six arguments of every statement that finds runs."""
        await self.projection.catch_up()
        await self._index.projection.catch_up()
        named = {
            "status": filter.status if filter.status in ENDED else None,
            "target": filter.target,
            "thread": filter.thread,
            "started_by": filter.started_by and normalize_principal(filter.started_by),
        }
        texts = {kind: {text} for kind, text in named.items() if text is not None}
        texts |= (await self._query_terms(workspace, filter.q) if filter.q else {}) | {
            "metadata": pairs_in(filter.metadata)
        }
        all_of = [term for kind, each in texts.items() for term in terms(workspace, kind, each)]
        any_of = terms(workspace, "error", await self._codes(workspace, filter.error)) if filter.error else None
        return workspace, filter.since, filter.until, after or None, all_of or None, any_of

    async def _query_terms(self, workspace: str, q: str) -> dict[str, set[str]]:
        """Turn `q` into texts to match. A short id is one of a run's words, and a longer id means only that run."""
        digits = q.strip().lower().removeprefix("run_")
        is_an_id = SHORT_RUN_ID.fullmatch(digits) and len(digits) > SHORT_DIGITS
        if is_an_id and len(found := await self._rows(SQL["ids_ending_in"], workspace, digits)) == 1:
            return {"id": {found[0]["id"]}}
        return {"q": words_in(q) or {""}}

    async def _codes(self, workspace: str, globs: str) -> list[str]:
        """Return the workspace's error codes that match the globs, in which only `*` is special."""
        patterns = [re.sub(r"([?[])", r"[\1]", glob) for glob in globs.split(",")]
        known = (code for (code,) in await self._rows(SQL["error_codes"], workspace))
        return [code for code in known if any(fnmatchcase(code, pattern) for pattern in patterns)]


def _input_of(first: Record) -> Json:
    return start.input if isinstance(start := data_if_readable(first), RunStarted) else None
