"""Decides which events set off event triggers and webhooks, and builds the link to a review."""

from collections.abc import Sequence

from pydantic_core import from_json

from roundel_contracts.records import Record
from roundel_service.settings import Settings
from roundel_store import imports
from roundel_store.database import Database

_OUTCOMES = ("tool.completed", "tool.failed", "plugin.completed", "plugin.failed", "step.succeeded", "step.failed")
_ENDINGS = ("run.succeeded", "run.failed", "run.cancelled")


async def notifiable(database: Database, records: Sequence[Record], *, every_ending: bool = False) -> list[Record]:
    """The records that tell of something new: not those of an imported run, nor outcomes that were taken over.

    With `every_ending`, a run's end counts even if another run of its original has ended just so.
    """
    imported = await imports.imported(database, {record.stream for record in records})
    return [
        record
        for record in records
        if record.stream not in imported
        and ((every_ending and record.type in _ENDINGS) or not is_adopted(record.type, record.payload or b""))
    ]


def review_link(settings: Settings, workspace: str, review: str) -> str:
    """Return the URL that opens a review in the console, after sign-in. It holds no credential, and decides nothing."""
    return f"{settings.public_url}/console/inbox/{review}?workspace={workspace}"


def is_adopted(type: str, payload: bytes) -> bool:
    """Whether an event is an outcome that a fork or retry took over from another run."""
    return type in (*_OUTCOMES, *_ENDINGS) and b'"adopted"' in payload and bool(from_json(payload).get("adopted"))
