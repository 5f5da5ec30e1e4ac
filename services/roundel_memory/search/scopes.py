"""Works out which documents a search may return, from its collections and its filter."""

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
"""Documents, each as its collection's name and its id."""


class FilteredDocuments(NamedTuple):
    """The documents that passed a filter."""

    numbers: list[int]
    chunks: list[int]


class SearchScope(NamedTuple):
    collection: CollectionRow
    passing: FilteredDocuments | None
    """The documents that passed the filter, or None to search the whole collection."""


async def scopes_of(
    database: Database,
    collections: Sequence[CollectionRow],
    path: str | None,
    within: Documents | None,
    *,
    post_filter: bool = False,
) -> list[SearchScope]:
    """Return the scope of each collection that has something to find.

    With `post_filter`, a collection that a wide filter mostly matches is returned whole, and the caller filters its
    results.
    """
    if path is None and within is None:
        return [SearchScope(collection, None) for collection in collections]
    scopes = []
    for collection in collections:
        if post_filter and path and within is None and await _is_wide(database, collection, path):
            scopes.append(SearchScope(collection, None))
            continue
        ids = [] if within is None else [[id for name, id in within if name == collection.name]]
        (row,) = await _ask(database, "named" if ids else "passing", collection.id, path or ALWAYS, *ids)
        if row["numbers"]:
            scopes.append(SearchScope(collection, FilteredDocuments(*row)))
    return scopes


async def filter_chunks(database: Database, keys: Sequence[ChunkKey], path: str) -> set[ChunkKey]:
    """Return the chunks that still exist, and whose documents pass the filter."""
    return {(row[0], row[1]) for row in await _ask(database, "sift", *columns(keys), path)}


def columns(keys: Sequence[ChunkKey]) -> tuple[list[int], list[int]]:
    return [collection for collection, _ in keys], [number for _, number in keys]


async def _is_wide(database: Database, collection: CollectionRow, path: str) -> bool:
    """Estimate whether a filter matches much of a large collection. A wrong guess costs only time.

    The sample is spaced by the golden ratio, so it follows no period in the data.
    """
    if collection.documents < _MANY:
        return False
    sample = [(collection.id, 1 + int(nth * _GOLDEN % 1 * collection.numbered)) for nth in range(_SAMPLE)]
    return len(await filter_chunks(database, sample, path)) > _WIDE * _SAMPLE * collection.chunks / collection.numbered


async def _ask(database: Database, statement: str, *arguments: object) -> list[Row]:
    try:
        return await database.rows(SQL[statement], *arguments)
    except (asyncpg.DataError, asyncpg.PostgresSyntaxError) as error:
        raise bad_filter(f"Postgres cannot use it: {error}.") from None
