"""Checks an exported run, and takes it into the log."""

import asyncio
import re
from dataclasses import replace

from roundel_contracts import exports
from roundel_contracts.events.run import RunStarted
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head, Record
from roundel_core.agent.conversation import History
from roundel_core.run.evolve import evolve
from roundel_core.run.progress import ENDINGS
from roundel_core.run.state import Run
from roundel_core.timeline.replay import view
from roundel_gateway.visits import Visit
from roundel_project.text import as_utf8
from roundel_service.tracing import is_traceparent
from roundel_store import importing
from roundel_store.appending import Conflict
from roundel_store.log import Stream


async def take_in(visit: Visit, content: bytes) -> str:
    """Gives the run's id. Importing the same run again changes nothing."""
    log, most = visit.runtime.log, 2 * visit.runtime.settings.max_run_events
    records = await asyncio.to_thread(_checked, content, visit.workspace, most)
    id = records[0].stream
    try:
        await importing.take_in(log.database, records)
    except Conflict:
        if await log.stream_head(Stream(visit.workspace, id)) != records[-1].head:
            raise Refused(409, "run_exists", f"This Roundel has a run {id} already, here or elsewhere.") from None
    return id


def _checked(content: bytes, workspace: str, most_events: int) -> list[Record]:
    """Anyone can make a chain that verifies, so what it holds is checked too."""
    export = exports.read(as_utf8(content))
    events, records = export.events(), export.records
    if len(events) > most_events:
        raise Refused(413, "run_too_large", f"A run may have {most_events} events (twice ROUNDEL_MAX_RUN_EVENTS).")
    if records[-1].type not in ENDINGS:
        raise Refused(422, "run_open", "The run had not ended, and would go on in two places. Export it once it has.")
    run = Run(export.header.run, history=History.of(export.header.history))
    for record, event in zip(records, events, strict=True):
        try:
            if run.ended or not _is_storable(record) or (event.seq == 1) != isinstance(event.data, RunStarted):
                raise ValueError
            evolve(run, event)
            if run.ended:
                view(run)
        except Exception:
            raise Refused(422, "export_edited", f"Event {event.seq} is not one that this run could have had.") from None
    return records if workspace == export.header.workspace else _chained_anew(records, workspace)


def _is_storable(record: Record) -> bool:
    named = record.step == "" or re.fullmatch(r"[A-Za-z0-9_/-]+", record.step)
    traced = record.traceparent == "" or is_traceparent(record.traceparent)
    one_line = b"\r" not in (record.payload or b"") and len(record.salt or b"") == 16
    return (
        bool(named and traced and one_line)
        and "\0" not in record.actor
        and not record.time.utcoffset()
        and bool(record.time.tzinfo)
    )


def _chained_anew(records: list[Record], workspace: str) -> list[Record]:
    """A hash covers the workspace's name."""
    moved, head = [], Head()
    for record in records:
        moved.append(new := replace(record, workspace=workspace))
        new.hash = new.link(head.hash)
        head = new.head
    return moved
