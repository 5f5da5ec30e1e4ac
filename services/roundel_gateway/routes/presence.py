"""Presence: who is looking at a run or a review."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.base import NAME_PATTERN
from roundel_contracts.presence import Looking, Presence
from roundel_contracts.requests import GetReview
from roundel_contracts.views import Page
from roundel_gateway import run_reader
from roundel_gateway.access import presence
from roundel_gateway.dependencies import After, Limit, Viewer, ask, checked_id, reply, resolve_run_id

router = APIRouter(prefix="/v1/presence", tags=["presence"])

_Run = Annotated[str | None, Query(pattern=NAME_PATTERN, description="Only at this run, or at its reviews.")]
_Review = Annotated[str | None, Query(pattern=NAME_PATTERN, description="Only at this review.")]


@router.post("", response_model=Presence)
async def announce_presence(ctx: Viewer, looking: Looking) -> Response:
    """Report that the caller is viewing a run or a review. The entry expires unless it is repeated."""
    if looking.review is not None:
        run = (await ask(ctx, GetReview(workspace=ctx.workspace, id=checked_id("review", looking.review)))).run
    else:
        await run_reader.head_of(ctx, run := checked_id("run", await resolve_run_id(ctx, looking.run or "")))
    return reply(await presence.announce(ctx.runtime.database, ctx.caller, run, looking.review, looking.seconds))


@router.get("", response_model=Page[Presence])
async def list_presence(
    ctx: Viewer, run: _Run = None, review: _Review = None, limit: Limit = 100, after: After = 0
) -> Response:
    """List who is viewing which runs and reviews."""
    return reply(await presence.page(ctx.runtime.database, ctx.workspace, run, review, limit, after))


@router.delete("", status_code=204)
async def withdraw_presence(ctx: Viewer, run: _Run = None, review: _Review = None) -> None:
    """Report that the caller has stopped viewing a run or review, or with no filter everything."""
    await presence.withdraw(ctx.runtime.database, ctx.caller, run, review)
