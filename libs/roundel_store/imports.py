"""Imports a stream that was written elsewhere, atomically."""

from collections.abc import Collection, Mapping, Sequence

from roundel_contracts.records import Record
from roundel_store import attachments
from roundel_store.appender import StreamConflict, as_new_event, trace_of
from roundel_store.blobs import BlobWriter
from roundel_store.database import Database
from roundel_store.statements import SQL
from roundel_values.pieces import LARGE_BYTES


async def import_stream(database: Database, records: Sequence[Record], files: Mapping[str, bytes]) -> None:
    """Store a whole stream, for the relay to publish. Raises `StreamConflict` if it exists under any name.

    `files` are attachments, by digest. Those that the events name are kept.
    """
    large = [record for record in records if len(record.payload or b"") > LARGE_BYTES]
    stream, workspace, digests = records[0].stream, records[0].workspace, [record.digest for record in large]
    if large and await database.value(SQL["blobs_of_another"], stream, digests):  # Erasing one would damage both.
        raise StreamConflict
    blobs = BlobWriter(database, stream, is_import=True)
    for record in large:
        await blobs.add(record)
    await blobs.flush()
    if named := attachments.named_in(records):
        await attachments.put(database, workspace, stream, {each: files[each] for each in named & files.keys()})
        await attachments.hold(database, workspace, stream, named)
    events = [as_new_event(1, nth, record) for nth, record in enumerate(records)]
    times, traces = [record.time for record in records], list(map(trace_of, records))
    if await database.value(SQL["import"], stream, workspace, events, times, traces) < 0:
        await attachments.release(database, [stream])
        await database.rows(SQL["drop_unused_blobs"], stream, digests)
        raise StreamConflict


async def imported(database: Database, streams: Collection[str]) -> set[str]:
    return {row[0] for row in await database.rows(SQL["imported"], list(streams))} if streams else set()
