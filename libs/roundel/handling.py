"""What both clients need to hand reviews to a function. Only a decision that it returns is ever a vote."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from roundel import calls
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Ballot, Decision, Review

Answer: TypeAlias = Decision | Ballot | None
Handler: TypeAlias = Callable[[Review], Answer | Awaitable[Answer]]

TYPES = ("review.requested", "review.voted")

_MAX_SEEN = 10_000

logger = logging.getLogger("roundel")


class Seen:
    def __init__(self) -> None:
        self._digests: dict[tuple[str, str], None] = {}

    def is_new(self, review: Review) -> bool:
        """Whether it is pending, with content that the handler has not been given."""
        new = review.status == "pending" and (review.id, review.digest) not in self._digests
        self._digests[review.id, review.digest] = None
        if len(self._digests) > _MAX_SEEN:
            del self._digests[next(iter(self._digests))]
        return new


def review_in(event: CloudEvent, run: str | None) -> str | None:
    return event.data["id"] if event.type in TYPES and run in (None, event.data["run"]) else None


def vote(review: Review, answer: object) -> calls.Call[Review]:
    """Bound to what the handler saw. Raises `ValueError` for what is no decision."""
    ballot = answer if isinstance(answer, Ballot) else Ballot.model_validate({"decision": answer})
    return calls.decide(review.id, {**dict(ballot), "digest": review.digest})


@contextmanager
def leaving_it_pending(review: Review) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("The handler cast no vote on %s.", review.id)


async def async_answer(given: Answer | Awaitable[Answer]) -> Answer:
    """A handler may be sync or async, whichever client calls it."""
    return await given if isinstance(given, Awaitable) else given


def sync_answer(given: Answer | Awaitable[Answer]) -> Answer:
    return asyncio.run(async_answer(given)) if isinstance(given, Awaitable) else given
