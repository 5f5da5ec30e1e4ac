"""Locks on tools' resources: of the calls that name one resource, one runs at a time, across all runs and workers.

A lease is a row that its worker renews, so no connection is tied up, and a dead worker's leases expire. A call takes
its lease before its claim, so one that waits can still be revoked.
"""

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
"""The most calls that wait for resources on one worker."""

_CANCEL_POLL_SECONDS = 0.2


@dataclass(slots=True)
class _WaitQueue:
    """This worker's calls for one resource, in order of arrival. Only the one at the head polls Postgres."""

    head: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


@dataclass(slots=True)
class ResourceLease:
    """One call's lease on a resource, or its place in the queue for one."""

    key: bytes
    queue: _WaitQueue
    token: str = field(default_factory=lambda: token_hex(12))
    at_head: bool = False
    start_by: float = 0.0
    """The monotonic time by which execution must start. Nobody takes the resource over until well after it."""


class ResourceLeases:
    """Takes, renews and releases the leases on resources in Postgres."""

    def __init__(self, database: Database, seconds: float, may_take_over: Callable[[], bool]) -> None:
        self.releases = Tasks()
        self._database = database
        self._seconds = seconds
        self._may_take_over = may_take_over
        self._queues: dict[bytes, _WaitQueue] = {}
        self._held: dict[str, bytes] = {}

    def join(self, name: str) -> ResourceLease:
        """Join the queue for a resource. The lease must be passed to `release`, whether or not it is ever held."""
        key = hashlib.sha256(name.encode(errors="replace")).digest()  # A name may be long, or a secret.
        queue = self._queues.setdefault(key, _WaitQueue())
        queue.length += 1
        return ResourceLease(key, queue)

    async def take_if_free(self, lease: ResourceLease) -> bool:
        if lease.queue.length > 1 or lease.queue.head.locked():
            return False
        lease.at_head = await lease.queue.head.acquire()
        return await self.take(lease)

    async def wait(self, lease: ResourceLease) -> None:
        """Wait until the lease is held. The caller sets the timeout."""
        lease.at_head = lease.at_head or await lease.queue.head.acquire()
        while not await self.take(lease):
            await retry_while_unavailable(lambda: self._database.rows(SQL["want_resource"], lease.key))
            await asyncio.sleep(POLL_SECONDS)

    async def take(self, lease: ResourceLease) -> bool:
        """Take or renew the lease, and return whether it is held."""

        async def try_once() -> bool:
            lease.start_by = monotonic() + self._seconds / 2
            arguments = (lease.key, lease.token, self._seconds, self._may_take_over())
            return bool(await self._database.value(SQL["take_resource"], *arguments))

        if taken := await retry_while_unavailable(try_once):
            self._held[lease.token] = lease.key
        return taken

    def release(self, lease: ResourceLease) -> None:
        self._held.pop(lease.token, None)
        self.releases.start(self._release(lease))

    async def keep_alive(self) -> None:
        if held := self._held:
            await self._database.rows(SQL["keep_resources"], list(held.values()), list(held), self._seconds)

    async def _release(self, lease: ResourceLease) -> None:
        try:
            if lease.at_head and await retry_while_unavailable(
                lambda: self._database.value(SQL["free_resource"], lease.key, lease.token)
            ):
                await asyncio.sleep(2 * POLL_SECONDS)  # Another worker wants it, and must not be starved by this queue.
        finally:
            if lease.at_head:
                lease.queue.head.release()
            lease.queue.length -= 1
            if not lease.queue.length:
                del self._queues[lease.key]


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
        lease = self._leases[invocation] = self._resources.join(name)
        if await self._resources.take_if_free(lease):
            return None
        if self._waiting >= MAX_WAITING:
            return _busy(invocation, f"{MAX_WAITING} calls already wait for resources on this worker.")
        self._waiting += 1
        invocation.release()
        try:
            with job.aside():
                return await self._wait(invocation, lease)
        finally:
            self._waiting -= 1

    def start_by(self, invocation: ToolInvocation) -> float:
        """The monotonic time until which the call may start without confirming its lease."""
        return self._leases[invocation].start_by if invocation in self._leases else inf

    async def confirm(self, invocation: ToolInvocation) -> Answer | None:
        """Renew the call's lease after this worker has stalled. Return the call's failure if the lease was lost."""
        if invocation not in self._leases or await self._resources.take(self._leases[invocation]):
            return None
        return _busy(invocation, "Its worker stalled, and another call took the resource.")

    def release(self, invocation: ToolInvocation) -> None:
        """Release the call's resource, but only once a function that has timed out has really stopped."""
        if lease := self._leases.pop(invocation, None):
            if invocation.execution:
                invocation.execution.once_stopped(lambda: self._resources.release(lease))
            else:
                self._resources.release(lease)

    async def _wait(self, invocation: ToolInvocation, lease: ResourceLease) -> Answer | None:
        seconds = self._runtime.settings.resource_seconds
        deadline = monotonic() + seconds
        waiting = asyncio.create_task(self._resources.wait(lease))
        try:
            while True:
                await asyncio.wait([waiting], timeout=_CANCEL_POLL_SECONDS)
                if invocation.context.cancelled:
                    return invocation.fail("execute", "cancelled", "The call was stopped before it began.")
                if waiting.done():
                    return waiting.result()
                if self._runtime.draining.is_set():
                    raise Unavailable("The worker is shutting down.", "draining")  # Back to the queue.
                if monotonic() > deadline:
                    return _busy(
                        invocation, f"Other calls held its resource for {seconds:g} s (ROUNDEL_RESOURCE_SECONDS)."
                    )
        finally:
            waiting.cancel()


def _busy(invocation: ToolInvocation, why: str) -> Answer:
    return invocation.fail(
        "execute", "resource_busy", f"The call did not begin. {why} Try again later.", retryable=True
    )
