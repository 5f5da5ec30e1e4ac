"""`client.reviews` and `client.grants`."""

from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote

from roundel import review_handlers
from roundel.calls import ApiCall, idempotency_header, path
from roundel.event_follower import END_OF_LOG, EventFollower
from roundel.resources.transport import AsyncTransport
from roundel_contracts.base import Json
from roundel_contracts.grants import Grant, Scope
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Decision, Review
from roundel_contracts.views import ENDED, Page, RunView


def vote_call(id: str, ballot: Mapping[str, Json], on_behalf_of: str | None = None) -> ApiCall[Review]:
    headers = idempotency_header() | ({} if on_behalf_of is None else {"Roundel-On-Behalf-Of": quote(on_behalf_of)})
    return ApiCall("POST", path("reviews", id, "/decision"), Review, body=dict(ballot), headers=headers)


class AsyncReviewsResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    def list(
        self, *, status: str | None = None, run: str | None = None, decidable_by: str | None = None
    ) -> AsyncIterator[Review]:
        """List reviews, oldest first. `decidable_by`, `me` or a member, keeps those that wait for their vote."""
        query = {"status": status, "run": run, "decidable_by": decidable_by}
        return self._transport.pages(ApiCall("GET", "/v1/reviews", Page[Review], query))

    async def get(self, id: str) -> Review:
        """Fetch a review."""
        return await self._transport.send(ApiCall("GET", path("reviews", id), Review))

    async def decide(
        self,
        id: str,
        decision: Decision,
        *,
        feedback: str | None = None,
        value: Json = None,
        remember: Scope | Mapping[str, Json] | None = None,
        digest: str | None = None,
        on_behalf_of: str | None = None,
    ) -> Review:
        """Vote on a review. The review stays pending if it needs more votes."""
        ballot = {"decision": decision, "feedback": feedback, "value": value, "remember": remember, "digest": digest}
        return await self._transport.send(vote_call(id, ballot, on_behalf_of))

    async def handle(self, handler: review_handlers.Handler, *, run: str | None = None) -> None:
        """Pass each pending review to `handler`, sync or async: for ever, or until `run` ends.

        The handler returns a decision, a `Ballot`, or None. If it raises, the review stays pending.
        """
        seen, after = review_handlers.SeenReviews(), (await self._transport.send(END_OF_LOG)).next or 0
        async for review in self.list(status="pending", run=run):
            await self._call_handler(review, handler, seen)
        if run:
            now = await self._transport.send(ApiCall("GET", path("runs", run), RunView))
            if now.status in ENDED:
                return
            run = now.id  # The caller may have given a short id.
        types = ",".join([*review_handlers.TYPES, *(["run.*"] if run else [])])
        async for event in self._transport.follow(EventFollower[CloudEvent]("/v1/events", after, types, ends=False)):
            if id := review_handlers.review_in(event, run):
                await self._call_handler(await self.get(id), handler, seen)
            elif event.stream == run and event.type.removeprefix("run.") in ENDED:
                return

    async def _call_handler(
        self, review: Review, handler: review_handlers.Handler, seen: review_handlers.SeenReviews
    ) -> None:
        with review_handlers.log_handler_errors(review):
            answer = handler(review) if seen.is_new(review) else None
            if (answer := await review_handlers.async_answer(answer)) is not None:
                await self._transport.send(vote_call(review.id, review_handlers.ballot_for(review, answer)))


class AsyncGrantsResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    def list(self) -> AsyncIterator[Grant]:
        """List the grants that are in force."""
        return self._transport.pages(ApiCall("GET", "/v1/grants", Page[Grant]))

    async def revoke(self, id: str) -> Grant:
        """End a grant, for every call that is not yet authorized."""
        return await self._transport.send(ApiCall("DELETE", path("grants", id), Grant))
