"""Presence: who is looking at a run or a review."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.base import NAME_PATTERN
from roundel_contracts.presence import Looking, Presence
from roundel_contracts.requests import GetReview
from roundel_contracts.views import Page
from roundel_gateway import replaying
from roundel_gateway.access import presence
from roundel_gateway.routes.parts import After, Limit, Viewer, ask, named, reply
from roundel_gateway.short_ids import whole_id

router = APIRouter(prefix="/v1/presence", tags=["presence"])

_Run = Annotated[str | None, Query(pattern=NAME_PATTERN, description="Only at this run, or at its reviews.")]
_Review = Annotated[str | None, Query(pattern=NAME_PATTERN, description="Only at this review.")]


@router.post("", response_model=Presence)
async def announce_presence(visit: Viewer, looking: Looking) -> Response:
    """Say that the caller is looking at a run or a review. It expires unless it is said again."""
    if looking.review is not None:
        run = (await ask(visit, GetReview(workspace=visit.workspace, id=named("review", looking.review)))).run
    else:
        await replaying.head_of(visit, run := named("run", await whole_id(visit, looking.run or "")))
    return reply(await presence.arrive(visit.runtime.database, visit.caller, run, looking.review, looking.seconds))


@router.get("", response_model=Page[Presence])
async def list_presence(
    visit: Viewer, run: _Run = None, review: _Review = None, limit: Limit = 100, after: After = 0
) -> Response:
    """Who is looking at what."""
    return reply(await presence.present(visit.runtime.database, visit.workspace, run, review, limit, after))


@router.delete("", status_code=204)
async def withdraw_presence(visit: Viewer, run: _Run = None, review: _Review = None) -> None:
    """Say that the caller has stopped looking: at this, or else at anything."""
    await presence.leave(visit.runtime.database, visit.caller, run, review)
