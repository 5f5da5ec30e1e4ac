"""What a run's stream lacks of its pending reviews: votes and edits short of a quorum, and that a call cannot run."""

from contextlib import suppress

from roundel_contracts.problems import Refused
from roundel_contracts.requests import GetReview
from roundel_contracts.reviews import CALL_APPROVALS, Review
from roundel_gateway.visits import Visit

_ANSWER_SECONDS = 1


async def as_they_stand(visit: Visit, reviews: tuple[Review, ...]) -> tuple[Review, ...]:
    """While the review service is away they are as they were asked, and a vote on a stale digest is refused."""
    found = {review.id: review for review in reviews}
    with suppress(Refused):
        for id in [review.id for review in reviews if review.status == "pending" and _may_differ(review)]:
            query = GetReview(workspace=visit.workspace, id=id)
            if (now := await visit.runtime.asker.ask(query, timeout=_ANSWER_SECONDS)).status == "pending":
                found[id] = now
    return tuple(found.values())


def _may_differ(review: Review) -> bool:
    return review.policy.quorum > 1 or review.kind in CALL_APPROVALS
