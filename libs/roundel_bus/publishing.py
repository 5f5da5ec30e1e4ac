"""Publishes committed events, and tells the relay which of them JetStream confirmed."""

from collections.abc import Iterable
from contextlib import suppress

from nats.aio.msg import Msg

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS, Connection
from roundel_contracts.records import Record
from roundel_contracts.requests import Published

_ENVELOPE_BYTES = 8 * 1024
_MAX_UNREPORTED = 100_000


class Publisher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._inbox = connection.client.new_inbox()
        self._confirmed: list[int] = []

    async def open(self) -> None:
        await self._connection.listen(f"{self._inbox}.*", self._take_ack)

    async def publish(self, records: Iterable[Record]) -> None:
        """Never waits for the broker and never fails: the relay publishes whatever is not confirmed."""
        client = self._connection.client
        room = min(self._connection.inline_bytes, client.max_payload - 2 * _ENVELOPE_BYTES)
        with suppress(*NATS_ERRORS):
            for record in records:
                await client.publish(
                    subjects.events(record.workspace, record.stream, record.type),
                    record.cloudevent(by_reference=len(record.payload or b"") > room),
                    f"{self._inbox}.{record.position}",
                    {"Nats-Msg-Id": record.id, "Content-Type": "application/cloudevents+json"},
                )

    async def report(self) -> None:
        confirmed, self._confirmed = sorted(self._confirmed), []
        ranges: list[tuple[int, int]] = []
        for position in confirmed:
            if ranges and position <= ranges[-1][1] + 1:
                ranges[-1] = ranges[-1][0], position
            else:
                ranges.append((position, position))
        if ranges:
            await self._connection.tell(subjects.PUBLISHED, Published(ranges=tuple(ranges)).to_bytes())

    async def _take_ack(self, message: Msg) -> None:
        if message.data.startswith(b'{"stream"') and len(self._confirmed) < _MAX_UNREPORTED:
            self._confirmed.append(int(message.subject.rpartition(".")[2]))
