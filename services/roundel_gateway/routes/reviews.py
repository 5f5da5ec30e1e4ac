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
from roundel_gateway.routes.parts import After, IdempotencyKey, Limit, Reviewer, Viewer, ask, named, reply
from roundel_gateway.visits import Visit

router = APIRouter(prefix="/v1", tags=["reviews"])


@router.get("/reviews", response_model=Page[Review])
async def list_reviews(
    visit: Viewer,
    status: ReviewStatus | None = None,
    run: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    decidable_by: Annotated[
        Principal | None, Query(description="`me`, or a member: only the reviews that wait for a vote of theirs.")
    ] = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """Reviews, oldest first. With `decidable_by`, a page may be empty and still have a `next`."""
    voter = await _voter(visit, decidable_by) if decidable_by else None
    query = ListReviews(workspace=visit.workspace, status=status, run=run, voter=voter, limit=limit, after=after)
    return reply(await ask(visit, query))


async def _voter(visit: Visit, name: str) -> Caller:
    if normalize_principal(name) in ("me", normalize_principal(visit.caller.principal)):
        return visit.caller
    if is_oidc_principal(name):
        raise Refused(422, "invalid_request", f"The groups of {name} are known only when they ask. They can use `me`.")
    if member := await visit.gateway.keyring.member(visit.workspace, name):
        return Caller(workspace=visit.workspace, principal=member.principal, role=member.role)
    raise not_found("member", name)


@router.get("/reviews/{id}", response_model=Review)
async def get_review(visit: Viewer, id: str) -> Response:
    """One review."""
    return reply(await ask(visit, GetReview(workspace=visit.workspace, id=named("review", id))))


@router.post("/reviews/{id}/decision", response_model=Review)
async def decide_review(visit: Reviewer, id: str, ballot: Ballot, idempotency_key: IdempotencyKey = None) -> Response:
    """Vote. It stays `pending` while short of its quorum. 409 once it is closed, or if `digest` is not its own.

    A repeated `Idempotency-Key` casts nothing, and gives the review as it is now.
    """
    return reply(await cast_vote(visit, named("review", id), ballot, idempotency_key))


async def cast_vote(visit: Visit, id: str, ballot: Ballot, key: str | None = None) -> Review:
    visit.require("reviewer")
    if await model_keys.is_a_models(visit):
        review = await ask(visit, GetReview(workspace=visit.workspace, id=id))
        if review.kind != "question":
            raise model_keys.refusal("decide a review")
    async with visit.runtime.attachments.store_for_request(visit.workspace, ballot, "value") as ballot:
        return await ask(visit, DecideReview(caller=visit.caller, id=id, ballot=ballot, idempotency_key=key))


@router.get("/grants", response_model=Page[Grant])
async def list_grants(
    visit: Viewer,
    all: Annotated[bool, Query(description="Also those that have expired or are revoked.")] = False,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """The grants that are in force, oldest first."""
    return reply(await ask(visit, ListGrants(workspace=visit.workspace, all=all, limit=limit, after=after)))


@router.delete("/grants/{id}", response_model=Grant)
async def revoke_grant(visit: Reviewer, id: str) -> Response:
    """Revoke a grant. Calls that it would have covered ask again."""
    return reply(await ask(visit, RevokeGrant(caller=visit.caller, id=named("grant", id))))
