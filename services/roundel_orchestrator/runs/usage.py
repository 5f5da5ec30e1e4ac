"""Tokens and cost by run, target, model and day. The index of runs keeps the rows."""

from collections.abc import Sequence

from roundel_contracts.conversation import Spent
from roundel_contracts.events.graph import GRAPH, GraphAsked, stream_of
from roundel_contracts.history import UsageRow
from roundel_contracts.records import Record
from roundel_contracts.requests.history import SumUsage
from roundel_contracts.views import Page
from roundel_store.database import Connection, Database
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)


async def put_usage(connection: Connection, spent: Sequence[tuple[str, str, Spent]]) -> None:
    """Store each run's usage so far. Each item has a workspace, a run and that run's total for a model and day."""
    rows = [
        (
            it.cost_usd,
            it.input_tokens,
            it.output_tokens,
            it.cached_tokens,
            it.calls,
            it.unpriced,
            it.day,
            run,
            it.model,
            workspace,
        )
        for workspace, run, it in spent
    ]
    if rows:
        await connection.execute(SQL["put_usage"], *zip(*rows, strict=True))


async def add_graph_usage(connection: Connection, records: Sequence[Record]) -> None:
    """Add the knowledge graph's model calls. They belong to no run, so they are kept under the name of its stream."""
    rows = []
    for record in (it for it in records if it.type == GraphAsked.TYPE and it.stream == stream_of(it.workspace)):
        asked = GraphAsked.from_bytes(record.payload or b"")
        used, where = asked.usage, (record.time.date(), record.stream, asked.model, record.workspace)
        is_unpriced = used.cost_usd is None and used.input_tokens + used.output_tokens > 0
        rows.append(
            (used.cost_usd or 0, used.input_tokens, used.output_tokens, used.cached_tokens, int(is_unpriced), *where)
        )
    if rows:
        await connection.executemany(SQL["add_usage"], rows)


class UsageReport:
    """Answers queries for token use and cost."""

    def __init__(self, database: Database, runs: Projection) -> None:
        self._database = database
        self._runs = runs

    async def sum(self, query: SumUsage) -> Page[UsageRow]:
        await self._runs.catch_up()
        filters = (query.run, query.target, query.model, query.since, query.until)
        rows = await self._database.rows(
            SQL["sum_usage"], query.workspace, list(query.by), *filters, query.limit + 1, query.after, GRAPH
        )
        next = str(query.after + query.limit) if len(rows) > query.limit else None
        return Page[UsageRow](items=tuple(UsageRow(**row) for row in rows[: query.limit]), next=next)
