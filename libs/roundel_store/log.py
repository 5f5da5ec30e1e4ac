"""The event store: appends to streams, and reads of one stream or of everything."""

import asyncio
import fnmatch
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from roundel_contracts.events import Event
from roundel_contracts.records import Head, Record
from roundel_store import attachments
from roundel_store.appender import (
    Appender,
    KeyTaken,
    LeaseLost,
    SeriesPosition,
    SeriesPositionTaken,
    StreamConflict,
    StreamKey,
)
from roundel_store.blobs import BlobWriter, read_in_parts
from roundel_store.database import Connection, Database, Row
from roundel_store.encryption import decrypt, decrypt_pieces, random_values
from roundel_store.leases import Lease
from roundel_store.statement_groups import GroupedStatement
from roundel_store.statements import SQL
from roundel_values.pieces import HUGE_BYTES, LARGE_BYTES

PAGE_EVENTS = 2000
PAGE_BYTES = 8 * 1024 * 1024
"""The size of a page. The event that exceeds it is the page's last."""
INNER_PAGE_BYTES = 2 * 1024 * 1024
"""The size of a page for replays and projections, many of which may be reading concurrently."""
SLICE_EVENTS = 250
"""How many events are sealed, folded or published before yielding to the event loop."""

_BEGINNING_EVENTS, _BEGINNING_BYTES = 200, 64 * 1024
_UNINDEXED = ("model.requested", "model.completed", "tool.requested", "tool.completed")
"""The types that the index `events_by_type` leaves out."""

_READ_APART = b"\0"
"""What a statement gives in place of a payload that is too large to be read at once."""

LAST_SEQ = 2**31 - 1
LAST_POSITION = 2**63 - 1


class Stream(NamedTuple):
    workspace: str
    name: str


class SkipRule(NamedTuple):
    """Makes a read skip events of `types` in streams whose last event is one of `endings`."""

    types: Sequence[str] = ()
    endings: Sequence[str] = ()


SKIP_NOTHING = SkipRule()


class SeriesEntry(NamedTuple):
    nth: int
    stream: str
    last_type: str


class EventEntry(NamedTuple):
    """The fields of an event that a timeline shows, without its hashes."""

    seq: int
    time: str
    type: str
    version: int
    step: str
    actor: str
    payload: bytes | None


class RecordPage(NamedTuple):
    records: list[Record]
    more: bool
    """True if the page is full, so that more events may follow."""


