"""The inbox, decisions, and the grants that they make."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.access import Caller, is_oidc_principal, normalize_principal
from roundel_contracts.base import NAME_PATTERN, Principal
from roundel_contracts.grants import Grant
from roundel_contracts.problems import Refused
from roundel_contracts.requests import DecideReview, GetReview, ListGrants, ListReviews, RevokeGrant
from roundel_contracts.reviews import Ballot, Review, ReviewStatus
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway.access import model_keys
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import After, IdempotencyKey, Limit, Reviewer, Viewer, ask, checked_id, reply

router = APIRouter(prefix="/v1", tags=["reviews"])


@router.get("/reviews", response_model=Page[Review])
async def list_reviews(
    ctx: Viewer,
    status: ReviewStatus | None = None,
    run: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    decidable_by: Annotated[
        Principal | None, Query(description="`me`, or a member: only the reviews that wait for a vote of theirs.")
    ] = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """List reviews, oldest first. With `decidable_by`, a page may be empty and still have a `next`."""
    voter = await _voter(ctx, decidable_by) if decidable_by else None
    query = ListReviews(workspace=ctx.workspace, status=status, run=run, voter=voter, limit=limit, after=after)
    return reply(await ask(ctx, query))


async def _voter(ctx: RequestContext, name: str) -> Caller:
    if normalize_principal(name) in ("me", normalize_principal(ctx.caller.principal)):
        return ctx.caller
    if is_oidc_principal(name):
        raise Refused(422, "invalid_request", f"The groups of {name} are known only when they ask. They can use `me`.")
    if member := await ctx.gateway.access.member(ctx.workspace, name):
        return Caller(workspace=ctx.workspace, principal=member.principal, role=member.role)
    raise not_found("member", name)


@router.get("/reviews/{id}", response_model=Review)
async def get_review(ctx: Viewer, id: str) -> Response:
    """Get a review."""
    return reply(await ask(ctx, GetReview(workspace=ctx.workspace, id=checked_id("review", id))))


@router.post("/reviews/{id}/decision", response_model=Review)
async def decide_review(ctx: Reviewer, id: str, ballot: Ballot, idempotency_key: IdempotencyKey = None) -> Response:
    """Vote on a review, which stays `pending` until its quorum is met. 409 if it is closed or `digest` is stale.

    A repeated `Idempotency-Key` casts no vote, and returns the review's current state.
    """
    return reply(await cast_vote(ctx, checked_id("review", id), ballot, idempotency_key))


async def cast_vote(ctx: RequestContext, id: str, ballot: Ballot, key: str | None = None) -> Review:
    """Send a vote to the review service. Every route and protocol votes through this function."""
    ctx.require("reviewer")
    if await model_keys.is_model_key(ctx):
        review = await ask(ctx, GetReview(workspace=ctx.workspace, id=id))
        if review.kind != "question":
            raise model_keys.refusal("decide a review")
    async with ctx.runtime.attachments.store_for_request(ctx.workspace, ballot, "value") as ballot:
        return await ask(ctx, DecideReview(caller=ctx.caller, id=id, ballot=ballot, idempotency_key=key))


@router.get("/grants", response_model=Page[Grant])
async def list_grants(
    ctx: Viewer,
    all: Annotated[bool, Query(description="Also those that have expired or are revoked.")] = False,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """List the grants in force, oldest first."""
    return reply(await ask(ctx, ListGrants(workspace=ctx.workspace, all=all, limit=limit, after=after)))


@router.delete("/grants/{id}", response_model=Grant)
async def revoke_grant(ctx: Reviewer, id: str) -> Response:
    """Revoke a grant. Calls that it would have covered ask again."""
    return reply(await ask(ctx, RevokeGrant(caller=ctx.caller, id=checked_id("grant", id))))
