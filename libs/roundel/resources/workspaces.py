"""`client.workspaces` and `client.presence`."""

from collections.abc import AsyncIterator

from pydantic import RootModel

from roundel.calls import ApiCall, path
from roundel.resources.transport import AsyncTransport
from roundel_contracts.access import Workspace, WorkspaceKind
from roundel_contracts.presence import Presence
from roundel_contracts.views import Page


class AsyncWorkspacesResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(self, id: str, *, kind: WorkspaceKind = "organization", owner: str | None = None) -> Workspace:
        """Make a workspace. Needs the admin key. A personal workspace needs its `owner`."""
        body = {"id": id, "kind": kind, "owner": owner}
        return await self._transport.send(ApiCall("POST", "/v1/workspaces", Workspace, body=body))

    def list(self) -> AsyncIterator[Workspace]:
        """List the workspaces that the key can reach."""
        return self._transport.pages(ApiCall("GET", "/v1/workspaces", Page[Workspace]))

    async def get(self, id: str) -> Workspace:
        """Fetch a workspace, with its limits."""
        return await self._transport.send(ApiCall("GET", path("workspaces", id), Workspace))

    async def set_limits(
        self,
        id: str,
        *,
        active_runs: int | None = None,
        open_requests: int | None = None,
        requests_per_second: int | None = None,
    ) -> Workspace:
        """Set a workspace's limits. Needs the admin key. A limit that is left out goes back to its default."""
        body = {"active_runs": active_runs, "open_requests": open_requests, "requests_per_second": requests_per_second}
        return await self._transport.send(ApiCall("PUT", path("workspaces", id, "/limits"), Workspace, body=body))


class AsyncPresenceResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def announce(self, *, run: str | None = None, review: str | None = None, seconds: float = 30) -> Presence:
        """Say that you are looking at a run or a review. Say it again within `seconds`."""
        body = {"run": run, "review": review, "seconds": seconds}
        return await self._transport.send(ApiCall("POST", "/v1/presence", Presence, body=body))

    def list(self, *, run: str | None = None, review: str | None = None) -> AsyncIterator[Presence]:
        """List who is looking at a run or a review. A run's list includes the people at its reviews."""
        return self._transport.pages(ApiCall("GET", "/v1/presence", Page[Presence], {"run": run, "review": review}))

    async def withdraw(self, *, run: str | None = None, review: str | None = None) -> None:
        """Say that you have left this run or review, or with neither, everything."""
        await self._transport.send(ApiCall("DELETE", "/v1/presence", RootModel[None], {"run": run, "review": review}))
