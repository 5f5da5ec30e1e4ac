"""Publishes whatever was committed and not confirmed by JetStream, such as by a writer that died in between."""

from prometheus_client import Counter, Gauge

from roundel_bus.wire import Message
from roundel_contracts.requests import Published
from roundel_service.runtime import Runtime

_CURSOR = "relay"
_MAX_RANGES = 100_000
_EVENTS_A_ROUND = 4000

_LAG = Gauge("roundel_relay_lag_events", "Positions between the relay's watermark and the end of the log")
_REPUBLISHED = Counter("roundel_relay_published", "Events that the relay had to publish")


class Relay:
    """Each orchestrator runs a relay. The relays share the watermark, and JetStream drops duplicates."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._confirmed: list[tuple[int, int]] = []
        self._overdue = 0
        """The log's head one round ago. Writers have had time to publish everything up to it."""
        self._tag = ""

    def on_published(self, message: Message) -> None:
        if len(self._confirmed) < _MAX_RANGES:
            self._confirmed += Published.from_bytes(message.data).ranges

    async def round(self) -> None:
        log = self._runtime.log
        tag = await self._runtime.streams.ensure_events()
        stored, stored_tag = await log.cursor(_CURSOR)
        overdue, self._overdue = self._overdue, await log.head()
        watermark = stored
        if tag != stored_tag:  # The stream is new. Fill it with what it would have kept.
            watermark = await log.last_position_before(self._runtime.settings.nats_retention_seconds)
        if self._tag != tag:  # What an earlier stream confirmed counts for nothing.
            self._tag, self._confirmed, overdue = tag, [], 0
        else:
            watermark = await self._advance(watermark, overdue)
        if (watermark, tag) != (stored, stored_tag):
            await log.set_cursor(_CURSOR, watermark, tag)
        _LAG.set(max(0, self._overdue - watermark))

    async def _advance(self, watermark: int, overdue: int) -> int:
        """Move the watermark past confirmed events, and publish those in the gaps, which a later round confirms."""
        ranges = _merged([(0, watermark), *self._confirmed])
        self._confirmed = ranges[1:]
        room = _EVENTS_A_ROUND
        for (_, after), (until, _) in zip(ranges, [*ranges[1:], (overdue + 1, 0)], strict=True):
            until, more = min(until - 1, overdue), True
            while after < until and more and room:
                records, more = await self._runtime.log.read_log(after, until, limit=min(room, 500))
                self._runtime.publisher.publish(records)
                _REPUBLISHED.inc(len(records))
                # Positions jump at a new epoch. Where there is no event, there is nothing to confirm.
                first = records[0].position if records else until + 1
                if first > after + 1:
                    self._confirmed.append((after + 1, first - 1))
                room, after = room - len(records), records[-1].position if records else until
        return ranges[0][1]


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
