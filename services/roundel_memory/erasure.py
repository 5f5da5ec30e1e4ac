"""Deletes what the memory service derived from a run, when the run is erased."""

from roundel_memory.graph.sources import SQL as GRAPH
from roundel_memory.memories.rows import SQL, locked_transaction
from roundel_service.runtime import Runtime


async def erase_run(runtime: Runtime, workspace: str, run: str) -> None:
    """Delete a run's memories, from every snapshot too, and its part of the graph."""
    await runtime.log.projections["graph"].catch_up()
    async with locked_transaction(runtime.database, workspace) as (connection, _):
        await connection.execute(SQL["forget"], workspace, run)
        await connection.execute(GRAPH["drop_run"], workspace, run)
        await connection.execute(GRAPH["forget_run"], workspace, run)
