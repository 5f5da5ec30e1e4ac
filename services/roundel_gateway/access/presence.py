"""Tracks who is viewing a run or review. Entries are in Postgres and use its clock, so all gateways agree."""

from roundel_contracts.access import Caller
from roundel_contracts.presence import Presence
from roundel_contracts.views import Page
from roundel_gateway.access.store import SQL
from roundel_gateway.pagination import page_of
from roundel_store.database import Database

MAX_ENTRIES = 100
"""The most entries for one principal. A new one evicts the entry that would expire first."""


async def announce(database: Database, caller: Caller, run: str, review: str | None, seconds: float) -> Presence:
    place = (caller.workspace, caller.principal, run, review)
    (row,) = await database.rows(SQL["put_presence"], *place, seconds, MAX_ENTRIES - 1)
    return Presence(**row)


async def withdraw(database: Database, caller: Caller, run: str | None, review: str | None) -> None:
    await database.rows(SQL["drop_presence"], caller.workspace, caller.principal, run, review)


async def page(
    database: Database, workspace: str, run: str | None, review: str | None, limit: int, after: int
) -> Page[Presence]:
    rows = await database.rows(SQL["list_presence"], workspace, run, review, after, limit + 1)
    return page_of(Page[Presence], rows, limit, "nth", Presence)


async def delete_expired(database: Database) -> None:
    await database.rows(SQL["drop_old_presence"])
