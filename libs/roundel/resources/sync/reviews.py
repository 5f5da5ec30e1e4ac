# Generated from libs/roundel/resources/reviews.py by `make format`. Do not edit.
"""`client.reviews` and `client.grants`."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from roundel import review_handlers
from roundel.calls import ApiCall, idempotency_header, path
from roundel.event_follower import END_OF_LOG, EventFollower
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.grants import Grant, Scope
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Decision, Review
from roundel_contracts.views import ENDED, Page, RunView


def vote_call(id: str, ballot: Mapping[str, Json], on_behalf_of: str | None = None) -> ApiCall[Review]:
    headers = idempotency_header() | ({} if on_behalf_of is None else {"Roundel-On-Behalf-Of": quote(on_behalf_of)})
    return ApiCall("POST", path("reviews", id, "/decision"), Review, body=dict(ballot), headers=headers)


class ReviewsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(
        self, *, status: str | None = None, run: str | None = None, decidable_by: str | None = None
    ) -> Iterator[Review]:
        """List reviews, oldest first. `decidable_by`, `me` or a member, keeps those that wait for their vote."""
        query = {"status": status, "run": run, "decidable_by": decidable_by}
        return self._transport.pages(ApiCall("GET", "/v1/reviews", Page[Review], query))

    def get(self, id: str) -> Review:
        """Fetch a review."""
        return self._transport.send(ApiCall("GET", path("reviews", id), Review))

    def decide(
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
        return self._transport.send(vote_call(id, ballot, on_behalf_of))

    def handle(self, handler: review_handlers.Handler, *, run: str | None = None) -> None:
        """Pass each pending review to `handler`, sync or async: for ever, or until `run` ends.

        The handler returns a decision, a `Ballot`, or None. If it raises, the review stays pending.
        """
        seen, after = review_handlers.SeenReviews(), self._transport.send(END_OF_LOG).next or 0
        for review in self.list(status="pending", run=run):
            self._call_handler(review, handler, seen)
        if run:
            now = self._transport.send(ApiCall("GET", path("runs", run), RunView))
            if now.status in ENDED:
                return
            run = now.id  # The caller may have given a short id.
        types = ",".join([*review_handlers.TYPES, *(["run.*"] if run else [])])
        for event in self._transport.follow(EventFollower[CloudEvent]("/v1/events", after, types, ends=False)):
            if id := review_handlers.review_in(event, run):
                self._call_handler(self.get(id), handler, seen)
            elif event.stream == run and event.type.removeprefix("run.") in ENDED:
                return

    def _call_handler(
        self, review: Review, handler: review_handlers.Handler, seen: review_handlers.SeenReviews
    ) -> None:
        with review_handlers.log_handler_errors(review):
            answer = handler(review) if seen.is_new(review) else None
            if (answer := review_handlers.sync_answer(answer)) is not None:
                self._transport.send(vote_call(review.id, review_handlers.ballot_for(review, answer)))


class GrantsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> Iterator[Grant]:
        """List the grants that are in force."""
        return self._transport.pages(ApiCall("GET", "/v1/grants", Page[Grant]))

    def revoke(self, id: str) -> Grant:
        """End a grant, for every call that is not yet authorized."""
        return self._transport.send(ApiCall("DELETE", path("grants", id), Grant))
