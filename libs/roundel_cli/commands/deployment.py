"""`roundel serve`, `migrate` and `encrypt`: the commands that operate a deployment."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from roundel_cli.env_file import load_env_file
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson
from roundel_cli.terminal.output import out, print_json
from roundel_contracts.pools import ALL_POOLS, DEFAULT_POOL
from roundel_core.error_messages import unknown
from roundel_project.configuration import load_configuration
from roundel_service import runner
from roundel_service.services import load_services, service_names
from roundel_service.settings import BadSettings, Settings, load
from roundel_store import encryption, encryption_keys, migrator
from roundel_store.database import Database, DatabaseUnreachable
from roundel_store.log import Log


def load_settings(project: Path | None = None, **given: Any) -> Settings:
    load_env_file(project or Path(os.environ.get("ROUNDEL_PROJECT", "")))
    return load(project=project, **given)


def serve(
    service: Annotated[str, Argument(help="gateway, orchestrator, tools, memory, plugins or review.")],
    pool: Annotated[str | None, Option(help="For tools: serve only this pool of roundel.yaml.")] = None,
) -> None:
    if service not in service_names():
        raise typer.BadParameter(unknown("service", service, service_names()), param_hint="SERVICE")
    if pool is not None and service != "tools":
        raise typer.BadParameter("Only the tools service has pools.", param_hint="--pool")
    (loaded,) = load_services(service)
    settings = load_settings(pool=pool)
    settings.require("database_url", "nats_url", *loaded.needs)
    configuration = load_configuration(settings.project)
    pools = (DEFAULT_POOL, *configuration.pools)
    if service == "tools" and settings.pool not in (*pools, ALL_POOLS):
        raise BadSettings(f"{unknown('pool', settings.pool, pools)} Pools are listed in roundel.yaml.")
    runner.run_services([loaded], settings, configuration, runner.listen(settings.listen or f"127.0.0.1:{loaded.port}"))
    exit_now()


def exit_now() -> NoReturn:
    """Exit at once, since Python would wait for the thread of a tool that never returns."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def migrate(
    restored: Annotated[bool, Option("--restored", help="Postgres was just restored from a disk snapshot.")] = False,
    wait: Annotated[float, Option(min=0, metavar="SECONDS", help="How long to wait for Postgres to answer.")] = 0,
    as_json: AsJson = False,
) -> None:
    settings = load_settings()
    settings.require("database_url")
    applied = asyncio.run(_migrate(settings, restored, wait))
    if as_json:
        print_json({"applied": applied})
    else:
        out.print("".join(f"Applied {name}\n" for name in applied) + "The schema is up to date.")


def encrypt(as_json: AsJson = False) -> None:
    """The services may be running."""
    settings = load_settings()
    settings.require("database_url", "encryption_keys")
    counts, needed = asyncio.run(_encrypt(settings))
    if others := [id.hex() for id in needed if id != encryption.key_ids()[0]]:
        why = f"A service still writes with another key, whose id is {others[0]}."
        raise CommandError(f"{why} Restart each with the new key first in ROUNDEL_ENCRYPTION_KEYS, and run this again.")
    if as_json:
        print_json({"encrypted": counts})
    else:
        out.print(f"Encrypted {sum(counts.values())} values. All is under the first key, and no other is needed.")


async def _migrate(settings: Settings, restored: bool, wait: float) -> list[str]:
    async with _migrated_database(settings, wait) as (database, applied):
        await Log(database).check_epoch(restored=restored)
        return applied


@asynccontextmanager
async def _migrated_database(settings: Settings, wait: float) -> AsyncIterator[tuple[Database, list[str]]]:
    """The database with its schema up to date, and the migrations which that took."""
    assert settings.database_url
    database = Database(settings.database_url.get_secret_value(), statement_cache=settings.database_statement_cache)
    await database.open()
    try:
        yield database, await _migrate_when_reachable(database, monotonic() + wait)
    finally:
        database.close()


async def _migrate_when_reachable(database: Database, deadline: float) -> list[str]:
    owners = {each.name: each.migrations for each in load_services()}
    while True:
        try:
            return await migrator.migrate(database, owners)
        except DatabaseUnreachable:
            if monotonic() >= deadline:
                raise
            await asyncio.sleep(0.5)


async def _encrypt(settings: Settings) -> tuple[dict[str, int], list[bytes]]:
    async with _migrated_database(settings, wait=0) as (database, _):
        encryption.use(settings.keys_for_encryption())
        await encryption_keys.require(database)
        await encryption_keys.announce(database)
        columns = [*encryption_keys.COLUMNS, *(it for service in load_services() for it in service.encrypted)]
        return await encryption_keys.encrypt_all(database, columns), await encryption_keys.needed(database)
