"""Fills the table that runs are searched in, from the first and the last event of each."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from roundel_contracts.access import normalize_principal
from roundel_contracts.events import Payload, UnknownEvent
from roundel_contracts.events.erasures import ErasureRequested
from roundel_contracts.events.run import RunFailed, RunStarted, RunSucceeded
from roundel_contracts.records import Record
from roundel_core.kernel.progress import ENDINGS
from roundel_orchestrator.search.terms import pairs_in, terms, words_in
from roundel_store.database import Connection
from roundel_store.log import Log
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

_MAX_INLINE_BYTES = 64 * 1024
"""Payloads over this total are indexed in a thread, so that runs go on meanwhile."""
_LONGEST_CODE = 200
SHORT_DIGITS = 8
"""The length of the short run id that the console shows."""


@dataclass(slots=True)
class _Entry:
    """What some of a run's events add to its row."""

    first: Record | None = None
    retry_of: str | None = None
    error: str | None = None
    terms: set[int] = field(default_factory=set)


def projection(log: Log) -> Projection:
    return Projection(log, "run_search", [RunStarted.TYPE, *ENDINGS, ErasureRequested.TYPE], _apply)


async def _apply(connection: Connection, records: list[Record]) -> None:
    run_records = [record for record in records if record.type != ErasureRequested.TYPE]
    is_small = sum(len(record.payload or b"") for record in run_records) < _MAX_INLINE_BYTES
    entries = _entries(run_records) if is_small else await asyncio.to_thread(_entries, run_records)
    new = [
        (id, first.workspace, first.position, first.time, it.retry_of, it.error, [*it.terms])
        for id, it in entries.items()
        if (first := it.first)
    ]
    await connection.executemany(SQL["add_run"], new)
    await connection.executemany(
        SQL["end_run"], [(id, it.error, [*it.terms]) for id, it in entries.items() if not it.first]
    )
    for record in records:
        if record.type == ErasureRequested.TYPE:
            await _erase(connection, record.workspace, ErasureRequested.from_bytes(record.payload or b""))


def _entries(records: list[Record]) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for record in records:
        entry, texts = entries.setdefault(record.stream, _Entry()), dict[str, set[str]]()
        if record.type == RunStarted.TYPE:
            entry.first, texts["started_by"] = record, {normalize_principal(record.actor)}
            entry.terms.update(_id_terms(record.workspace, record.stream))
        else:
            texts["status"] = {ENDINGS[record.type]}
        match data_if_readable(record):
            case RunStarted() as start:
                entry.retry_of = start.retry_of
                texts |= {"target": {start.target}, "q": words_in(start.input), "metadata": pairs_in(start.metadata)}
                texts["thread"] = {start.thread} if start.thread else set()
            case RunSucceeded(output=output):
                texts["q"] = words_in(output)
            case RunFailed(error=error, output=output):
                entry.error = error.code[:_LONGEST_CODE].replace("\0", "")
                texts |= {"error": {entry.error}, "q": words_in(output) | words_in([error.code, error.message])}
        entry.terms.update(term for kind, each in texts.items() for term in terms(record.workspace, kind, each))
    return entries


def _id_terms(workspace: str, run: str) -> list[int]:
    return terms(workspace, "id", [run]) + terms(workspace, "q", [run[-SHORT_DIGITS:]])


def data_if_readable(record: Record) -> Payload | None:
    """Return an event's data, or None if erased or damaged. Its run is still found by id, starter, status and time."""
    with suppress(ValueError, UnknownEvent):
        return None if record.payload is None else record.event().data
    return None


async def _erase(connection: Connection, workspace: str, erasure: ErasureRequested) -> None:
    for actor, last in await connection.fetch(SQL["envelopes"], erasure.run):
        kept = {"started_by": normalize_principal(actor), "status": ENDINGS[last], "target": erasure.target}
        left = [term for kind, text in kept.items() for term in terms(workspace, kind, [text])]
        await connection.execute(SQL["erase_run"], erasure.run, left + _id_terms(workspace, erasure.run))
