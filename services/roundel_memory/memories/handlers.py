"""Handles the requests to save, list, recall and delete memories."""

import asyncio
from secrets import token_hex

from roundel_bus.responder import Handlers
from roundel_contracts.access import normalize_principal
from roundel_contracts.base import later
from roundel_contracts.memories import SHORT_TERM_SECONDS, Memory, Recalled, memory_id
from roundel_contracts.problems import Refused
from roundel_contracts.recall import Passage
from roundel_contracts.requests import Done
from roundel_contracts.requests.memories import DeleteMemory, GetMemory, ListMemories, RecallMemories, StoreMemory
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_memory.backends import Backends
from roundel_memory.graph.sources import record_memory_use
from roundel_memory.memories.notes import NOTE_ID, ProjectNotes
from roundel_memory.memories.recall import MemoryRanker
from roundel_memory.memories.rows import PAGE_ROWS, SQL, casefolded, columns, locked_transaction, terms_of
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime
from roundel_store.log import LAST_POSITION

_CONTENT_FIELDS = {"content", "kind", "tags", "metadata", "owner"}


class MemoryHandlers:
    def __init__(self, runtime: Runtime, backends: Backends) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._ranker = MemoryRanker(runtime.database, backends, ProjectNotes(runtime))
        self.handlers: Handlers = {
            StoreMemory: self.remember,
            GetMemory: self.get,
            ListMemories: self.newest,
            RecallMemories: self.recall,
            DeleteMemory: self.delete,
        }
        self.periodic_tasks = (30, self.drop_expired), (2, self._ranker.embed_new)

    async def remember(self, command: StoreMemory) -> Memory:
        """Save a memory. It is embedded afterwards, so an embedder's outage loses nothing."""
        workspace, language = command.caller.workspace, self._runtime.configuration.memory.language
        memory = self._new_memory(command)
        found = await asyncio.to_thread(terms_of, memory, language)
        async with locked_transaction(self._database, workspace) as (connection, revision):
            if stored := await connection.fetchval(SQL["get"], workspace, memory.id):
                earlier = Memory.from_bytes(stored)
                is_same = earlier.model_dump(include=_CONTENT_FIELDS) == memory.model_dump(include=_CONTENT_FIELDS)
                if is_same and (command.once or not memory.expires_at):
                    return earlier
                if command.once:
                    detail = "This Idempotency-Key was used for another memory. Use a new key."
                    raise Refused(409, "idempotency_key_reused", detail)
                memory = memory.model_copy(update={"created_at": earlier.created_at, "run": memory.run or earlier.run})
            await connection.execute(SQL["retire"], workspace, [memory.id], revision)
            await connection.execute(SQL["insert"], revision, None, *columns(workspace, memory, language, found))
            await connection.execute(SQL["drop_unheld"], workspace, [memory.id])
        if command.run:
            await record_memory_use(self._database, workspace, command.run)
        return memory

    def _new_memory(self, command: StoreMemory) -> Memory:
        new, at = command.new, wall_time()
        lasts = (new.ttl_seconds or SHORT_TERM_SECONDS) if new.kind == "short_term" else None
        scrubbed = self._runtime.scrubber().value(new.model_dump(include={"content", "tags", "metadata"}))
        return Memory(
            **scrubbed,
            id=_not_a_note(command.id or memory_id(token_hex())),
            kind=new.kind,
            owner=new.owner or command.caller.principal,
            run=command.run,
            created_at=at,
            updated_at=at,
            expires_at=later(at, lasts),
        )

    async def get(self, query: GetMemory) -> Memory:
        stored = await self._database.value(
            SQL["get"], "" if NOTE_ID.fullmatch(query.id) else query.workspace, query.id
        )
        if stored is None:
            raise not_found("memory", query.id)
        return Memory.from_bytes(stored)

    async def newest(self, query: ListMemories) -> Page[Memory]:
        limit = min(query.limit, PAGE_ROWS)
        wanted = (query.kind, casefolded(query.tags), query.owner and normalize_principal(query.owner), query.run)
        rows = await self._database.rows(SQL["list"], query.workspace, query.after or LAST_POSITION, *wanted, limit + 1)
        items = tuple(Memory.from_bytes(row["memory"]) for row in rows[:limit])
        return Page[Memory](items=items, next=str(rows[limit - 1]["number"]) if rows[limit:] else None)

    async def recall(self, query: RecallMemories) -> Recalled:
        if query.run:
            await record_memory_use(self._database, query.workspace, query.run)
        return await self._ranker.recall(query.workspace, query.search, query.principal)

    async def passages(self, workspace: str, query: str, limit: int, principal: str) -> tuple[list[Passage], str]:
        """Recall memories for a step's context. Return them with the search's note."""
        return await self._ranker.passages(workspace, query, limit, principal)

    async def delete(self, command: DeleteMemory) -> Done:
        workspace, id = command.caller.workspace, _not_a_note(command.id)
        async with locked_transaction(self._database, workspace) as (connection, revision):
            if command.purge:
                found = await connection.fetchval(SQL["purge"], workspace, id)
            elif found := await connection.fetchval(SQL["get"], workspace, id):
                await connection.execute(SQL["retire"], workspace, [id], revision)
                await connection.execute(SQL["drop_unheld"], workspace, [id])
        if not found:
            raise not_found("memory", id)
        return Done()

    async def drop_expired(self) -> None:
        await self._database.rows(SQL["drop_expired"])


def _not_a_note(id: str) -> str:
    if NOTE_ID.fullmatch(id):
        raise Refused(409, "memory_is_a_note", "This is part of the project's notes file. Edit that file.")
    return id
