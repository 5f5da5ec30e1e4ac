"""Validates an exported run, and imports it into the log."""

import asyncio
import re
from dataclasses import replace
from datetime import date
from typing import Annotated

from pydantic import Field, TypeAdapter

from roundel_contracts.events import Event
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.run import RunEnded, RunStarted
from roundel_contracts.ids import RUN_ID
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head, Record
from roundel_contracts.views import THREAD_PATTERN
from roundel_core.agent.conversation import History
from roundel_core.kernel.progress import ENDINGS
from roundel_core.kernel.run import RunState
from roundel_core.run import evolve
from roundel_core.timeline.views import view
from roundel_formats import exports
from roundel_gateway.context import RequestContext
from roundel_project.text import as_utf8
from roundel_service.tracing import is_traceparent
from roundel_store import imports
from roundel_store.appender import StreamConflict
from roundel_store.log import Stream

_STEP = re.compile(r"[A-Za-z0-9_/-]*")
_THREAD: TypeAdapter[str] = TypeAdapter(Annotated[str, Field(pattern=THREAD_PATTERN)])


async def import_export(ctx: RequestContext, content: bytes) -> str:
    """Import a run and return its id. Importing the same run again changes nothing."""
    log, most = ctx.runtime.log, 2 * ctx.runtime.settings.max_run_events
    records, files = await asyncio.to_thread(_validate_export, content, ctx.workspace, most)
    id = records[0].stream
    try:
        await imports.import_stream(log.database, records, files)
    except StreamConflict:
        if await log.stream_head(Stream(ctx.workspace, id)) != records[-1].head:
            raise Refused(409, "run_exists", f"This Roundel has {id} already, in this workspace or another.") from None
    return id


def _validate_export(content: bytes, workspace: str, most_events: int) -> tuple[list[Record], dict[str, bytes]]:
    """Parse an export. Anyone can build a valid hash chain, so its events are validated too."""
    export = exports.read(as_utf8(content))
    events, records = export.events(), export.records
    if len(events) > most_events:
        raise Refused(413, "run_too_large", f"A run may have {most_events} events (twice ROUNDEL_MAX_RUN_EVENTS).")
    if records[-1].type not in ENDINGS:
        raise Refused(422, "run_open", "The run had not ended, and would go on in two places. Export it once it has.")
    run = RunState(export.header.run, history=History.of(export.header.history))
    for record, event in zip(records, events, strict=True):
        try:
            if run.ended or not _is_storable(record) or not _is_plausible(event):
                raise ValueError
            evolve(run, event)
            if run.ended:
                view(run)
        except Exception:
            raise Refused(422, "export_edited", f"Event {event.seq} is not one that this run could have had.") from None
    return records if workspace == export.header.workspace else _rehashed(records, workspace), export.attachments


def _is_storable(record: Record) -> bool:
    traced = record.traceparent == "" or is_traceparent(record.traceparent)
    one_line = b"\r" not in (record.payload or b"") and len(record.salt or b"") == 16
    return (
        bool(_STEP.fullmatch(record.step) and traced and one_line)
        and "\0" not in record.actor
        and not record.time.utcoffset()
        and bool(record.time.tzinfo)
        and 2000 <= record.time.year < 3000
    )


def _is_plausible(event: Event) -> bool:
    """False for an event that the run index cannot store, which would stall that index for every workspace."""
    match event.data:
        case RunStarted() as start:
            others = (
                start.previous,
                start.forked_from,
                start.retry_of,
                start.shares.run if start.shares else None,
                *start.follows,
            )
            related = all(id is None or RUN_ID.fullmatch(id) for id in others)
            threaded = start.thread is None or _THREAD.validate_python(start.thread)
            return bool(event.seq == 1 and related and threaded and start.target in start.definitions) and (
                start.definitions[start.target].name == start.target
            )
        case RunForked(inherited=inherited):
            return event.seq == 2 and all(_STEP.fullmatch(each.step) for each in inherited)
        case RunEnded(usage=usage, spent=spent):
            figures = [it for each in (usage, *spent) for _, it in each if not isinstance(it, str)]
            counted = all(max(it.calls, it.unpriced) < 2**31 and date.fromisoformat(it.day) for it in spent)
            return counted and all(0 <= it < 2**63 for it in figures) and all(it.model.isprintable() for it in spent)
        case _:
            return event.seq > 1


def _rehashed(records: list[Record], workspace: str) -> list[Record]:
    """Rebuild the hash chain for another workspace, since each hash covers the workspace's name."""
    moved, head = [], Head()
    for record in records:
        moved.append(new := replace(record, workspace=workspace))
        new.hash = new.link(head.hash)
        head = new.head
    return moved
