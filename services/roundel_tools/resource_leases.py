"""Resources: of the calls that name one, one runs at a time, whichever run and worker each is in.

A hold is a row that its worker keeps alive, as it does a claim. So no connection is tied up, and a dead worker's lapse.
"""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_hex
from time import monotonic

from roundel_service.tasks import Tasks, retry_while_unavailable
from roundel_store.database import Database
from roundel_tools.claims import SQL

POLL_SECONDS = 0.05


@dataclass(slots=True)
class _WaitQueue:
    """This worker's calls for one resource, first come first. Only the one at its head asks Postgres."""

    head: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


@dataclass(slots=True)
class ResourceLease:
    """One call's lease on a resource, or its place in the queue for one."""

    key: bytes
    line: _WaitQueue
    token: str = field(default_factory=lambda: token_hex(12))
    at_head: bool = False
    start_by: float = 0.0
    """On the monotonic clock. Nobody takes the resource over until well after this."""


class ResourceLeases:
    """Takes, renews and releases the leases on resources in Postgres."""

    def __init__(self, database: Database, seconds: float, may_take_over: Callable[[], bool]) -> None:
        self.releases = Tasks()
        self._database = database
        self._seconds = seconds
        self._may_take_over = may_take_over
        self._lines: dict[bytes, _WaitQueue] = {}
        self._held: dict[str, bytes] = {}

    def join(self, name: str) -> ResourceLease:
        """A place in the line, which must be given to `release` whatever comes of it."""
        key = hashlib.sha256(name.encode(errors="replace")).digest()  # A name may be long, or a secret.
        line = self._lines.setdefault(key, _WaitQueue())
        line.length += 1
        return ResourceLease(key, line)

    async def take_if_free(self, hold: ResourceLease) -> bool:
        if hold.line.length > 1 or hold.line.head.locked():
            return False
        hold.at_head = await hold.line.head.acquire()
        return await self.take(hold)

    async def wait(self, hold: ResourceLease) -> None:
        """Until it is held. The caller bounds this."""
        hold.at_head = hold.at_head or await hold.line.head.acquire()
        while not await self.take(hold):
            await retry_while_unavailable(lambda: self._database.rows(SQL["want_resource"], hold.key))
            await asyncio.sleep(POLL_SECONDS)

    async def take(self, hold: ResourceLease) -> bool:
        """Take it, or make sure that it is still held."""

        async def try_once() -> bool:
            hold.start_by = monotonic() + self._seconds / 2
            arguments = (hold.key, hold.token, self._seconds, self._may_take_over())
            return bool(await self._database.value(SQL["take_resource"], *arguments))

        if taken := await retry_while_unavailable(try_once):
            self._held[hold.token] = hold.key
        return taken

    def release(self, hold: ResourceLease) -> None:
        self._held.pop(hold.token, None)
        self.releases.start(self._release(hold))

    async def keep_alive(self) -> None:
        if held := self._held:
            await self._database.rows(SQL["keep_resources"], list(held.values()), list(held), self._seconds)

    async def _release(self, hold: ResourceLease) -> None:
        try:
            if hold.at_head and await retry_while_unavailable(
                lambda: self._database.value(SQL["free_resource"], hold.key, hold.token)
            ):
                await asyncio.sleep(2 * POLL_SECONDS)  # Another worker wants it, and must not be starved by this line.
        finally:
            if hold.at_head:
                hold.line.head.release()
            hold.line.length -= 1
            if not hold.line.length:
                del self._lines[hold.key]