class ReadModel(Protocol):
    """What a service can ask of a projection that it finds by name."""

    async def catch_up(self) -> None: ...

    async def rebuild(self, tables: Sequence[str]) -> int: ...


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.epoch = 0
        """The current epoch, which changes when Postgres is found to have been restored. See `check_epoch`."""
        self.projections: dict[str, ReadModel] = {}
        """The projections that this process maintains, by name."""
        self._seen = 0
        self._salts = random_values(16)
        self._appender = Appender(database)
        self._beginnings = GroupedStatement(self._read_beginnings)

    async def open(self) -> None:
        """Start watching the epoch, once the schema exists. A restore breaks connections, so each new one checks it."""
        self.database.on_connect = self._check_epoch_on
        await self.check_epoch()

    def close(self) -> None:
        self._appender.close()

    async def append(
        self,
        stream: Stream,
        head: Head,
        events: Sequence[Event],
        *,
        trace: str = "",
        lease: Lease | None = None,
        key: StreamKey | None = None,
        place: SeriesPosition | None = None,
        lean: bool = False,
    ) -> list[Record]:
        """Commit events after `head`, all or none. With `lean`, huge payloads are `left_out`.

        Raises `StreamConflict`, `LeaseLost`, `KeyTaken`, `SeriesPositionTaken` or `Refused`."""
        records, named, blobs = list[Record](), set[str](), None
        for event, salt in zip(events, self._salts, strict=False):
            data = event.data
            payload = await asyncio.to_thread(data.to_bytes_in_parts) if data.LONG_FIELDS else data.to_bytes()
            parts = event, *stream, records[-1] if records else head, trace, salt, payload
            is_huge = len(payload) > HUGE_BYTES
            records.append(record := await asyncio.to_thread(Record.seal, *parts) if is_huge else Record.seal(*parts))
            if len(payload) > LARGE_BYTES:
                await (blobs := blobs or BlobWriter(self.database, stream.name)).add(record)
            if lean and is_huge:
                named |= await asyncio.to_thread(attachments.named_in, [record])
                record.payload, record.left_out = b"", len(payload)
            if len(payload) > LARGE_BYTES or not len(records) % SLICE_EVENTS:
                await asyncio.sleep(0)
        if blobs:
            await blobs.flush()
        if named := named | attachments.named_in(records):
            await attachments.hold(self.database, *stream, named)
        try:
            await self._appender.append(head, records, lease, key, place)
        except (StreamConflict, LeaseLost, KeyTaken, SeriesPositionTaken) as refusal:
            if blobs:
                await self.database.rows(SQL["drop_blobs"], blobs.digests)
            if named and isinstance(refusal, KeyTaken | SeriesPositionTaken):  # The stream may never begin now.
                await attachments.release(self.database, [stream.name])
            raise
        self._seen = max(self._seen, records[-1].position)
        return records

    async def check_epoch(self, *, restored: bool = False) -> int:
        """The current epoch; a new one if this database is a copy, has lost events, or is said to be restored."""
        epoch: int = await self.database.value(SQL["current_epoch"], self._seen, restored)
        self.epoch = max(self.epoch, epoch)
        return self.epoch

    async def _check_epoch_on(self, connection: Connection) -> None:
        self.epoch = max(self.epoch, await connection.fetchval(SQL["current_epoch"], self._seen, False))

    async def head(self) -> int:
        """The log's last position. No event will later be committed at or before it."""
        position: int = await self.database.value(SQL["head"])
        self._seen = max(self._seen, position)
        return position

    async def last_known(self, position: int) -> int:
        """The position itself if this log has had it, or else the last one before it that survived a restore."""
        row = await self.database.row(SQL["position_is_known"], min(position, LAST_POSITION - 1))
        return position if row is None or row[0] else row[1]

    async def stream_head(self, stream: Stream) -> Head:
        """The head of a stream, which is empty if the workspace has no such stream."""
        row = await self.database.row(SQL["stream_head"], stream.name)
        return Head(row["seq"], row["hash"]) if row and row["workspace"] == stream.workspace else Head()

    async def key_holder(self, key: bytes) -> tuple[str, str] | None:
        """The stream that took an idempotency key, and the digest of the request that had it."""
        row = await self.database.row(SQL["key_holder"], key)
        return (row["stream"], row["digest"]) if row else None

    async def series(self, series: bytes, limit: int, start: int | None = None) -> list[SeriesEntry]:
        """Up to `limit` streams of a series, in order: from the position `start`, or else the last ones."""
        return [SeriesEntry(*row) for row in await self.database.rows(SQL["series"], series, limit, start)]

    async def read_stream(
        self,
        stream: str,
        after: int = 0,
        until: int = LAST_SEQ,
        *,
        limit: int = PAGE_EVENTS,
        skim: SkipRule = SKIP_NOTHING,
        size: int = PAGE_BYTES,
    ) -> RecordPage:
        rows = await self.database.rows(SQL["read_stream"], stream, after, until, limit, size, *skim)
        return await self._page(rows, limit, size)

    async def read_beginning(self, stream: str) -> RecordPage:
        """A stream's first short page, after a check of the epoch. Concurrent calls share both round trips."""
        rows = await self._beginnings.run((stream,))
        return RecordPage([_record(row[2:]) for row in rows], not rows or rows[-1]["seq"] < rows[-1]["last_seq"])

    async def _read_beginnings(self, streams: list[str]) -> list[Row]:
        await self.check_epoch()
        return await self.database.rows(SQL["read_beginnings"], streams, _BEGINNING_EVENTS, _BEGINNING_BYTES)

    async def read_entries(
        self, stream: str, after: int, limit: int, types: Sequence[str] | None, step: str | None
    ) -> tuple[list[EventEntry], bool]:
        """A page of entries, which cost half as much as records, and whether more may follow."""
        rows = await self.database.rows(
            SQL["read_entries"], stream, after, LAST_SEQ, limit, PAGE_BYTES, _like(types), step
        )
        return [EventEntry._make((*row[:-1], row[-1] and decrypt_pieces(row[-1]))) for row in rows], _is_full(
            rows, limit
        )

    async def pages(
        self, stream: str, after: int = 0, until: int = LAST_SEQ, skim: SkipRule = SKIP_NOTHING
    ) -> AsyncIterator[list[Record]]:
        """All of a stream's events in slices, yielding to the event loop between them."""
        more = True
        while more:
            records, more = await self.read_stream(stream, after, until, skim=skim, size=INNER_PAGE_BYTES)
            for nth, part in enumerate(slices(records, SLICE_EVENTS)):
                if nth:
                    await asyncio.sleep(0)
                after = part[-1].seq
                yield part

    async def read_log(
        self,
        after: int,
        until: int,
        *,
        limit: int = PAGE_EVENTS,
        types: Sequence[str] | None = None,
        workspace: str | None = None,
        skim: SkipRule = SKIP_NOTHING,
        size: int = PAGE_BYTES,
    ) -> RecordPage:
        """A page of one workspace's events, or of all. `skim` applies only when reading all workspaces."""
        arguments = (after, until, limit, _like(types), size)
        if workspace is None:
            return await self._page(await self.database.rows(SQL["read_log"], *arguments, *skim), limit, size)
        by_type = types and until - after > PAGE_EVENTS and not any(fnmatch.filter(_UNINDEXED, it) for it in types)
        statement = SQL["read_workspace_types" if by_type else "read_workspace_log"]
        return await self._page(await self.database.rows(statement, *arguments, workspace), limit, size)

    async def read_each(self, places: Sequence[tuple[str, int]]) -> list[Record]:
        """The events at these streams and `seq`s: as many of the first as fit in a page."""
        streams, seqs = [stream for stream, _ in places], [seq for _, seq in places]
        rows = await self.database.rows(SQL["read_each"], streams, seqs, PAGE_BYTES)
        return (await self._page(rows, len(places), PAGE_BYTES)).records

    async def _page(self, rows: list[Row], limit: int, size: int) -> RecordPage:
        records, more = [_record(row) for row in rows], _is_full(rows, limit, size)
        for record in [it for it in records if it.payload == _READ_APART]:
            record.payload, more = await read_in_parts(self.database, SQL["read_blob_part"], record.digest), True
            if record.payload is None:  # It was erased meanwhile.
                record.salt = None
        return RecordPage(records, more)

    async def last_position_before(self, seconds_ago: float) -> int:
        return await self.database.value(SQL["last_position_before"], seconds_ago) or 0

    async def cursor(self, name: str) -> tuple[int, str]:
        row = await self.database.row(SQL["get_cursor"], name)
        return (row["position"], row["tag"]) if row else (0, "")

    async def set_cursor(self, name: str, position: int, tag: str) -> None:
        await self.database.rows(SQL["set_cursor"], name, position, tag)


def _record(columns: Iterable[Any]) -> Record:
    record = Record(*columns)
    if record.payload and record.salt:
        record.salt, record.payload = decrypt(record.salt), decrypt_pieces(record.payload)
    return record


def slices(records: list[Record], most: int) -> Iterator[list[Record]]:
    """Split records into slices of at most `most`, each of which also ends once it exceeds `HUGE_BYTES`."""
    start = size = 0
    for end, record in enumerate(records, 1):
        size += len(record.payload or b"")
        if size > HUGE_BYTES or end - start == most or end == len(records):
            yield records[start:end]
            start, size = end, 0


def _is_full(rows: list[Row], limit: int, size: int = PAGE_BYTES) -> bool:
    return len(rows) == limit or sum([len(row[-1] or b"") for row in rows]) >= size


def _like(types: Sequence[str] | None) -> list[str] | None:
    """Globs of event types, such as `review.*`, as LIKE patterns."""
    escapes = str.maketrans({"\\": "\\\\", "_": "\\_", "%": "\\%", "*": "%"})
    return [pattern.translate(escapes) for pattern in types] if types else None
