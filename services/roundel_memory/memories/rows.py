"""A memory's table row, and the lock under which a workspace's memories change."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from roundel_contracts.access import normalize_principal
from roundel_contracts.memories import Memory
from roundel_memory.terms import terms
from roundel_store.database import Connection, Database
from roundel_store.statements import statements

SQL = statements(__file__)

PAGE_ROWS = 200
"""The most memories in a page, which keeps a page of the largest to a few megabytes."""


@asynccontextmanager
async def locked_transaction(database: Database, workspace: str) -> AsyncIterator[tuple[Connection, int]]:
    """Begin a transaction under the workspace's lock. Yield its connection and the revision of its change."""
    async with database.transaction() as connection:
        yield connection, await connection.fetchval(SQL["lock"], workspace)


def terms_of(memory: Memory, language: str) -> list[str]:
    return terms(" ".join((memory.content, *memory.tags)), language)


def casefolded(tags: tuple[str, ...]) -> list[str]:
    return [tag.casefold() for tag in tags]


def columns(workspace: str, memory: Memory, language: str, found: list[str]) -> tuple[object, ...]:
    """A memory's arguments for the statement `insert`, which follow the two revisions."""
    about = (memory.kind, normalize_principal(memory.owner), memory.run, casefolded(memory.tags), memory.expires_at)
    return workspace, memory.id, *about, language, found, memory.to_bytes()
