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

from pydantic import SecretStr

from roundel_cli.commands.clock_control import controlled_clock
from roundel_cli.commands.console import announce
from roundel_cli.commands.operating import leave, load_settings
from roundel_cli.commands.project_modules import ProjectModules
from roundel_cli.commands.storing import Storer
from roundel_cli.commands.watching import stamps, watch
from roundel_cli.terminal.output import out, say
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


def run(project: Path | None, data: Path | None, port: int | None, test_clock: int | None = None) -> None:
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
    host, _, usual_port = (settings.listen or _DEFAULT_ADDRESS).rpartition(":")
    listener = runner.listen(f"{host}:{usual_port if port is None else port}")
    url = f"http://{'127.0.0.1' if host in ('', '0.0.0.0') else host}:{listener.getsockname()[1]}"
    if "public_url" not in settings.model_fields_set:
        settings.public_url = url
    for number in (signal.SIGTERM, signal.SIGHUP):  # Until the services take over: stop the servers on the way out.
        signal.signal(number, lambda *_: sys.exit(0))

    async def revive() -> None:
        for server in (stack.postgres, stack.nats):
            if server and server.pid is None:
                say(f"{type(server).__name__} has stopped. Starting it again.")
                await asyncio.to_thread(server.start)

    @asynccontextmanager
    async def lifespan(runtime: Runtime) -> AsyncIterator[None]:
        storer = Storer(runtime, own_database=bool(stack.postgres) and folder.is_relative_to(settings.project))
        names = await storer.store_what_changed()
        watching = asyncio.create_task(watch(runtime, storer, seen, modules))
        out.print(f"Roundel is ready at {url}", style="bold green")
        out.print(f"Try: roundel run {names[0]} INPUT" if names else "Nothing to run yet. `roundel init` adds a start.")
        assert settings.admin_key
        link = asyncio.create_task(asyncio.to_thread(announce, url, settings.admin_key.get_secret_value()))
        async with periodically((1, revive)), controlled_clock(runtime, channel) if channel else nullcontext():
            yield
        say("Stopping, once the calls in flight have finished." + " Ctrl-C again to stop now." * sys.stdout.isatty())
        await asyncio.gather(watching, link)

    with Stack(folder, postgres=not settings.database_url, nats=not settings.nats_url, say=say) as stack:
        if stack.postgres:
            settings.database_url = SecretStr(stack.postgres.url)
            _write(folder / "postgres.url", stack.postgres.url)
        if stack.nats:
            settings.nats_url = SecretStr(stack.nats.url)
            _write(folder / "nats.url", stack.nats.url)
        _keep(folder / ".gitignore", "*")
        # The folder has one owner at a time, so a restart may take its shards back without waiting.
        settings.instance = _keep(folder / "instance", f"dev-{token_hex(4)}")
        key = None if settings.admin_key else _keep(folder / "admin.key", f"admin_{token_urlsafe(32)}")
        settings.admin_key = settings.admin_key or SecretStr(key or "")
        _write(folder / CLIENT_FILE, json.dumps({"url": url, "key": key}))
        modules = ProjectModules(settings.project, folder / "imports")
        sys.meta_path.insert(0, modules)
        runner.run_services(load_services(), settings, configuration, listener, lifespan)
    leave()


def _keep(file: Path, first_value: str) -> str:
    """The file's text, which is `first_value` the first time."""
    if not file.exists():
        _write(file, first_value)
    return file.read_text(encoding="utf-8").strip()


def _write(file: Path, text: str) -> None:
    draft = file.with_name(f"{file.name}.new")
    with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        stream.write(f"{text}\n")
    draft.replace(file)
