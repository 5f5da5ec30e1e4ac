"""`client.schedules`."""

from collections.abc import AsyncIterator, Mapping
from typing import Unpack

from pydantic import RootModel

from roundel.calls import ApiCall, idempotency_header, path, without_none
from roundel.resources.options import ScheduleKeys
from roundel.resources.transport import AsyncTransport
from roundel_contracts.base import Json
from roundel_contracts.schedules import Overlap, Schedule
from roundel_contracts.views import Page


class AsyncSchedulesResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(
        self,
        name: str,
        target: str,
        input: Json = None,
        *,
        cron: str,
        timezone: str | None = None,
        budget: Mapping[str, Json] | None = None,
        overlap: Overlap | None = None,
        catch_up_seconds: float | None = None,
    ) -> Schedule:
        """Start a stored definition at each tick of a cron line, by default in UTC."""
        timing = {"cron": cron, "timezone": timezone, "overlap": overlap, "catch_up_seconds": catch_up_seconds}
        body = without_none(name=name, target=target, input=input, budget=budget, **timing)
        return await self._transport.send(
            ApiCall("POST", "/v1/schedules", Schedule, body=body, headers=idempotency_header())
        )

    def list(self) -> AsyncIterator[Schedule]:
        """List schedules, by name."""
        return self._transport.pages(ApiCall("GET", "/v1/schedules", Page[Schedule]))

    async def get(self, name: str) -> Schedule:
        """Fetch a schedule, with its next tick and its last run."""
        return await self._transport.send(ApiCall("GET", path("schedules", name), Schedule))

    async def update(self, name: str, **keys: Unpack[ScheduleKeys]) -> Schedule:
        """Change these keys of a schedule, and keep the others. Its runs are then started in your name."""
        return await self._transport.send(ApiCall("PUT", path("schedules", name), Schedule, body=keys))

    async def pause(self, name: str) -> Schedule:
        """Stop a schedule's ticks until it is resumed. The runs that it started go on."""
        return await self.update(name, paused=True)

    async def resume(self, name: str) -> Schedule:
        """Let a schedule tick again from now on. It does not make up for the pause."""
        return await self.update(name, paused=False)

    async def delete(self, name: str) -> None:
        """Delete a schedule. The runs that it started go on."""
        await self._transport.send(ApiCall("DELETE", path("schedules", name), RootModel[None]))
