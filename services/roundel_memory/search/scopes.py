"""Which chunks a search may find."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import asyncpg

from roundel_memory.documents.catalogue import CollectionRow
from roundel_memory.search.filters import ALWAYS, bad_filter
from roundel_store.database import Database, Row
from roundel_store.statements import statements

SQL = statements(__file__)

_MANY, _SAMPLE, _WIDE = 2000, 100, 0.15
_GOLDEN = 0.6180339887

ChunkKey: TypeAlias = tuple[int, int]
"""A collection's id, and a chunk's number."""
Documents: TypeAlias = Sequence[tuple[str, str]]
"""By collection and id."""


class FilteredDocuments(NamedTuple):
    """The documents that passed a filter."""

    numbers: list[int]
    chunks: list[int]


class SearchScope(NamedTuple):
    shelf: CollectionRow
    passing: FilteredDocuments | None
    """None for all."""


async def scopes_of(
    database: Database,
    shelves: Sequence[CollectionRow],
    path: str | None,
    within: Documents | None,
    *,
    sifting: bool = False,
) -> list[SearchScope]:
    """Those that leave something to find. A caller that is `sifting` is not given a list that would be very long."""
    if path is None and within is None:
        return [SearchScope(shelf, None) for shelf in shelves]
    scopes = []
    for shelf in shelves:
        if sifting and path and within is None and await _is_wide(database, shelf, path):
            scopes.append(SearchScope(shelf, None))
            continue
        ids = [] if within is None else [[id for collection, id in within if collection == shelf.name]]
        (row,) = await _ask(database, "named" if ids else "passing", shelf.id, path or ALWAYS, *ids)
        if row["numbers"]:
            scopes.append(SearchScope(shelf, FilteredDocuments(*row)))
    return scopes


async def filter_chunks(database: Database, keys: Sequence[ChunkKey], path: str) -> set[ChunkKey]:
    """Those that are there, and pass."""
    return {(row[0], row[1]) for row in await _ask(database, "sift", *columns(keys), path)}


def columns(keys: Sequence[ChunkKey]) -> tuple[list[int], list[int]]:
    return [collection for collection, _ in keys], [number for _, number in keys]


async def _is_wide(database: Database, shelf: CollectionRow, path: str) -> bool:
    """By a sample, whose golden steps follow no period in the data. A wrong guess costs only time."""
    if shelf.documents < _MANY:
        return False
    sample = [(shelf.id, 1 + int(nth * _GOLDEN % 1 * shelf.numbered)) for nth in range(_SAMPLE)]
    return len(await filter_chunks(database, sample, path)) > _WIDE * _SAMPLE * shelf.chunks / shelf.numbered


async def _ask(database: Database, statement: str, *arguments: object) -> list[Row]:
    try:
        return await database.rows(SQL[statement], *arguments)
    except (asyncpg.DataError, asyncpg.PostgresSyntaxError) as error:
        raise bad_filter(f"Postgres cannot use it: {error}.") from None
