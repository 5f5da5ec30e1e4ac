"""`client.members`, `client.keys` and `client.tokens`."""

from collections.abc import AsyncIterator
from datetime import datetime

from pydantic import RootModel

from roundel.calls import ApiCall, IdempotentCall, idempotency_header, path
from roundel.resources.transport import AsyncTransport
from roundel_contracts.access import IssuedKey, Key, Membership, Role, RunToken
from roundel_contracts.views import Page


class AsyncMembersResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def add(self, principal: str, role: Role) -> Membership:
        """Add a member. Refused as `member_exists` if the principal is a member with another role."""
        body = {"principal": principal, "role": role}
        return await self._transport.send(IdempotentCall("POST", "/v1/members", Membership, body=body))

    async def set(self, principal: str, role: Role) -> Membership:
        """Add a member, or change their role and that of their keys."""
        return await self._transport.send(ApiCall("PUT", path("members", principal), Membership, body={"role": role}))

    def list(self) -> AsyncIterator[Membership]:
        """List the workspace's members."""
        return self._transport.pages(ApiCall("GET", "/v1/members", Page[Membership]))

    async def remove(self, principal: str) -> None:
        """Remove a member, revoke their keys, and stop the schedules and triggers that they made."""
        await self._transport.send(ApiCall("DELETE", path("members", principal), RootModel[None]))


class AsyncKeysResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(
        self,
        principal: str,
        role: Role | None = None,
        *,
        expires_at: datetime | None = None,
        can_delegate: bool = False,
        promote: bool = True,
        idempotency_key: str | None = None,
    ) -> IssuedKey:
        """Make an API key, by default with the principal's role or `member`. The secret, `key`, is shown only once.

        A role above the member's own raises the member to it, or with `promote=False` is refused.
        """
        terms = {"role": role, "expires_at": expires_at, "can_delegate": can_delegate, "promote": promote}
        body, headers = {"principal": principal, **terms}, idempotency_header(idempotency_key)
        return await self._transport.send(ApiCall("POST", "/v1/keys", IssuedKey, body=body, headers=headers))

    def list(self) -> AsyncIterator[Key]:
        """List keys, oldest first, including those that no longer work."""
        return self._transport.pages(ApiCall("GET", "/v1/keys", Page[Key]))

    async def revoke(self, id: str) -> None:
        """Revoke a key."""
        await self._transport.send(ApiCall("DELETE", path("keys", id), RootModel[None]))


class AsyncTokensResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(self, run: str, *, seconds: float | None = None) -> RunToken:
        """Make a token that reads one run, as `?token=`. By default it lasts 15 minutes."""
        body = None if seconds is None else {"seconds": seconds}
        return await self._transport.send(ApiCall("POST", path("runs", run, "/tokens"), RunToken, body=body))
