"""What both clients need to pass reviews to a handler function. Only a decision that it returns is ever a vote."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from roundel_contracts.base import Json
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Ballot, Decision, Review

Answer: TypeAlias = Decision | Ballot | None
Handler: TypeAlias = Callable[[Review], Answer | Awaitable[Answer]]

TYPES = ("review.requested", "review.voted")

_MAX_SEEN = 10_000

logger = logging.getLogger("roundel")


class SeenReviews:
    def __init__(self) -> None:
        self._digests: dict[tuple[str, str], None] = {}

    def is_new(self, review: Review) -> bool:
        """True if the review is pending, with content that the handler has not yet been given."""
        new = review.status == "pending" and (review.id, review.digest) not in self._digests
        self._digests[review.id, review.digest] = None
        if len(self._digests) > _MAX_SEEN:
            del self._digests[next(iter(self._digests))]
        return new


def review_in(event: CloudEvent, run: str | None) -> str | None:
    return event.data["id"] if event.type in TYPES and run in (None, event.data["run"]) else None


def ballot_for(review: Review, answer: object) -> dict[str, Json]:
    """A handler's answer as a vote on the content that it saw. Raises `ValueError` if the answer is no decision."""
    ballot = answer if isinstance(answer, Ballot) else Ballot.model_validate({"decision": answer})
    return {**dict(ballot), "digest": review.digest}


@contextmanager
def log_handler_errors(review: Review) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("The handler cast no vote on %s.", review.id)


async def async_answer(given: Answer | Awaitable[Answer]) -> Answer:
    """Await a handler's answer if need be: either client takes sync and async handlers."""
    return await given if isinstance(given, Awaitable) else given


def sync_answer(given: Answer | Awaitable[Answer]) -> Answer:
    return asyncio.run(async_answer(given)) if isinstance(given, Awaitable) else given
