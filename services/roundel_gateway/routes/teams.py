"""Strategies, and the handoffs between members."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.events.run import HandoffCreated
from roundel_contracts.requests import ListStrategies
from roundel_contracts.views import HandoffStatus, HandoffView, Page, StrategyView
from roundel_core.timeline.views import handoff_view
from roundel_gateway import run_reader
from roundel_gateway.dependencies import After, AfterName, Limit, Viewer, ask, checked_id, reply

router = APIRouter(prefix="/v1", tags=["teams"])


@router.get("/strategies", response_model=Page[StrategyView])
async def list_strategies(ctx: Viewer, limit: Limit = 1000, after: AfterName = "") -> Response:
    """List strategies by name, with the members and keys that each takes."""
    found = [each for each in (await ask(ctx, ListStrategies())).items if each.name > after]
    return reply(
        Page[StrategyView](items=tuple(found[:limit]), next=found[limit - 1].name if len(found) > limit else None)
    )


@router.get("/handoffs", response_model=Page[HandoffView])
async def list_handoffs(
    ctx: Viewer,
    run: Annotated[str | None, Query(description="Only this run's.")] = None,
    status: HandoffStatus | None = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """List handoffs, oldest first. With `status`, a page may be empty and still have a `next`."""
    if run:
        whole = await run_reader.wait_until_idle(ctx, checked_id("run", run), 0)
        page = [handoff_view(whole, each) for each in list(whole.handoffs.values())[after : after + limit]]
        next = after + limit if after + limit < len(whole.handoffs) else None
    else:
        log = ctx.runtime.log
        records, more = await log.read_log(
            after, await log.head(), limit=limit, types=[HandoffCreated.TYPE], workspace=ctx.workspace
        )
        kept = [record for record in records if record.payload is not None]
        runs = {id: await run_reader.wait_until_idle(ctx, id, 0) for id in {record.stream for record in kept}}
        found = [(runs[record.stream], runs[record.stream].handoffs.get(record.step)) for record in kept]
        page, next = (
            [handoff_view(whole, each) for whole, each in found if each],
            records[-1].position if more else None,
        )
    items = tuple(each for each in page if status in (None, each.status))
    return reply(Page[HandoffView](items=items, next=None if next is None else str(next)))
