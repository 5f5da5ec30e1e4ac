"""Publishes committed events, and tells the relay which of them JetStream confirmed."""

from collections.abc import Iterable

from roundel_bus import subjects
from roundel_bus.connection import Connection
from roundel_bus.wire import Message
from roundel_contracts.records import Record
from roundel_contracts.requests import Published

_MAX_UNREPORTED = 100_000
_RANGES_A_REPORT = 1000


class Publisher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._inbox = connection.client.new_inbox()
        self._confirmed: list[int] = []

    async def open(self) -> None:
        await self._connection.listen(f"{self._inbox}.*", self._take_ack)

    def publish(self, records: Iterable[Record]) -> None:
        """Publish events without waiting or failing. The relay publishes whatever JetStream does not confirm."""
        for record in records:
            self._connection.client.post(
                subjects.events(record.workspace, record.stream, record.type),
                record.cloudevent(by_reference=len(record.payload or b"") > self._connection.inline_bytes),
                f"{self._inbox}.{record.position}",
                f"Nats-Msg-Id: {record.id}\r\nContent-Type: application/cloudevents+json\r\n",
            )

    async def report(self) -> None:
        confirmed, self._confirmed = sorted(self._confirmed), []
        ranges: list[tuple[int, int]] = []
        first = last = confirmed[0] if confirmed else 0
        for position in confirmed:
            if position > last + 1:
                ranges.append((first, last))
                first = position
            last = position
        ranges += [(first, last)] if confirmed else []
        for start in range(0, len(ranges), _RANGES_A_REPORT):
            report = Published(ranges=tuple(ranges[start : start + _RANGES_A_REPORT]))
            self._connection.tell(subjects.PUBLISHED, report.to_bytes())

    def _take_ack(self, message: Message) -> None:
        if message.data.startswith(b'{"stream"') and len(self._confirmed) < _MAX_UNREPORTED:
            self._confirmed.append(int(message.subject.rpartition(".")[2]))
