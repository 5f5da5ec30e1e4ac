"""Server-sent events: ordered, with no gap and no repeat, and at the reader's own pace."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import lru_cache, partial
from time import monotonic
from typing import NamedTuple

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from roundel_bus import subjects
from roundel_contracts.base import Json
from roundel_contracts.problems import Unavailable
from roundel_core.kernel.progress import ENDINGS
from roundel_gateway.context import Gateway, RequestContext
from roundel_gateway.streams.deltas import DeltaTracker
from roundel_gateway.streams.event_hub import POLL_SECONDS, MessageBatch, Subscriber

HEARTBEAT_SECONDS = 15

_PAGE_EVENTS = 250
_HEARTBEAT = b": heartbeat\n\n"

Feed = AsyncGenerator[bytes, None]
"""A source of SSE messages. It yields b"" whenever it has polled and found nothing."""


class _Page(NamedTuple):
    messages: bytes
    reached: int
    more: bool


class EventStream(StreamingResponse):
    def __init__(self, ctx: RequestContext, feed: Feed, *, ends_itself: bool = False) -> None:
        """Stream a feed. One that `ends_itself` is not cut off when the gateway shuts down."""
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(_with_heartbeats(ctx, feed, ends_itself), headers=headers, media_type="text/event-stream")
        self._feed = feed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._feed):  # Close it when the client disconnects, not at garbage collection.
            await super().__call__(scope, receive, send)


async def run_feed(ctx: RequestContext, run: str, after: int, *, with_deltas: bool) -> Feed:
    """Stream a run's events. `seq` has no gaps, so an event from NATS is forwarded whenever it is the next one."""
    log, deltas = ctx.runtime.log, DeltaTracker(ctx.runtime.bus, run, mask_secrets=ctx.caller.role == "viewer")
    reads = ctx.gateway.reads
    wanted = [subjects.events(ctx.workspace, run), *([subjects.deltas(ctx.workspace, run)] if with_deltas else [])]
    async with ctx.gateway.hub.events(*wanted, keep=True) as subscriber:
        behind = True
        while True:
            chunks, last = [], ""
            if behind:
                behind = False
                with suppress(Unavailable):
                    read = partial(log.read_stream, run, after, limit=_PAGE_EVENTS)
                    records, behind = await reads.share(("run", run, after), read)
                    for record in records:
                        chunks.append(_message(record.seq, record.cloudevent()))
                        after, last = record.seq, record.type
                        deltas.passed(after, last, record.step)
            else:
                if with_deltas:
                    deltas.request_missed()
                batches = await subscriber.next_batches()
                behind = not batches
                for batch in batches:
                    if "request_seq" in batch.parsed[0][0]:
                        behind |= any(delta["request_seq"] > after for delta, _ in batch.parsed)
                        chunks += [deltas.take(delta, after) for delta, _ in batch.parsed]
                        continue
                    chunk, events, gap = _following(batch, after, log.epoch)
                    chunks.append(chunk)
                    behind |= gap
                    after, last = (events[-1]["seq"], events[-1]["type"]) if events else (after, last)
                    for event in events if with_deltas else ():
                        deltas.passed(event["seq"], event["type"], event["step"])
            yield b"".join(chunks)
            if last in ENDINGS:
                await asyncio.sleep(0)  # All of its readers get the ending before any of their streams is taken down.
                return


@lru_cache(maxsize=8)
def _following(batch: MessageBatch, after: int, epoch: int) -> tuple[bytes, list[Json], bool]:
    """The events after `after`, encoded and parsed, and whether Postgres must fill a gap.

    It is cached, since most subscribers of a run are at the same event.
    """
    chunks, events, gap = [], [], False
    for event, data in batch.parsed:
        if event["seq"] > after + 1 or "dataref" in event or int(event["position"]) < epoch:
            gap = True
        elif event["seq"] == after + 1:
            chunks.append(_message(after := event["seq"], data))
            events.append(event)
    return b"".join(chunks), events, gap


async def log_feed(ctx: RequestContext, workspace: str | None, after: int, types: Sequence[str] | None) -> Feed:
    """Stream the log. A workspace's positions have gaps, so NATS only signals when to read Postgres.

    The stream ends at a restore, so that a client which saw lost events is told so when it reconnects.
    """
    gateway, wanted, epoch = ctx.gateway, tuple(types or ()), ctx.runtime.log.epoch
    async with gateway.hub.events(subjects.events(workspace or "*"), keep=False) as subscriber:
        more = True
        while True:
            read, place = partial(_log_page, gateway, workspace, wanted, after), (workspace, wanted, after)
            try:
                if more:
                    chunk, after, more = await gateway.reads.share(("log", place), read)
                else:  # The first subscriber waits for all, and the others wake only once there is a page.
                    chunk, after, more = await gateway.reads.join(
                        ("news", place), partial(_next_page, subscriber, read, after)
                    )
            except Unavailable:
                chunk, more = b"", False
            if ctx.runtime.log.epoch != epoch:
                return
            yield chunk


async def _next_page(subscriber: Subscriber, read: Callable[[], Awaitable[_Page]], after: int) -> _Page:
    """Read the next page once NATS signals one, or at the poll interval.

    A signal for events already read is ignored.
    """
    give_up = monotonic() + POLL_SECONDS
    while True:
        await subscriber.next_batches(max(0, give_up - monotonic()))
        if (page := await read()).reached > after or subscriber.closed or monotonic() >= give_up:
            return page


async def _log_page(gateway: Gateway, workspace: str | None, types: Sequence[str], after: int) -> _Page:
    log = gateway.runtime.log
    head = await gateway.reads.share("head", log.head)  # Which brings readers into step, to share the next page.
    if head <= after:
        return _Page(b"", after, False)
    records, more = await log.read_log(after, head, limit=_PAGE_EVENTS, types=types, workspace=workspace)
    chunk = b"".join(_message(record.position, record.cloudevent()) for record in records)
    return _Page(chunk, records[-1].position if more else head, more)


async def _with_heartbeats(ctx: RequestContext, feed: Feed, ends_itself: bool) -> AsyncIterator[bytes]:
    """Add heartbeats to a feed, and end it at shutdown so that the client reconnects to another gateway."""
    yield _HEARTBEAT
    beat_at = monotonic() + HEARTBEAT_SECONDS
    async for chunk in feed:
        if monotonic() >= beat_at:
            chunk, beat_at = chunk + _HEARTBEAT, monotonic() + HEARTBEAT_SECONDS
        if chunk:
            yield chunk
        if ctx.runtime.draining.is_set() and not ends_itself:
            return


def _message(id: int, event: bytes) -> bytes:
    return b"id: %d\ndata: %b\n\n" % (id, event)
