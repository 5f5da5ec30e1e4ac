"""What follows a change outside its transaction. Whoever made it does this at once, and any replica after a crash."""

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
    def __init__(self, runtime: Runtime, equipment: Backends) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._equipment = equipment

    async def after(self, shelf: CollectionRow) -> None:
        """The change stands whatever happens here."""
        with suppress(Refused):
            await self._tidy(shelf)

    async def sweep(self) -> None:
        refusals = []
        for row in await self._database.rows(SQL["untidy"]):
            try:
                await self._tidy(CollectionRow(**row))
            except Refused as refused:
                refusals.append(refused)
        if refusals:
            raise refusals[0]

    async def _tidy(self, shelf: CollectionRow) -> None:
        await self._tell(shelf)
        with self._equipment.refusing():
            await (self._purge(shelf) if shelf.dropped else self._delete_strays(shelf))

    async def _tell(self, shelf: CollectionRow) -> None:
        """Each change was given its `seq` when it was committed, so it is appended once, whoever tries."""
        log, stream = self._runtime.log, Stream(shelf.workspace, shelf.stream)
        while True:
            head = await log.stream_head(stream)
            if not (rows := await self._database.rows(SQL["untold"], shelf.id, head.seq)):
                return
            trace, alike = next(groupby(rows, key=lambda row: row["trace"]))
            time = now()
            events = [
                Event(PAYLOADS[row["type"]].from_bytes(row["payload"]), actor=row["actor"], time=time) for row in alike
            ]
            with suppress(StreamConflict):
                self._runtime.publisher.publish(await log.append(stream, head, events, trace=trace))

    async def _delete_strays(self, shelf: CollectionRow) -> None:
        while shelf.store and (numbers := [row[0] for row in await self._database.rows(SQL["strays"], shelf.id)]):
            await (await self._store_of(shelf)).delete(shelf.space, numbers)
            await self._database.rows(SQL["forget_strays"], shelf.id, numbers)

    async def _purge(self, shelf: CollectionRow) -> None:
        for statement in (SQL["purge_documents"], SQL["purge_postings"]):
            while await self._database.rows(statement, shelf.id):
                pass
        if shelf.store:
            await (await self._store_of(shelf)).drop(shelf.space)
        await self._database.rows(SQL["purge_collection"], shelf.id)

    async def _store_of(self, shelf: CollectionRow) -> VectorStore:
        if shelf.store == "pgvector":
            return self._equipment.pgvector
        if shelf.store != self._equipment.config.store.provider:
            raise Unavailable(f"Vectors of {shelf.name!r} wait to be deleted until `memory.store` is {shelf.store}.")
        return await self._equipment.store()
