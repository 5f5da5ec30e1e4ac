"""Commits votes and expiries to each review's own stream, where only one can win, and tells the run."""

import asyncio
from contextlib import suppress

from prometheus_client import Counter

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.events import Payload
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import ApplyVerdict, DecideReview, GetReview, ListReviews
from roundel_contracts.reviews import Review
from roundel_contracts.views import Page
from roundel_review import votes
from roundel_review.changed_tools import ChangedTools
from roundel_review.inbox import Inbox
from roundel_service import spans, tracing
from roundel_service.clock import PendingWork, now
from roundel_service.runtime import Runtime
from roundel_service.spans import Span
from roundel_store.appender import StreamKey
from roundel_values.json_values import digest

_SEND_SECONDS = 3
_PAGES_LOOKED_THROUGH = 50

_DECISIONS = Counter("roundel_review_decisions", "Votes that this replica counted", ["decision"])


class ReviewService:
    def __init__(self, runtime: Runtime, inbox: Inbox) -> None:
        self._runtime = runtime
        self._inbox = inbox
        self._changed_tools = ChangedTools(runtime)

    async def get(self, query: GetReview) -> Review:
        return (await self._changed_tools.marked(query.workspace, await self._inbox.get(query)))[0]

    async def page(self, query: ListReviews) -> Page[Review]:
        page = await (self._waiting_for(query.voter, query) if query.voter else self._inbox.list(query))
        return page.model_copy(update={"items": await self._changed_tools.marked(query.workspace, *page.items)})

    async def _waiting_for(self, voter: Caller, query: ListReviews) -> Page[Review]:
        """Return the first page of pending reviews that this voter may decide, searching a bounded number of pages."""
        query = query.model_copy(update={"status": query.status or "pending"})
        for _ in range(_PAGES_LOOKED_THROUGH):
            page = await self._inbox.list(query)
            items = tuple(review for review in page.items if votes.waits_for(review, voter))
            if items or not page.next:
                break
            query = query.model_copy(update={"after": int(page.next)})
        return Page[Review](items=items, next=page.next)

    async def decide(self, command: DecideReview) -> Review:
        tracing.set_context(command.caller.traceparent)
        which = GetReview(workspace=command.caller.workspace, id=command.id)
        key = _key(command)

        async def decide(head: Head) -> tuple[list[Payload], bool]:
            review, at = await self.get(which), now()
            if votes.expire(review, at):
                await self._expire(which)
                review = await self._inbox.get(which)
            if key and await self._was_cast(key):  # Asked last, since the review may show a twin's vote already.
                return [], False
            if head.seq >= votes.MAX_VOTES and command.ballot.decision not in ("reject", "abort"):
                raise Refused(409, "too_many_votes", f"The review has had {votes.MAX_VOTES} votes. Reject it.")
            return votes.vote(review, command.ballot, command.caller, at), True

        if await self._runtime.transact(command.id, command.caller.model_copy(update={"via": None}), decide, key):
            _DECISIONS.labels(command.ballot.decision).inc()
        await self._send(which)
        review = await self._inbox.get(which)
        if review.status not in ("pending", "decided"):
            raise votes.closed(review)
        return review

    async def expire_overdue(self) -> None:
        await self._inbox.projection.catch_up()
        for which in await self._inbox.overdue(now()):
            await self._expire(which)

    async def send_unsent(self) -> None:
        """Send each verdict again until the run's own stream shows it as applied or withdrawn."""
        await self._inbox.projection.catch_up()
        await asyncio.gather(*map(self._send, await self._inbox.unsent()))

    async def catch_up(self) -> PendingWork:
        """Expire what is due and send the verdicts, for a test's clock."""
        await self.expire_overdue()
        await self.send_unsent()
        return PendingWork([each.id for each in await self._inbox.unsent()], await self._inbox.next_expiry())

    def is_busy(self) -> bool:
        """Return False: a test's clock need not wait for a vote, which has one outcome even if it races an expiry."""
        return False

    async def _was_cast(self, key: StreamKey) -> bool:
        holder = await self._runtime.log.key_holder(key.key)
        if holder and holder[1] != key.digest:
            raise Refused(409, "idempotency_key_reused", "This Idempotency-Key cast another vote. Use a new key.")
        return holder is not None

    async def _expire(self, which: GetReview) -> None:
        async def decide(head: Head) -> tuple[list[Payload], None]:
            return votes.expire(await self._inbox.get(which), now()), None

        await self._runtime.transact(which.id, Caller(workspace=which.workspace, principal=RUNTIME), decide)

    async def _send(self, which: GetReview) -> None:
        with suppress(Refused):
            epoch = self._runtime.log.epoch
            review = await self._inbox.get(which)
            if review.decision:
                command = ApplyVerdict(run=review.run, epoch=epoch, verdict=votes.verdict_of(review))
                if (await self._runtime.asker.ask(command, timeout=_SEND_SECONDS)).changed and spans.enabled():
                    await self._trace(review)

    async def _trace(self, review: Review) -> None:
        """Add a span for the review's wait to the run's trace, linked to the request that decided it."""
        for first in await self._runtime.log.read_each([(review.run, 1)]):
            above = tracing.step_traceparent(first.traceparent, review.run, review.step)
            span = Span(
                f"review {review.kind}",
                tracing.new_traceparent(above),
                above,
                review.created_at,
                link=tracing.current(),
            )
            span.attributes = {
                "roundel.run": review.run,
                "roundel.review": review.id,
                "roundel.decision": review.decision,
            }
            spans.send(span)


def _key(command: DecideReview) -> StreamKey | None:
    """Scope a vote's idempotency key to its voter and review, so that no vote can pass for another's."""
    if command.idempotency_key is None:
        return None
    scope = digest(["vote", command.id, command.caller.principal, command.caller.via, command.idempotency_key])
    return StreamKey(scope.encode(), digest(command.ballot.model_dump(mode="json")))
