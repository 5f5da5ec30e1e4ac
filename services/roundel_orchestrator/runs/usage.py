"""Tokens and cost by run, target, model and day. The index of runs keeps the rows."""

from collections.abc import Sequence

from roundel_contracts.conversation import Spent
from roundel_contracts.history import SumUsage, UsageRow
from roundel_contracts.views import Page
from roundel_orchestrator.sql import SQL
from roundel_store.database import Connection, Database
from roundel_store.projections import Projection


async def put_usage(connection: Connection, spent: Sequence[tuple[str, str, Spent]]) -> None:
    """Each with its workspace and run, as a total so far."""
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


class UsageReport:
    """Answers queries for token use and cost."""

    def __init__(self, database: Database, runs: Projection) -> None:
        self._database = database
        self._runs = runs

    async def sum(self, query: SumUsage) -> Page[UsageRow]:
        await self._runs.catch_up()
        filters = (query.run, query.target, query.model, query.since, query.until)
        rows = await self._database.rows(
            SQL["sum_usage"], query.workspace, list(query.by), *filters, query.limit + 1, query.after
        )
        next = str(query.after + query.limit) if len(rows) > query.limit else None
        return Page[UsageRow](items=tuple(UsageRow(**row) for row in rows[: query.limit]), next=next)
