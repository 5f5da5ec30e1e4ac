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
    """Bind the service's socket. Call this first, so that a port in use is reported before anything starts."""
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
    """Run the services until a signal. `lifespan` is entered once they work, and before they report ready."""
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
    metrics_listeners = [listen(settings.metrics_listen, "ROUNDEL_METRICS_LISTEN")] if settings.metrics_listen else []
    health = HealthMiddleware(runtime, metrics_listeners[0].getsockname()[1] if metrics_listeners else None)
    _stop_on_signals(runtime, health)
    server = _Server(
        uvicorn.Config(
            health, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False,
            server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=5, backlog=4096,
        )
    )  # fmt: skip
    serving = asyncio.create_task(server.serve([listener, *metrics_listeners]))
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(runtime.connected(name, {each.name: each.migrations for each in services}))
        for service in services:
            health.app = await stack.enter_async_context(service.serve(runtime)) or health.app
            await stack.enter_async_context(_serve_maintenance_requests(runtime, service))
        if lifespan:
            await stack.enter_async_context(lifespan(runtime))
        await stack.enter_async_context(collect_periodically())
        health.started = True
        runtime.started.set()
        logger.info("ready", port=listener.getsockname()[1])
        await runtime.draining.wait()
        logger.info("draining")
        if health.app:  # Requests in flight still need the services behind them.
            server.should_exit = True
            await serving
    server.should_exit = True
    await serving
    flush_spans()
    logger.info("stopped")


def _export_spans(name: str, settings: Settings, scrub: Callable[[Json], Json]) -> Callable[[], None]:
    """Start exporting spans if a collector is configured. Return a function that flushes them, with a timeout."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return lambda: None
    from roundel_service.otlp import Exporter

    exporter = Exporter(name, settings.instance)
    spans.export_to(exporter.send, scrub if settings.trace_content else None)
    return exporter.flush


def _serve_maintenance_requests(runtime: Runtime, service: Service) -> AbstractAsyncContextManager[None]:
    async def rebuild(command: RebuildProjections) -> Page[Rebuilt]:
        done = [
            Rebuilt(service=service.name, name=name, events=await runtime.log.projections[name].rebuild(tables))
            for name, tables in service.projections.items()
        ]
        return Page[Rebuilt](items=tuple(done))

    async def check(query: CheckService) -> ServiceHealth:
        return ServiceHealth(name=service.name, up=True, instance=runtime.settings.instance)

    return runtime.answering(upkeep_address(service.name), {RebuildProjections: rebuild, CheckService: check})


def _stop_on_signals(runtime: Runtime, health: HealthMiddleware) -> None:
    main = asyncio.current_task()
    assert main

    def stop() -> None:
        if runtime.draining.is_set() or not health.started:
            runtime.settings.drain_seconds = 0
            main.cancel()
        runtime.draining.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `_stop_on_signals`."""
        yield
