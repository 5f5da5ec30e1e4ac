"""Ends open streams and long polls when their key is revoked or expires, or their signed-in person loses a role."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from roundel_bus.wire import Message
from roundel_contracts.access import Key, is_oidc_principal
from roundel_contracts.problems import Refused
from roundel_gateway.access.store import AccessStore, invalid_key, seconds_left
from roundel_gateway.oidc.people import Person

_SWEEP_SECONDS = 1
_PERSON_SECONDS = 2


class AccessRevoked(Exception):
    """A request lost its authorisation while it was being answered."""

    def __init__(self, refused: Refused) -> None:
        self.refused = refused


class RevocationWatcher:
    def __init__(self, access: AccessStore) -> None:
        self._access = access
        self._open: dict[asyncio.Timeout, str] = {}
        self._notified = asyncio.Event()

    @asynccontextmanager
    async def until_revoked(self, key: Key) -> AsyncIterator[None]:
        limit = asyncio.timeout(seconds_left(key))
        try:
            async with limit:
                self._open[limit] = key.id
                yield
        except TimeoutError:
            if limit.expired():
                raise AccessRevoked(invalid_key()) from None
            raise
        finally:
            self._open.pop(limit, None)

    @asynccontextmanager
    async def until_role_lost(self, person: Person) -> AsyncIterator[None]:
        limit = asyncio.timeout(None)
        poller = asyncio.create_task(_poll_rights(person, limit))
        try:
            async with limit:
                yield
        except TimeoutError:
            if limit.expired():
                raise AccessRevoked(poller.result()) from None
            raise
        finally:
            poller.cancel()

    def on_message(self, message: Message) -> None:
        """Wake the poller, since some gateway has revoked a key or removed a member."""
        self._notified.set()

    async def poll(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._notified.wait(), _SWEEP_SECONDS)
        self._notified.clear()
        await self._access.projection.catch_up()
        await self.sweep()

    async def sweep(self) -> None:
        """End the requests of revoked keys, with one query. Tokens of the admin key or of a person have no key id."""
        if ids := {id for id in set(self._open.values()) if id and not is_oidc_principal(id)}:
            gone = ids - await self._access.unrevoked(list(ids))
            for limit, id in self._open.items():
                if id in gone and not limit.expired():
                    limit.reschedule(0)


async def _poll_rights(person: Person, limit: asyncio.Timeout) -> Refused:
    """Expire the request, and return the reason, once the person loses a right or cannot be checked."""
    try:
        while True:
            await asyncio.sleep(_PERSON_SECONDS)
            await person.require_same_rights()
    except Exception as error:
        limit.reschedule(0)
        if isinstance(error, Refused):
            return error
        raise
