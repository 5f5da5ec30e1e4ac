"""Versioned migrations. The store and each service keep their own, as `migrations/0001_what.sql`."""

import ssl
from collections.abc import Mapping
from pathlib import Path

import asyncpg

from roundel_store import encryption_keys
from roundel_store.database import Connection, Database, DatabaseUnreachable

STORE = {"store": Path(__file__).with_name("migrations")}

_CHECK_TLS = (
    "Check the host, sslmode and sslrootcert of ROUNDEL_DATABASE_URL. "
    "With channel_binding=require, the server's certificate is checked as with sslmode=verify-full."
)
_LONGEST_SECONDS = 3600
_WAL_QUERY = "left(pg_walfile_name(pg_current_wal_lsn()), 8),"
"""A part of the first migration that some servers refuse, and so is left out. The third does it safely."""
_PREPARE = """
    SELECT pg_advisory_xact_lock(8245937404618237186);
    DO $$ BEGIN  -- `IF NOT EXISTS` would need the right to create a schema, even where it exists.
        IF to_regnamespace('roundel') IS NULL THEN CREATE SCHEMA roundel; END IF;
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE 'this user may not create the schema. Have it made: CREATE SCHEMA roundel AUTHORIZATION %',
            quote_ident(current_user);
    END $$;
    CREATE TABLE IF NOT EXISTS roundel.migrations (
        owner text, version integer, applied_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (owner, version)
    );
"""


class CannotMigrate(Exception):
    """A migration failed for good: the database refuses this user, or a later Roundel has migrated it."""


async def migrate(database: Database, owners: Mapping[str, Path], *, needs_keys: bool = False) -> list[str]:
    """Apply all pending migrations atomically, and return their names. Processes may call this concurrently.

    With `needs_keys`, a process that cannot read what is stored gets `MissingKey` first.
    """
    try:
        if needs_keys:
            await encryption_keys.require(database)
        return await _migrate(database, owners)
    except DatabaseUnreachable as error:
        cause = error.__cause__
        if type(cause) in (ssl.SSLError, ssl.SSLCertVerificationError) or "rejected SSL" in str(cause):
            raise CannotMigrate(f"TLS to Postgres failed: {cause}. {_CHECK_TLS}") from None
        raise
    except ValueError as error:
        if str(error).startswith(("`ssl", "root certificate")):  # Other messages may quote the password.
            raise CannotMigrate(f"{error}. {_CHECK_TLS}") from None
        remedy = "Check its port. Percent-encode its password."
        raise CannotMigrate(f"ROUNDEL_DATABASE_URL is not a usable URL. {remedy}") from None
    except asyncpg.PostgresError as error:
        raise CannotMigrate(f"Postgres refuses: {error}. Check ROUNDEL_DATABASE_URL and its user's rights.") from None


async def _migrate(database: Database, owners: Mapping[str, Path]) -> list[str]:
    async with database.connection() as connection:
        if not await pending(connection, owners):
            return []
    async with database.transaction() as connection:
        await connection.execute(_PREPARE, timeout=_LONGEST_SECONDS)
        todo = await pending(connection, owners)
        for owner, file in todo:
            statements = file.read_text(encoding="utf-8")
            if (owner, _version(file)) == ("store", 1):
                statements = statements.replace(_WAL_QUERY, "")
            await connection.execute(statements, timeout=_LONGEST_SECONDS)
            await connection.execute("INSERT INTO roundel.migrations VALUES ($1, $2)", owner, _version(file))
    return [f"{owner}/{file.stem}" for owner, file in todo]


async def pending(connection: Connection, owners: Mapping[str, Path]) -> list[tuple[str, Path]]:
    applied: dict[str, int] = {}
    if await connection.fetchval("SELECT to_regclass('roundel.migrations') IS NOT NULL"):
        rows = await connection.fetch("SELECT owner, max(version) FROM roundel.migrations GROUP BY owner")
        applied = {row[0]: row[1] for row in rows}
    todo = []
    for owner, folder in (STORE | dict(owners)).items():
        files = sorted(folder.glob("*.sql"))
        have, know = applied.get(owner, 0), max(map(_version, files), default=0)
        if have > know:
            raise CannotMigrate(
                f"The database's {owner} tables are at version {have}, and this Roundel knows only {know}. "
                "Nothing was changed. Upgrade Roundel."
            )
        todo += [(owner, file) for file in files if _version(file) > have]
    return todo


def _version(file: Path) -> int:
    return int(file.name.partition("_")[0])
