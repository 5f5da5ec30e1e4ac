"""Clears what the memory service derived from a run, when that is erased."""

from roundel_memory.graph.sources import SQL as GRAPH
from roundel_memory.records.rows import SQL, changing
from roundel_store.database import Database


async def forget(database: Database, workspace: str, run: str) -> list[str]:
    """Its memories go, from every snapshot too, and its part of the graph. Names what remains. It may be repeated."""
    async with changing(database, workspace) as (connection, _):
        snapshots = await connection.fetch(SQL["forget"], workspace, run)
        await connection.execute(GRAPH["drop_run"], workspace, run)
        await connection.execute(GRAPH["forget_run"], workspace, run)
    return [f"snapshot {row['id']}, which the run took, and which holds nothing of it" for row in snapshots]
