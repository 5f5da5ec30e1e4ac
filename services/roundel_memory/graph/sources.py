"""Which runs the graph takes in. Documents put themselves in line, by a trigger on their table."""

from roundel_contracts.records import Record
from roundel_service.runtime import Runtime
from roundel_store.database import Connection, Database
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

_FINISHES = ("run.succeeded", "run.failed")


async def note_use(database: Database, workspace: str, run: str) -> None:
    """A run has used memory through a tool."""
    await database.rows(SQL["note_use"], [workspace], [run])


def following_runs(runtime: Runtime) -> Projection:
    """It decodes no event, and writes nothing for a run that is not wanted."""

    async def apply(connection: Connection, records: list[Record]) -> None:
        wanted = {"using_memory": ("memory.requested",), "all": _FINISHES, "none": ()}
        types = wanted[runtime.configuration.memory.graph.runs]
        if taken := {record.stream: record.workspace for record in records if record.type in types}:
            await connection.execute(SQL["note_use"], list(taken.values()), list(taken))
        if finished := [record.stream for record in records if record.type in _FINISHES]:
            await connection.execute(SQL["ended"], finished)
        if cancelled := [record.stream for record in records if record.type == "run.cancelled"]:
            await connection.execute(SQL["abandoned"], cancelled)

    return Projection(runtime.log, "graph", ["memory.requested", *_FINISHES, "run.cancelled"], apply)
