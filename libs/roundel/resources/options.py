"""The keyword arguments that the clients' methods take as `**filters`, `**options` or `**keys`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TypedDict

from roundel_contracts.base import Json
from roundel_contracts.documents import Mode
from roundel_contracts.recall import Pattern
from roundel_contracts.schedules import Overlap
from roundel_values.json_values import as_text


class RunFilters(TypedDict, total=False):
    """Filters for listing runs. A run must match all that are given."""

    status: str | None
    target: str | None
    thread: str | None
    q: str | None
    """Words of the input, the output or the error."""
    metadata: Mapping[str, str | float | bool | None] | None
    error: str | None
    """Codes or globs, with commas between."""
    started_by: str | None
    since: datetime | str | None
    until: datetime | str | None
    """A `datetime` with no zone is in local time."""


def filter_query(filters: RunFilters) -> dict[str, Json]:
    """The filters as query parameters, which is also the form of a batch's `filter`."""
    given = {name: value for name, value in filters.items() if value is not None and name != "metadata"}
    times = {name: it.astimezone(UTC).isoformat() for name, it in given.items() if isinstance(it, datetime)}
    return given | times | {f"metadata.{key}": as_text(it) for key, it in (filters.get("metadata") or {}).items()}


class ScheduleKeys(TypedDict, total=False):
    """The fields of a schedule that can be updated."""

    target: str
    input: Json
    cron: str
    timezone: str
    budget: Mapping[str, Json] | None
    overlap: Overlap
    catch_up_seconds: float
    paused: bool


class SearchOptions(TypedDict, total=False):
    collection: str | Sequence[str] | None
    limit: int
    mode: Mode
    filter: Mapping[str, Json] | None
    rerank: bool
    pattern: Pattern
    rewrites: Sequence[str]
    retriever: str | None
