"""Erasing payloads, and the list of what each service has yet to do about it."""

from collections.abc import Sequence

from roundel_store import attachments
from roundel_store.database import Connection, Database
from roundel_store.statements import SQL

COUNTER = "erasures"
"""The cursor that moves with each, for caches to look at."""


async def erase(database: Database, streams: Sequence[str], spared_types: Sequence[str]) -> None:
    """The salts go too, so that no guess at a payload can be checked against its digest."""
    await database.rows(SQL["erase"], list(streams), list(spared_types))
    await attachments.release(database, streams)


async def services(database: Database) -> list[str]:
    """Those that have tables here."""
    return [row[0] for row in await database.rows(SQL["services"])]


async def assign(connection: Connection, services: Sequence[str], workspace: str, run: str) -> None:
    await connection.execute(SQL["assign_duties"], list(services), run, workspace)


async def pending_for(database: Database, service: str) -> list[tuple[str, str]]:
    """Some, each as a workspace and a run."""
    return [(row[0], row[1]) for row in await database.rows(SQL["duties"], service)]


async def mark_done(database: Database, service: str, run: str) -> None:
    await database.rows(SQL["drop_duty"], service, run)
