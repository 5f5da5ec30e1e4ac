"""Runs services in this process until a signal. The first signal drains them; a second stops them at once."""

import asyncio
import os
import resource
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress

import structlog
import uvicorn
import uvloop

from roundel_contracts.base import Json
from roundel_contracts.configuration import Configuration
from roundel_contracts.console import ServiceHealth
from roundel_contracts.history import Rebuilt
from roundel_contracts.requests.history import CheckService, RebuildProjections, upkeep_address
from roundel_contracts.views import Page
from roundel_service import logs, spans
from roundel_service.garbage_collection import collect_periodically
from roundel_service.health import HealthMiddleware
from roundel_service.runtime import Runtime
from roundel_service.services import Service
from roundel_service.settings import BadSettings, Settings, misspelt

Lifespan = Callable[[Runtime], AbstractAsyncContextManager[None]]

_OPEN_FILES = 65536

logger = structlog.get_logger()


def listen(address: str, chosen_by: str = "ROUNDEL_LISTEN or --port") -> socket.socket:
    """Bound before anything else starts, so that a port in use is the first thing to be reported."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, int(port)), family=family, backlog=4096)
    except OSError as error:
        remedy = f"Stop what is using it, or choose another with {chosen_by}."
        raise BadSettings(f"Cannot listen on {address}: {error.strerror}. {remedy}") from None


def run_services(
    services: Sequence[Service],
    settings: Settings,
    configuration: Configuration,
    listener: socket.socket,
    lifespan: Lifespan | None = None,
) -> None:
    """`lifespan` is entered once the services work, and before they say that they are ready."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # Each event stream holds a socket.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    for service in services:
        service.prepare()
    with suppress(asyncio.CancelledError):
        uvloop.run(_run_services(services, settings, configuration, listener, lifespan))


async def _run_services(
    services: Sequence[Service],
    settings: Settings,
    configuration: Configuration,
    listener: socket.socket,
    lifespan: Lifespan | None,
) -> None:
    name = services[0].name if len(services) == 1 else "dev"
    runtime = Runtime(settings, configuration)

    scrubber = runtime.scrubber()

    async def configure_logs() -> None:
        nonlocal scrubber
        logs.configure(name, settings.log_level, scrubber := runtime.scrubber())

    await configure_logs()
    runtime.on_reload.append(configure_logs)
    for variable, meant in misspelt().items():
        logger.warning("unknown_setting", variable=variable, did_you_mean=meant)
    flush_spans = _export_spans(name, settings, lambda content: scrubber.value(content))
    apart = [listen(settings.metrics_listen, "ROUNDEL_METRICS_LISTEN")] if settings.metrics_listen else []
    front = HealthMiddleware(runtime, apart[0].getsockname()[1] if apart else None)
    _stop_on_signals(runtime, front)
    server = _Server(
        uvicorn.Config(
            front, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False,
            server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=5, backlog=4096,
        )
    )  # fmt: skip
    serving = asyncio.create_task(server.serve([listener, *apart]))
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(runtime.connected(name, {each.name: each.migrations for each in services}))
        for service in services:
            front.app = await stack.enter_async_context(service.serve(runtime)) or front.app
            await stack.enter_async_context(_kept_up(runtime, service))
        if lifespan:
            await stack.enter_async_context(lifespan(runtime))
        await stack.enter_async_context(collect_periodically())
        front.started = True
        runtime.started.set()
        logger.info("ready", port=listener.getsockname()[1])
        await runtime.draining.wait()
        logger.info("draining")
        if front.app:  # Requests in flight still need the services behind them.
            server.should_exit = True
            await serving
    server.should_exit = True
    await serving
    flush_spans()
    logger.info("stopped")


def _export_spans(name: str, settings: Settings, scrub: Callable[[Json], Json]) -> Callable[[], None]:
    """If a collector is named. Gives what sends the last of them, for a few seconds at most."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return lambda: None
    from roundel_service.otlp import Exporter

    exporter = Exporter(name, settings.instance)
    spans.export_to(exporter.send, scrub if settings.trace_content else None)
    return exporter.flush


def _kept_up(runtime: Runtime, service: Service) -> AbstractAsyncContextManager[None]:
    async def rebuild(command: RebuildProjections) -> Page[Rebuilt]:
        done = [
            Rebuilt(service=service.name, name=name, events=await runtime.log.projections[name].rebuild(tables))
            for name, tables in service.projections.items()
        ]
        return Page[Rebuilt](items=tuple(done))

    async def check(query: CheckService) -> ServiceHealth:
        return ServiceHealth(name=service.name, up=True, instance=runtime.settings.instance)

    return runtime.answering(upkeep_address(service.name), {RebuildProjections: rebuild, CheckService: check})


def _stop_on_signals(runtime: Runtime, front: HealthMiddleware) -> None:
    main = asyncio.current_task()
    assert main

    def stop() -> None:
        if runtime.draining.is_set() or not front.started:
            runtime.settings.drain_seconds = 0
            main.cancel()
        runtime.draining.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the host's to handle."""
        yield
