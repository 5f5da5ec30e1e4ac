"""The graph's sources: which runs it includes, and how a document or a run is loaded for extraction.

Documents are queued by a trigger on their table.
"""

from contextlib import suppress
from typing import NamedTuple

from roundel_contracts.base import Failure, Json
from roundel_contracts.events import Payload, decode
from roundel_contracts.events import run as e
from roundel_contracts.records import Record
from roundel_memory.graph.facts import Entity, Facts, entity
from roundel_service.runtime import Runtime
from roundel_store.database import Connection, Database
from roundel_store.log import Log
from roundel_store.projections import Projection
from roundel_store.statements import statements
from roundel_values.json_values import as_text, shorten

SQL = statements(__file__)

_FINISHES = ("run.succeeded", "run.failed")


async def record_memory_use(database: Database, workspace: str, run: str) -> None:
    """Record that a run has used memory through a tool, which makes it a source."""
    await database.rows(SQL["record_use"], [workspace], [run])


def runs_projection(runtime: Runtime) -> Projection:
    """The projection that queues finished runs.

    It decodes no event, and writes nothing for a run that is not wanted.
    """

    async def apply(connection: Connection, records: list[Record]) -> None:
        wanted = {"using_memory": ("memory.requested",), "all": _FINISHES, "none": ()}
        types = wanted[runtime.configuration.memory.graph.runs]
        if taken := {record.stream: record.workspace for record in records if record.type in types}:
            await connection.execute(SQL["record_use"], list(taken.values()), list(taken))
        if finished := [record.stream for record in records if record.type in _FINISHES]:
            await connection.execute(SQL["ended"], finished)
        if cancelled := [record.stream for record in records if record.type == "run.cancelled"]:
            await connection.execute(SQL["abandoned"], cancelled)

    return Projection(runtime.log, "graph", ["memory.requested", *_FINISHES, "run.cancelled"], apply)


MAX_CHUNKS = 200
"""How many of a document's chunks are extracted from."""

_MAX_RUN_CHARS = 4000
_MAX_EVENTS = 200
_NOTABLE_EVENTS = ("review.requested", "review.decided", "step.failed")


class SourceContent(NamedTuple):
    """A document or a finished run: its own node, its text, and the facts that its structure gives."""

    root: Entity
    text: str
    facts: Facts


async def load_document(database: Database, serial: int) -> SourceContent | None:
    if (row := await database.row(SQL["document"], serial, MAX_CHUNKS)) is None:
        return None
    facts, title = Facts(), row["title"].decode(errors="replace").strip()
    root = facts.mention(entity("document", title or row["id"], f"{row['collection']}/{row['id']}"))
    return SourceContent(root, b"\n\n".join(row["texts"]).decode(errors="replace"), facts)


async def load_run(log: Log, workspace: str, run: str) -> SourceContent | None:
    """Load a finished run, or return None if it is erased or damaged."""
    first = await log.read_each([(run, 1)])
    start = _readable(first[0].type, first[0].version, first[0].payload) if first else None
    if not isinstance(start, e.RunStarted) or first[0].workspace != workspace:
        return None
    facts, asked, output = Facts(), {}, None
    root = facts.mention(entity("run", run, run))
    facts.link(facts.mention(entity("person", first[0].actor)), "started", root)
    facts.link(root, "ran", facts.mention(entity("concept", start.target)))
    facts.link(root, "worked_on", facts.mention(entity("task", shorten(_prose(start.input), 200))))
    for event in [*await _events(log, run, _NOTABLE_EVENTS), *await _events(log, run, ("run.succeeded", "run.failed"))]:
        if isinstance(event, e.ReviewRequested):
            asked[event.id] = event.message
        elif isinstance(event, e.ReviewDecided) and event.id in asked:
            decision = facts.mention(entity("decision", f"{event.decision}: {asked[event.id]}"))
            facts.link(root, "records", decision)
            for vote in event.votes:
                facts.link(facts.mention(entity("person", vote.principal)), f"voted_{vote.decision}", decision)
        elif isinstance(event, e.StepFailed):
            facts.link(root, "met", facts.mention(_error(event.error)))
        elif isinstance(event, e.RunFailed):
            facts.link(root, "failed_with", facts.mention(_error(event.error)))
            output = event.error.message
        elif isinstance(event, e.RunSucceeded):
            output = event.output
    return SourceContent(root, f"{_prose(start.input)}\n\n{_prose(output)}", facts)


async def _events(log: Log, run: str, types: tuple[str, ...]) -> list[Payload | None]:
    rows, _ = await log.read_entries(run, 0, _MAX_EVENTS, types, None)
    return [_readable(row.type, row.version, row.payload) for row in rows]


def _readable(type: str, version: int, payload: bytes | None) -> Payload | None:
    with suppress(ValueError):
        return None if payload is None else decode(type, version, payload)
    return None


def _error(failure: Failure) -> Entity:
    return entity("error", f"{failure.code}: {failure.message}")


def _prose(value: Json) -> str:
    return "" if value is None else as_text(value)[:_MAX_RUN_CHARS]
