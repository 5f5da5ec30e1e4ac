"""The inbox, and decisions."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.base import NAME_PATTERN
from roundel_contracts.requests import DecideReview, GetReview, ListReviews
from roundel_contracts.reviews import Ballot, Review, ReviewStatus
from roundel_contracts.views import Page
from roundel_gateway.routes.parts import After, Limit, Reviewer, Viewer, ask, named, reply

router = APIRouter(prefix="/v1/reviews", tags=["reviews"])


@router.get("", response_model=Page[Review])
async def list_reviews(
    visit: Viewer,
    status: ReviewStatus | None = None,
    run: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """Reviews, oldest first."""
    return reply(
        await ask(visit, ListReviews(workspace=visit.workspace, status=status, run=run, limit=limit, after=after))
    )


@router.get("/{id}", response_model=Review)
async def get_review(visit: Viewer, id: str) -> Response:
    """One review."""
    return reply(await ask(visit, GetReview(workspace=visit.workspace, id=named("review", id))))


@router.post("/{id}/decision", response_model=Review)
async def decide_review(visit: Reviewer, id: str, ballot: Ballot) -> Response:
    """Decide a review; 409 once it is decided, expired or withdrawn, or if `digest` is not its own."""
    return reply(await ask(visit, DecideReview(caller=visit.caller, id=named("review", id), ballot=ballot)))
