"""Erases payloads, and tracks which services have yet to delete their copies."""

from collections.abc import Sequence

from roundel_store import attachments
from roundel_store.database import Connection, Database
from roundel_store.statements import SQL

COUNTER = "erasures"
"""The name of the cursor that counts erasures, which caches watch."""


async def erase(database: Database, streams: Sequence[str], spared_types: Sequence[str]) -> None:
    """Erase the streams' payloads. Their salts go too, so that no guess can be checked against a digest."""
    await database.rows(SQL["erase"], list(streams), list(spared_types))
    await attachments.release(database, streams)


async def services(database: Database) -> list[str]:
    """The names of the services that have tables in this database."""
    return [row[0] for row in await database.rows(SQL["services"])]


async def assign(connection: Connection, services: Sequence[str], workspace: str, run: str) -> None:
    await connection.execute(SQL["assign_duties"], list(services), run, workspace)


async def pending_for(database: Database, service: str) -> list[tuple[str, str]]:
    """Up to 100 erasures that a service has yet to carry out, each as a workspace and a run."""
    return [(row[0], row[1]) for row in await database.rows(SQL["duties"], service)]


async def mark_done(database: Database, service: str, run: str) -> None:
    await database.rows(SQL["drop_duty"], service, run)
