"""Vectors in Roundel's own Postgres: a table for each space, in half precision, with an HNSW index."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import asyncpg

from roundel_memory.stores.contract import Match, Point, Space, StoreFailed
from roundel_store.database import Database, Row
from roundel_store.statements import statements

SQL = statements(__file__, "pgvector.sql")

MAX_DIMENSIONS = 4000
"""The most dimensions that HNSW can index."""

_AT_ONCE = 128
_EXACT_UP_TO = 5000
"""A filter that leaves no more documents than this is searched without the index, which then is no quicker."""
_SMALL_BYTES = 4 * 1024 * 1024
"""A table up to this size is searched exactly. The index can miss the nearest, especially among many equal vectors."""
_EF_SEARCH, _MAX_EF_SEARCH = 100, 1000
_OLDEST = (0, 8)
_INSTALL = "Install pgvector 0.8 or later, or name another `memory.store` in roundel.yaml."


class Pgvector:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._schema: str | None = None
        """The extension's quoted schema, which need not be on the search path."""

    async def missing(self) -> str | None:
        """Explain why this Postgres cannot hold vectors, or return None. The extension is created on first use."""
        if self._schema:
            return None
        if (found := await self._database.row(SQL["extension"])) is None:
            return f"This Postgres has no pgvector. {_INSTALL}"
        if tuple(map(int, found["version"].split(".")[:2])) < _OLDEST:
            return f"This Postgres has pgvector {found['version']}. {_INSTALL}"
        if found["schema"] is None:
            try:
                async with self._database.transaction() as connection:
                    await connection.execute(SQL["create_extension"])
            except asyncpg.InsufficientPrivilegeError:
                return "Roundel's user may not enable pgvector. Have a superuser run `CREATE EXTENSION vector`."
            return await self.missing()
        self._schema = found["schema"]
        return None

    async def create(self, space: Space) -> None:
        if space.dimensions > MAX_DIMENSIONS:
            raise StoreFailed(f"pgvector indexes at most {MAX_DIMENSIONS} dimensions. Set the embedder's `dimensions`.")
        if not await self._database.value(SQL["exists"], f"roundel.{space.name}"):
            statement = await self._statement("create", space)
            with _translate_errors():
                async with self._database.transaction() as connection:
                    await connection.execute(statement)

    async def drop(self, space: Space) -> None:
        with _translate_errors():
            await self._database.rows(SQL["drop"].format(table=space.name))

    async def upsert(self, space: Space, points: Sequence[Point]) -> None:
        statement = await self._statement("upsert", space)
        for start in range(0, len(points), _AT_ONCE):
            batch = points[start : start + _AT_ONCE]
            columns = [each.id for each in batch], [each.document for each in batch]
            with _translate_errors():
                await self._database.rows(statement, *columns, [part for each in batch for part in each.vector])

    async def delete(self, space: Space, documents: Sequence[int]) -> None:
        with _translate_errors(), suppress(asyncpg.UndefinedTableError):
            await self._database.rows(SQL["delete"].format(table=space.name), documents)

    async def search(
        self, space: Space, vector: Sequence[float], limit: int, among: Sequence[int] | None = None
    ) -> list[Match]:
        rows: list[Row] = []
        with _translate_errors(), suppress(asyncpg.UndefinedTableError):
            if among is None or len(among) > _EXACT_UP_TO:
                if await self._database.value(SQL["size"], f"roundel.{space.name}") > _SMALL_BYTES:
                    rows = await self._approximately(space, vector, limit, among)
                elif among is None:
                    rows = await self._database.rows(await self._statement("all", space), vector, limit)
            if among is not None and len(rows) < limit:  # The index gives up on a filter that little nearby passes.
                rows = await self._database.rows(await self._statement("exact", space), vector, limit, among)
        return sorted((Match(*row) for row in rows), key=lambda match: -match.score)

    async def close(self) -> None:
        """Do nothing, since the connections belong to the service."""

    async def _approximately(
        self, space: Space, vector: Sequence[float], limit: int, among: Sequence[int] | None
    ) -> list[Row]:
        statement = await self._statement("nearest", space)
        async with self._database.transaction() as connection:
            await connection.execute(SQL["tune"], str(min(max(_EF_SEARCH, limit), _MAX_EF_SEARCH)))
            return await connection.fetch(statement, vector, limit, among)

    async def _statement(self, name: str, space: Space) -> str:
        if reason := await self.missing():
            raise StoreFailed(reason)
        return SQL[name].format(table=space.name, dimensions=space.dimensions, pgvector=self._schema)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except asyncpg.PostgresError as error:
        raise StoreFailed(f"pgvector refuses: {error}.") from error
