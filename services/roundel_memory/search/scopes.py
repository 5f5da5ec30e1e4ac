"""Which chunks a search may find."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import asyncpg

from roundel_memory.documents.catalogue import Shelf
from roundel_memory.search.filters import ALWAYS, bad_filter
from roundel_store.database import Database
from roundel_store.statements import statements

SQL = statements(__file__)

Key: TypeAlias = tuple[int, int]
"""A collection's id, and a chunk's number."""


class Passing(NamedTuple):
    """The documents that passed a filter."""

    numbers: list[int]
    chunks: list[int]


class Scope(NamedTuple):
    shelf: Shelf
    passing: Passing | None
    """None for all."""


async def scopes_of(
    database: Database, shelves: Sequence[Shelf], path: str | None, within: Sequence[tuple[str, str]] | None
) -> list[Scope]:
    """Those that leave something to find. `within` names documents by collection and id."""
    if path is None and within is None:
        return [Scope(shelf, None) for shelf in shelves]
    scopes = []
    for shelf in shelves:
        ids = [] if within is None else [[id for collection, id in within if collection == shelf.name]]
        try:
            (row,) = await database.rows(SQL["named" if ids else "passing"], shelf.id, path or ALWAYS, *ids)
        except (asyncpg.DataError, asyncpg.PostgresSyntaxError) as error:
            raise bad_filter(f"Postgres cannot use it: {error}.") from None
        if row["numbers"]:
            scopes.append(Scope(shelf, Passing(*row)))
    return scopes
