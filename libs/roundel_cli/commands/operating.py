"""The commands for a deployment: `serve` and `migrate`."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn

import typer

from roundel_cli.env_file import load_env_file
from roundel_cli.terminal.output import out, print_json
from roundel_contracts.pools import ALL_POOLS, DEFAULT_POOL
from roundel_core.error_messages import unknown
from roundel_project.configuration import load_configuration
from roundel_service import runner, settings
from roundel_service.services import load_services, service_names
from roundel_store import migrator
from roundel_store.database import Database, DatabaseUnreachable
from roundel_store.log import Log


def load_settings(project: Path | None = None, **given: Any) -> settings.Settings:
    load_env_file(project or Path(os.environ.get("ROUNDEL_PROJECT", "")))
    return settings.load(project=project, **given)


def serve(name: str, pool: str | None) -> None:
    if name not in service_names():
        raise typer.BadParameter(unknown("service", name, service_names()), param_hint="SERVICE")
    if pool is not None and name != "tools":
        raise typer.BadParameter("Only the tools service has pools.", param_hint="--pool")
    (service,) = load_services(name)
    chosen = load_settings(pool=pool)
    chosen.require("database_url", "nats_url", *service.needs)
    configuration = load_configuration(chosen.project)
    pools = (DEFAULT_POOL, *configuration.pools)
    if name == "tools" and chosen.pool not in (*pools, ALL_POOLS):
        raise settings.BadSettings(f"{unknown('pool', chosen.pool, pools)} Pools are listed in roundel.yaml.")
    runner.run_services([service], chosen, configuration, runner.listen(chosen.listen or f"127.0.0.1:{service.port}"))
    leave()


def leave() -> NoReturn:
    """Python would wait at exit for the thread of a tool that never returns."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def migrate(restored: bool, wait: float, as_json: bool) -> None:
    chosen = load_settings()
    chosen.require("database_url")
    applied = asyncio.run(_migrate(chosen, restored, wait))
    if as_json:
        print_json({"applied": applied})
    else:
        out.print("".join(f"Applied {name}\n" for name in applied) + "The schema is up to date.")


async def _migrate(chosen: settings.Settings, restored: bool, wait: float) -> list[str]:
    async with migrated(chosen, wait) as (database, applied):
        await Log(database).check_epoch(restored=restored)
        return applied


@asynccontextmanager
async def migrated(chosen: settings.Settings, wait: float) -> AsyncIterator[tuple[Database, list[str]]]:
    """The database with its schema up to date, and the migrations which that took."""
    assert chosen.database_url
    database = Database(chosen.database_url.get_secret_value(), statement_cache=chosen.database_statement_cache)
    await database.open()
    try:
        yield database, await _once_it_answers(database, monotonic() + wait)
    finally:
        database.close()


async def _once_it_answers(database: Database, give_up: float) -> list[str]:
    owners = {each.name: each.migrations for each in load_services()}
    while True:
        try:
            return await migrator.migrate(database, owners)
        except DatabaseUnreachable:
            if monotonic() >= give_up:
                raise
            await asyncio.sleep(0.5)
