"""Read models. Each stores its position with its rows, so any replica can bring it up to date."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from roundel_contracts.records import Record
from roundel_store.database import Connection
from roundel_store.log import INNER_PAGE_BYTES, SKIP_NOTHING, Log, SkipRule, slices
from roundel_store.statements import SQL

PAGE_EVENTS = 250
"""The events in a page. They are few, because applying them blocks the process."""

_SMALL_PAGE_EVENTS, _LARGE_PAGE_EVENTS = 100, 1000
_PAGES_BEHIND = 50
_PAUSE_SECONDS = 0.02
_EMPTYING_SECONDS = 3600

Apply = Callable[[Connection, list[Record]], Awaitable[None]]
Prepare = Callable[[list[Record]], Awaitable[None]]


class Projection:
    """Passes each event of `types` (or of all, if empty) to `apply` exactly once, in order, inside a transaction."""

    def __init__(
        self,
        log: Log,
        name: str,
        types: Sequence[str],
        apply: Apply,
        skim: SkipRule = SKIP_NOTHING,
        prepare: Prepare | None = None,
    ) -> None:
        """`prepare` sees each page first, for slow work: Postgres aborts a transaction that waits for its client."""
        self._prepare = prepare
        self._log = log
        self._name = name
        self._types = types
        self._apply = apply
        self._skim = skim
        self._lock = asyncio.Lock()
        self._reached = self._trailing_to = 0
        log.projections[name] = self

    async def catch_up(self) -> None:
        """Apply all events that were committed before this call."""
        head = await self._log.head()
        if self._reached >= head:
            return
        async with self._lock:
            if self._reached < head:
                head = await self._log.head()  # Go further, for the callers that are queueing behind.
            while self._reached < head:
                self._reached = await self._step(head)

    async def trail(self) -> None:
        """Apply the events that existed at the previous call. Use it to follow a busy log in the background.

        The delay lets short streams end, and so be skimmed. The steps are small and have pauses between them, since one
        long effort would bunch up all the work behind it. They grow with the lag, or a steady load would outrun them.
        """
        head, self._trailing_to = self._trailing_to, await self._log.head()
        while self._reached < head:
            async with self._lock:
                page = (self._trailing_to - self._reached) // _PAGES_BEHIND
                page = min(max(page, _SMALL_PAGE_EVENTS), _LARGE_PAGE_EVENTS)
                self._reached = max(self._reached, await self._step(head, page))
            await asyncio.sleep(_PAUSE_SECONDS)

    async def rebuild(self, tables: Sequence[str]) -> int:
        """Refill the tables in one transaction, so nobody sees them half filled. Return the event count."""
        await self.catch_up()
        async with self._log.database.transaction() as connection:
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            head: int = await connection.fetchval(SQL["lock_cursor"], self._name)
            for table in tables:
                await connection.execute(
                    f"DELETE FROM roundel.{table.removeprefix('roundel.')}", timeout=_EMPTYING_SECONDS
                )
            after, count, more = 0, 0, True
            while more:
                records, more = await self._log.read_log(
                    after, head, limit=PAGE_EVENTS, types=self._types, skim=self._skim
                )
                if records:
                    await self._apply(connection, records)
                    after, count = records[-1].position, count + len(records)
        return count

    async def _step(self, head: int, limit: int = PAGE_EVENTS) -> int:
        position, _ = await self._log.cursor(self._name)
        if position >= head:
            return position
        records, more = await self._log.read_log(
            position, head, limit=limit, types=self._types, skim=self._skim, size=INNER_PAGE_BYTES
        )
        reached = records[-1].position if more else head
        if not records and await self._log.database.rows(SQL["pass_cursor"], self._name, position, reached):
            return reached
        if self._prepare:
            await self._prepare(records)
        async with self._log.database.transaction() as connection:
            stored: int = await connection.fetchval(SQL["lock_cursor"], self._name)
            if not position <= stored < reached:
                return stored  # Another replica was quicker.
            for part in slices([record for record in records if record.position > stored], limit):
                await self._apply(connection, part)
            await connection.execute(SQL["set_cursor"], self._name, reached, "")
        return reached
