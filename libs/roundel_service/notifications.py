"""Which events set off event triggers and webhooks. The others still show in timelines and event streams."""

from collections.abc import Sequence

from pydantic_core import from_json

from roundel_contracts.records import Record
from roundel_store import importing
from roundel_store.database import Database

_OUTCOMES = ("tool.completed", "tool.failed", "plugin.completed", "plugin.failed", "step.succeeded", "step.failed")


async def notifiable(database: Database, records: Sequence[Record], *, every_ending: bool = False) -> list[Record]:
    """The records that tell of something new: not those of an imported run, nor outcomes that were taken over.

    With `every_ending`, a run's end counts even if another run of its original has ended just so.
    """
    types = _OUTCOMES if every_ending else (*_OUTCOMES, "run.succeeded", "run.failed", "run.cancelled")
    imported = await importing.imported(database, {record.stream for record in records})
    return [record for record in records if record.stream not in imported and not _is_adopted(record, types)]


def _is_adopted(record: Record, types: Sequence[str]) -> bool:
    payload = record.payload or b""
    return record.type in types and b'"adopted"' in payload and bool(from_json(payload).get("adopted"))
