"""Ends the streams and waits of a key that has stopped working."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from roundel_bus.wire import Message
from roundel_contracts.access import Key
from roundel_gateway.access.keyring import Keyring, seconds_left

_SWEEP_SECONDS = 1


class Dismissed(Exception):
    """A request's key was revoked, or expired, while it was being answered."""


class Dismissals:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._open: dict[asyncio.Timeout, str] = {}
        self._news = asyncio.Event()

    @asynccontextmanager
    async def while_it_works(self, key: Key) -> AsyncIterator[None]:
        limit = asyncio.timeout(seconds_left(key))
        try:
            async with limit:
                self._open[limit] = key.id
                yield
        except TimeoutError:
            if limit.expired():
                raise Dismissed from None
            raise
        finally:
            self._open.pop(limit, None)

    def hear(self, message: Message) -> None:
        """Another gateway has revoked something."""
        self._news.set()

    async def round(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), _SWEEP_SECONDS)
        self._news.clear()
        await self._keyring.projection.catch_up()
        await self.sweep()

    async def sweep(self) -> None:
        """One query, however many are open. A token of the admin key has no key's id."""
        if ids := set(filter(None, self._open.values())):
            gone = ids - await self._keyring.unrevoked(list(ids))
            for limit, id in self._open.items():
                if id in gone and not limit.expired():
                    limit.reschedule(0)
