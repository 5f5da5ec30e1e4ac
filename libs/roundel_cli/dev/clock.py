"""Lets the pytest fixture skip the time of the `roundel dev` that it started.

Its only way in is a socket that the process inherits. No route, subject or setting leads here.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from roundel_contracts.clock import ClockReading, ClockRequest
from roundel_contracts.problems import Refused
from roundel_service import clock
from roundel_service.runtime import Runtime
from roundel_service.tasks import log_failure


@asynccontextmanager
async def controlled_clock(runtime: Runtime, channel: socket.socket) -> AsyncIterator[None]:
    """Serve the fixture's clock requests, one line each, for the length of the block."""
    reader, writer = await asyncio.open_connection(sock=channel)

    async def answer() -> None:
        try:
            async for line in reader:
                writer.write((await _read_clock(runtime, ClockRequest.from_bytes(line))).to_bytes() + b"\n")
        finally:
            writer.close()

    answering = asyncio.create_task(answer())
    answering.add_done_callback(log_failure)
    try:
        yield
    finally:
        answering.cancel()


async def _read_clock(runtime: Runtime, request: ClockRequest) -> ClockReading:
    head = 0
    try:
        head = await runtime.log.head()
        if request.skip_to and head == request.head and not any(each.is_busy() for each in runtime.timer_sources):
            clock.skip_to(request.skip_to)
        began = clock.now()
        pending = [await each.catch_up() for each in runtime.timer_sources]
        busy = [name for each in pending for name in each.busy]
        due = min((each.due for each in pending if each.due), default=None)
        if not busy and (await runtime.log.head() != head or (due and due <= began)):
            busy = ["a run that has just moved"]
    except Refused as refused:
        began, busy, due = clock.now(), [str(refused)], None
    return ClockReading(now=began, head=head, busy=tuple(busy), due=due)
