"""The work that follows a committed change to a collection: appending its events, and deleting old vectors and rows.

The replica that made the change does this at once. After a crash, any replica's sweep does.
"""

from contextlib import suppress
from itertools import groupby

from roundel_contracts.events import PAYLOADS, Event
from roundel_contracts.problems import Refused, Unavailable
from roundel_memory.backends import Backends
from roundel_memory.documents.catalogue import SQL, CollectionRow
from roundel_memory.stores.contract import VectorStore
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_store.appender import StreamConflict
from roundel_store.log import Stream


class CollectionCleanup:
    def __init__(self, runtime: Runtime, backends: Backends) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._backends = backends

    async def after_change(self, collection: CollectionRow) -> None:
        """Clean up after a change. A failure is left to the sweep, since the change is already committed."""
        with suppress(Refused):
            await self._clean(collection)

    async def sweep(self) -> None:
        refusals = []
        for row in await self._database.rows(SQL["needing_cleanup"]):
            try:
                await self._clean(CollectionRow(**row))
            except Refused as refused:
                refusals.append(refused)
        if refusals:
            raise refusals[0]

    async def _clean(self, collection: CollectionRow) -> None:
        await self._append_events(collection)
        with self._backends.translate_errors():
            await (self._purge(collection) if collection.dropped else self._delete_strays(collection))

    async def _append_events(self, collection: CollectionRow) -> None:
        """Append the collection's pending events to the log.

        Each got its `seq` at commit, so it is appended only once.
        """
        log, stream = self._runtime.log, Stream(collection.workspace, collection.stream)
        while True:
            head = await log.stream_head(stream)
            if not (rows := await self._database.rows(SQL["pending_events"], collection.id, head.seq)):
                return
            trace, same_trace = next(groupby(rows, key=lambda row: row["trace"]))
            time = now()
            events = [
                Event(PAYLOADS[row["type"]].from_bytes(row["payload"]), actor=row["actor"], time=time)
                for row in same_trace
            ]
            with suppress(StreamConflict):
                self._runtime.publisher.publish(await log.append(stream, head, events, trace=trace))

    async def _delete_strays(self, collection: CollectionRow) -> None:
        while collection.store and (
            numbers := [row[0] for row in await self._database.rows(SQL["strays"], collection.id)]
        ):
            await (await self._store_of(collection)).delete(collection.space, numbers)
            await self._database.rows(SQL["forget_strays"], collection.id, numbers)

    async def _purge(self, collection: CollectionRow) -> None:
        for statement in (SQL["purge_documents"], SQL["purge_postings"]):
            while await self._database.rows(statement, collection.id):
                pass
        if collection.store:
            await (await self._store_of(collection)).drop(collection.space)
        await self._database.rows(SQL["purge_collection"], collection.id)

    async def _store_of(self, collection: CollectionRow) -> VectorStore:
        if collection.store == "pgvector":
            return self._backends.pgvector
        if collection.store != self._backends.config.store.provider:
            raise Unavailable(
                f"Vectors of {collection.name!r} wait to be deleted until `memory.store` is {collection.store}."
            )
        return await self._backends.store()
