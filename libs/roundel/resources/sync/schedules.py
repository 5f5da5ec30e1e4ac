# Generated from libs/roundel/resources/schedules.py by `make format`. Do not edit.
"""`client.schedules`."""

from collections.abc import Iterator, Mapping
from typing import Unpack

from pydantic import RootModel

from roundel.calls import ApiCall, idempotency_header, path, without_none
from roundel.resources.options import ScheduleKeys
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.schedules import Overlap, Schedule
from roundel_contracts.views import Page


class SchedulesResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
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
        return self._transport.send(ApiCall("POST", "/v1/schedules", Schedule, body=body, headers=idempotency_header()))

    def list(self) -> Iterator[Schedule]:
        """List schedules, by name."""
        return self._transport.pages(ApiCall("GET", "/v1/schedules", Page[Schedule]))

    def get(self, name: str) -> Schedule:
        """Fetch a schedule, with its next tick and its last run."""
        return self._transport.send(ApiCall("GET", path("schedules", name), Schedule))

    def update(self, name: str, **keys: Unpack[ScheduleKeys]) -> Schedule:
        """Change these keys of a schedule, and keep the others. Its runs are then started in your name."""
        return self._transport.send(ApiCall("PUT", path("schedules", name), Schedule, body=keys))

    def pause(self, name: str) -> Schedule:
        """Stop a schedule's ticks until it is resumed. The runs that it started go on."""
        return self.update(name, paused=True)

    def resume(self, name: str) -> Schedule:
        """Let a schedule tick again from now on. It does not make up for the pause."""
        return self.update(name, paused=False)

    def delete(self, name: str) -> None:
        """Delete a schedule. The runs that it started go on."""
        self._transport.send(ApiCall("DELETE", path("schedules", name), RootModel[None]))
