"""The fixture's client, which skips time for as long as it waits for a run."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event, current_thread, main_thread
from time import monotonic
from typing import Any

from roundel import review_handlers
from roundel.client import Client
from roundel.resources.sync.reviews import ReviewsResource
from roundel.resources.sync.runs import Run, RunsResource
from roundel_contracts.reviews import Review
from roundel_contracts.views import AT_REST, ENDED
from roundel_testing.clock import Clock


class _SkippingRun(Run):
    _transport: "SkippingClient"

    def wait(self, timeout: float | None = None) -> Run:
        return super().wait(self._transport.skip_until(self.id, AT_REST, timeout))

    def result(self, timeout: float | None = None) -> Any:
        return super().result(self._transport.skip_until(self.id, ENDED, timeout))


class _SkippingRuns(RunsResource):
    _run_class = _SkippingRun


@dataclass(eq=False)
class _Handler:
    """A review handler, and the reviews that it has answered."""

    function: review_handlers.Handler
    run: str | None
    answered: set[tuple[str, str]] = field(default_factory=set)

    def __call__(self, review: Review) -> Any:
        return self.function(review)


class _SkippingReviews(ReviewsResource):
    _transport: "SkippingClient"

    def __init__(self, client: "SkippingClient") -> None:
        super().__init__(client)
        self._handlers: set[_Handler] = set()

    def handle(self, handler: review_handlers.Handler, *, run: str | None = None) -> None:
        """Handle reviews, and skip time only in the main thread: in another, the test goes on meanwhile."""
        self._handlers.add(tracked := _Handler(handler, run))
        over = Event()
        with ThreadPoolExecutor(1) as executor:
            if run and current_thread() is main_thread():
                executor.submit(self._transport.skip_until, run, ENDED, None, over.is_set)
            try:
                super().handle(tracked, run=run)
            finally:
                over.set()
                self._handlers.discard(tracked)

    def has_unhandled_review(self) -> bool:
        """True if a handler has yet to see a pending review."""
        return any(
            (review.id, review.digest) not in handler.answered
            for handler in self._handlers.copy()
            for review in self.list(status="pending", run=handler.run)
        )

    def _call_handler(
        self, review: Review, handler: review_handlers.Handler, seen: review_handlers.SeenReviews
    ) -> None:
        super()._call_handler(review, handler, seen)
        if isinstance(handler, _Handler):
            handler.answered.add((review.id, review.digest))


class SkippingClient(Client):
    """A `Client` whose runs' `wait`, `result` and `handle` skip time."""

    reviews: _SkippingReviews

    def __init__(self, url: str, api_key: str, workspace: str, clock: Clock) -> None:
        super().__init__(url, api_key, workspace)
        self._clock = clock

    def _reviews_and_runs(self) -> tuple[ReviewsResource, RunsResource]:
        reviews = _SkippingReviews(self)
        return reviews, _SkippingRuns(self, reviews)

    def skip_until(
        self, run: str, statuses: Collection[str], timeout: float | None, stop: Callable[[], bool] = bool
    ) -> float | None:
        """Skip time until the run has one of the statuses. Returns what is left of `timeout`."""
        began = monotonic()
        self._clock.skip_until(
            lambda: stop() or self.runs.get(run).status in statuses, self.reviews.has_unhandled_review, timeout
        )
        return None if timeout is None else max(0, timeout - (monotonic() - began))
