"""`roundel dev`: all services in one process, on real servers, with the project applied as it changes."""

import asyncio
import json
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from secrets import token_hex, token_urlsafe
from typing import Annotated

from pydantic import SecretStr
from typer import Option

from roundel_cli.commands.console import print_dev_link
from roundel_cli.commands.deployment import exit_now, load_settings
from roundel_cli.dev.clock import controlled_clock
from roundel_cli.dev.definition_sync import DefinitionSync
from roundel_cli.dev.imports import ProjectModules
from roundel_cli.dev.watcher import stamps, watch
from roundel_cli.terminal.output import out, print_status, print_warning
from roundel_contracts.dev_files import CLIENT_FILE, DATA_FOLDER
from roundel_contracts.pools import ALL_POOLS
from roundel_project.configuration import load_configuration
from roundel_service import runner
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import load_services
from roundel_service.settings import BadSettings
from roundel_stack import Stack

_DEFAULT_ADDRESS = "127.0.0.1:7420"


def dev(
    project: Annotated[Path | None, Option(exists=True, file_okay=False, help="By default, this folder.")] = None,
    data: Annotated[Path | None, Option(file_okay=False, help="By default, .roundel in the project.")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 7420; 0 for any free one.")] = None,
    test_clock: Annotated[
        int | None, Option(hidden=True, help="The descriptor of the pytest fixture's socket.")
    ] = None,
) -> None:
    """Starts a private Postgres and NATS, unless ROUNDEL_DATABASE_URL and ROUNDEL_NATS_URL name others."""
    settings = load_settings(project, data=data, pool=ALL_POOLS)
    if test_clock is not None and (settings.database_url or settings.nats_url):
        raise BadSettings("Time is skipped only on private servers. Unset ROUNDEL_DATABASE_URL and ROUNDEL_NATS_URL.")
    channel = None if test_clock is None else socket.socket(fileno=test_clock)
    if channel:
        channel.set_inheritable(False)
    settings.project = settings.project.resolve()
    folder = settings.data = (settings.data or settings.project / DATA_FOLDER).resolve()
    if "log_level" not in settings.model_fields_set:
        settings.log_level = "warning"
    seen = stamps(settings.project)
    configuration = load_configuration(settings.project)
    host, _, default_port = (settings.listen or _DEFAULT_ADDRESS).rpartition(":")
    listener = runner.listen(f"{host}:{default_port if port is None else port}")
    url = f"http://{'127.0.0.1' if host in ('', '0.0.0.0') else host}:{listener.getsockname()[1]}"
    if "public_url" not in settings.model_fields_set:
        settings.public_url = url
    for number in (signal.SIGTERM, signal.SIGHUP):  # Until the services take over: stop the servers on the way out.
        signal.signal(number, lambda *_: sys.exit(0))

    async def restart_stopped_servers() -> None:
        for server in (stack.postgres, stack.nats):
            if server and server.pid is None:
                print_status(f"{type(server).__name__} has stopped. Starting it again.")
                await asyncio.to_thread(server.start)

    @asynccontextmanager
    async def lifespan(runtime: Runtime) -> AsyncIterator[None]:
        sync = DefinitionSync(runtime, own_database=bool(stack.postgres) and folder.is_relative_to(settings.project))
        names = await sync.store_changes()
        watch_for_missing_workers = asyncio.create_task(watch(runtime, sync, seen, modules))
        for name, hook in configuration.hooks.items():
            if not os.environ.get(hook.secret, "").strip():
                print_warning(f"The hook {name} refuses all deliveries. Put {hook.secret} in .env, and restart.")
        out.print(f"Roundel is ready at {url}", style="bold green")
        out.print(f"Try: roundel run {names[0]} INPUT" if names else "Nothing to run yet. `roundel init` adds a start.")
        assert settings.admin_key
        link = asyncio.create_task(asyncio.to_thread(print_dev_link, url, settings.admin_key.get_secret_value()))
        async with (
            periodically((1, restart_stopped_servers)),
            controlled_clock(runtime, channel) if channel else nullcontext(),
        ):
            yield
        print_status(
            "Stopping, once the calls in flight have finished." + " Ctrl-C again to stop now." * sys.stdout.isatty()
        )
        await asyncio.gather(watch_for_missing_workers, link)

    with Stack(
        folder, postgres=not settings.database_url, nats=not settings.nats_url, on_progress=print_status
    ) as stack:
        if stack.postgres:
            settings.database_url = SecretStr(stack.postgres.url)
            _write_private(folder / "postgres.url", stack.postgres.url)
        if stack.nats:
            settings.nats_url = SecretStr(stack.nats.url)
            _write_private(folder / "nats.url", stack.nats.url)
        _read_or_create(folder / ".gitignore", "*")
        # The folder has one owner at a time, so a restart may take its shards back without waiting.
        settings.instance = _read_or_create(folder / "instance", f"dev-{token_hex(4)}")
        key = None if settings.admin_key else _read_or_create(folder / "admin.key", f"admin_{token_urlsafe(32)}")
        settings.admin_key = settings.admin_key or SecretStr(key or "")
        _write_private(folder / CLIENT_FILE, json.dumps({"url": url, "key": key}))
        modules = ProjectModules(settings.project, folder / "imports")
        sys.meta_path.insert(0, modules)
        runner.run_services(load_services(), settings, configuration, listener, lifespan)
    exit_now()


def _read_or_create(file: Path, first_value: str) -> str:
    """The file's text, which is `first_value` the first time."""
    if not file.exists():
        _write_private(file, first_value)
    return file.read_text(encoding="utf-8").strip()


def _write_private(file: Path, text: str) -> None:
    draft = file.with_name(f"{file.name}.new")
    with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        stream.write(f"{text}\n")
    draft.replace(file)
