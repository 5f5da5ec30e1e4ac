"""A call's wait for its resource. It comes before the claim, so a call that waits can still be revoked."""

import asyncio
from time import monotonic

from roundel_bus.work import WorkItem
from roundel_contracts.problems import Unavailable
from roundel_contracts.tool_calls import Answer
from roundel_service.runtime import Runtime
from roundel_tools.invocation import ToolInvocation
from roundel_tools.resource_leases import ResourceLease, ResourceLeases

MAX_WAITING = 2000
"""On one worker."""

_LOOK_SECONDS = 0.2


class ResourceLocks:
    """Makes a call wait until no other call holds its resource."""

    def __init__(self, runtime: Runtime, resources: ResourceLeases) -> None:
        self._runtime = runtime
        self._resources = resources
        self._waiting = 0

    async def take(self, invocation: ToolInvocation, job: WorkItem) -> Answer | None:
        """Wait for the call's resource. Returns None once the call may go on. `release` must always follow."""
        name = await invocation.resource()
        if not isinstance(name, str):
            return name
        hold = invocation.hold = self._resources.join(name)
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

    async def confirm(self, invocation: ToolInvocation) -> Answer | None:
        """After this worker has stalled. None if the call still has its resource, or needs none."""
        if invocation.hold is None or await self._resources.take(invocation.hold):
            return None
        return _busy(invocation, "Its worker stalled, and another call took the resource.")

    def release(self, invocation: ToolInvocation) -> None:
        """A function that has outrun its time keeps the resource until it really stops."""
        if hold := invocation.hold:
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
