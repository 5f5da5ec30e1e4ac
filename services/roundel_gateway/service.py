"""Wires the gateway together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.types import ASGIApp

from roundel_gateway.api import Api
from roundel_gateway.door import Door
from roundel_gateway.keyring import Keyring
from roundel_gateway.visits import Gateway
from roundel_gateway.watching import Watcher
from roundel_service.erasures import forgetting
from roundel_service.histories import Histories
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[ASGIApp]:
    gateway = Gateway(runtime, Keyring(runtime), Watcher(runtime.bus), Histories(runtime.log))
    await gateway.watcher.start()
    async with periodically((1, gateway.keyring.projection.catch_up)), forgetting(runtime, "gateway"):
        yield Door(gateway, Api())


SERVICE = Service(
    "gateway",
    7420,
    3,
    Path(__file__).with_name("migrations"),
    serve,
    needs=("admin_key",),
    projections={"keys": ("keys", "workspaces")},
)
