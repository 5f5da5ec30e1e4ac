"""Usage and cost, and rebuilding projections."""

from datetime import date
from typing import Annotated, cast

from fastapi import APIRouter, Query, Response

from roundel_bus.requester import NoResponders
from roundel_contracts import ids
from roundel_contracts.base import NAME_PATTERN, with_hint
from roundel_contracts.history import Grouping, Rebuilt, UsageRow
from roundel_contracts.requests.history import RebuildProjections, SumUsage
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway.dependencies import AdminKey, AfterSeq, Limit, Viewer, ask, reply
from roundel_store import eraser

router = APIRouter(prefix="/v1", tags=["history"])

_GROUPINGS = with_hint(
    r"^((run|target|model|day)(,(run|target|model|day)){0,3})?$",
    "Choose from run, target, model and day, with commas between.",
)
_RUN = with_hint(f"^{ids.RUN_ID.pattern}$", "Give a run's id, which begins with run_.")
_REBUILD_SECONDS = 6 * 3600

_Named = Annotated[str | None, Query(pattern=NAME_PATTERN)]


@router.get("/usage", response_model=Page[UsageRow])
async def sum_usage(
    ctx: Viewer,
    by: Annotated[str, Query(pattern=_GROUPINGS, description="Of run, target, model and day, with commas.")] = "day",
    run: Annotated[str | None, Query(pattern=_RUN)] = None,
    target: _Named = None,
    model: _Named = None,
    since: Annotated[date | None, Query(description="The first day, in UTC.")] = None,
    until: Annotated[date | None, Query(description="The last day.")] = None,
    limit: Limit = 1000,
    after: AfterSeq = 0,
) -> Response:
    """Sum model calls, tokens and cost, including open runs, erased runs and the graph.

    An empty `by` gives one total.
    """
    query = SumUsage(
        workspace=ctx.workspace,
        by=cast(tuple[Grouping, ...], tuple(filter(None, by.split(",")))),
        run=run,
        target=target,
        model=model,
        since=since.isoformat() if since else None,
        until=until.isoformat() if until else None,
        limit=limit,
        after=after,
    )
    return reply(await ask(ctx, query))


@router.post("/projections/rebuild", response_model=Page[Rebuilt])
async def rebuild_projections(ctx: AdminKey, service: _Named = None) -> Response:
    """Rebuild the projections of one service, or of all running ones, from the log. Needs the admin key."""
    known, done = await eraser.services(ctx.runtime.database), list[Rebuilt]()
    if service and service not in known:
        raise not_found("service", service, known)
    for name in [service] if service else known:
        try:
            done += (await ctx.runtime.asker.ask(RebuildProjections(service=name), timeout=_REBUILD_SECONDS)).items
        except NoResponders:
            if service:
                raise
    return reply(Page[Rebuilt](items=tuple(done)))
