"""A call's wait for its resource. It comes before the claim, so a call that waits can still be revoked."""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from secrets import token_hex
from time import monotonic

from roundel_bus.work import WorkItem
from roundel_contracts.problems import Unavailable
from roundel_contracts.tool_calls import Answer
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, retry_while_unavailable
from roundel_store.database import Database
from roundel_tools.pipeline.invocation import ToolInvocation
from roundel_tools.worker.claims import SQL

POLL_SECONDS = 0.05
MAX_WAITING = 2000
"""On one worker."""

_LOOK_SECONDS = 0.2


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


class ResourceLocks:
    """Makes a call wait until no other call holds its resource."""

    def __init__(self, runtime: Runtime, resources: ResourceLeases) -> None:
        self._runtime = runtime
        self._resources = resources
        self._leases: dict[ToolInvocation, ResourceLease] = {}
        self._waiting = 0

    async def take(self, invocation: ToolInvocation, job: WorkItem) -> Answer | None:
        """Wait for the call's resource. Returns None once the call may go on. `release` must always follow."""
        name = await invocation.resource()
        if not isinstance(name, str):
            return name
        hold = self._leases[invocation] = self._resources.join(name)
        if await self._resources.take_if_free(hold):
            return None
        if self._waiting >= MAX_WAITING:
            return _busy(invocation, f"{MAX_WAITING} calls already wait for resources on this worker.")
        self._waiting += 1
        invocation.release()
        try:
            with job.aside():
                return await self._wait(invocation, hold)
        finally:
            self._waiting -= 1

    def start_by(self, invocation: ToolInvocation) -> float:
        """The monotonic time until which the call may start without confirming its lease."""
        return self._leases[invocation].start_by if invocation in self._leases else inf

    async def confirm(self, invocation: ToolInvocation) -> Answer | None:
        """After this worker has stalled. None if the call still has its resource, or needs none."""
        if invocation not in self._leases or await self._resources.take(self._leases[invocation]):
            return None
        return _busy(invocation, "Its worker stalled, and another call took the resource.")

    def release(self, invocation: ToolInvocation) -> None:
        """A function that has outrun its time keeps the resource until it really stops."""
        if hold := self._leases.pop(invocation, None):
            if invocation.execution:
                invocation.execution.once_stopped(lambda: self._resources.release(hold))
            else:
                self._resources.release(hold)

    async def _wait(self, invocation: ToolInvocation, hold: ResourceLease) -> Answer | None:
        seconds = self._runtime.settings.resource_seconds
        give_up = monotonic() + seconds
        waiting = asyncio.create_task(self._resources.wait(hold))
        try:
            while True:
                await asyncio.wait([waiting], timeout=_LOOK_SECONDS)
                if invocation.context.cancelled:
                    return invocation.fail("execute", "cancelled", "The call was stopped before it began.")
                if waiting.done():
                    return waiting.result()
                if self._runtime.draining.is_set():
                    raise Unavailable("The worker is shutting down.", "draining")  # Back to the queue.
                if monotonic() > give_up:
                    return _busy(
                        invocation, f"Other calls held its resource for {seconds:g} s (ROUNDEL_RESOURCE_SECONDS)."
                    )
        finally:
            waiting.cancel()


def _busy(invocation: ToolInvocation, why: str) -> Answer:
    return invocation.fail(
        "execute", "resource_busy", f"The call did not begin. {why} Try again later.", retryable=True
    )
