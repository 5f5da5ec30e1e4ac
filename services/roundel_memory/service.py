"""Wires the memory service together."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from roundel_bus.answering import Handlers
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    handlers: Handlers = {}
    async with runtime.answering("memory", handlers):
        yield


SERVICE = Service("memory", 7424, 1, Path(__file__).with_name("migrations"), serve)
