"""The votes and edits of a review that is short of its quorum. They are in its own stream, and not in the run's."""

from contextlib import suppress

from roundel_contracts.problems import Refused
from roundel_contracts.requests import GetReview
from roundel_contracts.reviews import Review
from roundel_gateway.visits import Visit

_ANSWER_SECONDS = 1


async def with_votes(visit: Visit, reviews: tuple[Review, ...]) -> tuple[Review, ...]:
    """While the review service is away they are as they were asked, and a vote on a stale digest is refused."""
    found = {review.id: review for review in reviews}
    with suppress(Refused):
        for id in [review.id for review in reviews if review.status == "pending" and review.policy.quorum > 1]:
            query = GetReview(workspace=visit.workspace, id=id)
            if (now := await visit.runtime.asker.ask(query, timeout=_ANSWER_SECONDS)).status == "pending":
                found[id] = now
    return tuple(found.values())
