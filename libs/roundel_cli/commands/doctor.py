"""`roundel doctor`: checks all that Roundel needs here, changes nothing, and says what to do."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from typing import Literal, NamedTuple

import nats
import typer

from roundel import Client, RoundelError
from roundel_bus.credentials import NatsRefused, refusal
from roundel_cli.commands.deployment import load_settings
from roundel_cli.errors import is_expected
from roundel_cli.options import AsJson
from roundel_cli.terminal.output import print_json, print_table
from roundel_project.configuration import load_configuration
from roundel_project.findings import BadProject
from roundel_project.validation import validate
from roundel_sandbox import NoSandbox, check_bubblewrap, find_bubblewrap
from roundel_service.runtime import nats_credentials
from roundel_service.services import load_services
from roundel_service.settings import Settings
from roundel_stack import find_nats, find_postgres
from roundel_store.database import Database
from roundel_store.migrator import pending

_NATS_TIMEOUT_SECONDS = 5


class Check(NamedTuple):
    status: Literal["ok", "note", "problem"]
    name: str
    detail: str


def doctor(as_json: AsJson = False) -> None:
    settings = load_settings()
    checks = [*_project(settings), _postgres(settings), _nats(settings), _sandbox(), *_services(settings)]
    if as_json:
        print_json([check._asdict() for check in checks])
    else:
        print_table(("", "CHECK", "FINDING"), checks, "")
    if any(check.status == "problem" for check in checks):
        raise typer.Exit(1)


def _project(settings: Settings) -> Iterator[Check]:
    with redirect_stdout(sys.stderr):
        report = validate(settings.project, settings.import_seconds)
    yield from (Check("problem", "project", str(finding)) for finding in report.errors)
    if report.errors:
        return
    if report.definitions:
        yield Check("ok", "project", f"{len(report.definitions)} definitions and {len(report.tools)} tools")
    else:
        yield Check("note", "project", "There are no definitions here. `roundel init` makes some.")
    configuration = load_configuration(settings.project)
    optional = {name for server in configuration.mcp_servers.values() for name in server.optional_names()}
    pools = {secret: name for name, pool in configuration.pools.items() for secret in pool.secrets}
    for name in sorted(pools.keys() - os.environ.keys()):
        yield Check("note", "secrets", f"{name} is not set here. The workers of the pool {pools[name]} need it.")
    for name in sorted(configuration.secret_names() - optional - pools.keys() - os.environ.keys()):
        yield Check("problem", "secrets", f"roundel.yaml names {name}, which is not set. Export it, or put it in .env.")


def _postgres(settings: Settings) -> Check:
    if settings.database_url is None:
        found = find_postgres()
        return Check("ok", "postgres", f"Found in {found}") if found else _not_installed("postgres")
    try:
        return asyncio.run(_ask_postgres(settings.database_url.get_secret_value()))
    except Exception as error:
        detail = str(error) if is_expected(error) else f"{type(error).__name__}. Check ROUNDEL_DATABASE_URL."
        return Check("problem", "postgres", detail)


async def _ask_postgres(url: str) -> Check:
    database = Database(url, statement_cache=False)
    await database.open()
    try:
        async with database.connection() as connection:
            version = connection.get_server_version().major
            syncs = await connection.fetchval(
                "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'"
            )
            todo = await pending(connection, {each.name: each.migrations for each in load_services()})
    finally:
        database.close()
    if version < 15:
        return Check("problem", "postgres", f"Version {version} is too old. Use 15 or later.")
    if not syncs:
        return Check("problem", "postgres", "A crash could lose commits. Turn fsync and synchronous_commit on.")
    if todo:
        return Check("note", "postgres", f"{len(todo)} migrations are pending. `roundel migrate` applies them.")
    return Check("ok", "postgres", f"Version {version}, and the schema is up to date")


def _nats(settings: Settings) -> Check:
    if settings.nats_url is None:
        found = find_nats()
        return Check("ok", "nats", f"Found at {found}") if found else _not_installed("nats")
    try:
        return asyncio.run(
            asyncio.wait_for(_ask_nats(settings.nats_url.get_secret_value(), settings), _NATS_TIMEOUT_SECONDS)
        )
    except NatsRefused as error:
        return Check("problem", "nats", str(error))
    except Exception as error:
        return Check("problem", "nats", f"{type(error).__name__}. Check ROUNDEL_NATS_URL, and that JetStream is on.")


async def _ask_nats(url: str, settings: Settings) -> Check:
    async def explain(error: Exception) -> None:
        if refused := refusal(error):
            raise refused

    options = nats_credentials(settings).options(url)
    async with await nats.connect(
        url.split(","), max_reconnect_attempts=1, reconnect_time_wait=0, error_cb=explain, **options
    ) as client:
        await client.jsm().account_info()
        version = client.connected_server_version
        return Check("ok", "nats", f"Version {version.major}.{version.minor}, with JetStream")


def _sandbox() -> Check:
    """Check bubblewrap. Its absence is only a note, since a project that runs no code needs no sandbox."""
    if (found := find_bubblewrap()) is None:
        return Check("note", "sandbox", "bubblewrap was not found. Its first use will install it into your cache.")
    try:
        check_bubblewrap(found)
    except NoSandbox as error:
        return Check("note", "sandbox", f"`shell` and `python_repl` cannot be confined. {error}")
    return Check("ok", "sandbox", f"bubblewrap works, at {found}")


def _not_installed(name: str) -> Check:
    return Check("note", name, "Not found. `roundel dev` will install it into your cache.")


def _services(settings: Settings) -> Iterator[Check]:
    try:
        client = Client(retry_seconds=0, near=settings.project)
        next(client.runs.list(), None)
        next(client.reviews.list(), None)
        tools = [tool.name for tool in client.tools()]
    except RoundelError as error:
        yield Check(
            "problem" if "ROUNDEL_URL" in os.environ or hasattr(error, "code") else "note", "services", str(error)
        )
    else:
        yield Check("ok", "services", f"The gateway at {client.url} and the services behind it answer")
        yield from _mcp_servers(settings, tools)


def _mcp_servers(settings: Settings, tools: list[str]) -> Iterator[Check]:
    with suppress(BadProject):  # The check of the project reports that.
        for name in load_configuration(settings.project).mcp_servers:
            if not any(tool.startswith(f"{name}__") for tool in tools):
                detail = f"{name} has listed no tools. `mcp_server_down`, in the log of its worker, says why."
                yield Check("problem", "mcp", detail)
