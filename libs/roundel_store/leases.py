"""Leases, timed by Postgres's clock. An append that names one commits only while its token stands."""

from collections.abc import Collection
from typing import NamedTuple

from roundel_store.database import Database
from roundel_store.statements import SQL


class Lease(NamedTuple):
    name: str
    token: str


class Leases:
    def __init__(self, database: Database, holder: str, seconds: float) -> None:
        self._database = database
        self.holder = holder
        self.seconds = seconds

    async def take(self, names: Collection[str], wanted: int) -> list[Lease]:
        """Take up to `wanted` of the leases that are free, expired or this holder's own, each with a new token."""
        rows = await self._database.rows(SQL["take_leases"], list(names), self.holder, wanted, self.seconds)
        return [Lease(*row) for row in rows]

    async def renew(self, leases: Collection[Lease]) -> set[Lease]:
        """Extend the leases, and return those that are still held."""
        rows = await self._database.rows(SQL["renew_leases"], *_columns(leases), self.seconds)
        return {Lease(*row) for row in rows}

    async def release(self, leases: Collection[Lease]) -> None:
        await self._database.rows(SQL["release_leases"], *_columns(leases))

    async def holders(self) -> dict[str, str]:
        """Who holds each lease that has not expired."""
        return {row[0]: row[1] for row in await self._database.rows(SQL["live_leases"])}


def _columns(leases: Collection[Lease]) -> tuple[list[str], list[str]]:
    return [lease.name for lease in leases], [lease.token for lease in leases]
