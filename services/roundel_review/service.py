"""Wires the review service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from roundel_bus.responder import Handlers
from roundel_contracts import requests
from roundel_review.decisions import ReviewService
from roundel_review.inbox import Inbox, MissedReviews
from roundel_review.notices import Notices
from roundel_service.erasures import forgetting
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    notices = Notices(runtime)
    inbox = Inbox(runtime.log, notices)
    reviews = ReviewService(runtime, inbox)
    runtime.timer_sources.append(reviews)
    handlers: Handlers = {
        requests.ListReviews: reviews.page,
        requests.GetReview: reviews.get,
        requests.DecideReview: reviews.decide,
    }
    async with (
        runtime.answering("review", handlers),
        periodically(
            (0.5, reviews.expire_overdue), (0.5, reviews.send_unsent), (0.5, notices.send_due), (5, inbox.measure)
        ),
        periodically((2, MissedReviews(runtime.log, inbox).look)),
        forgetting(runtime, "review", inbox.forget),
    ):
        yield
    await notices.finish()


SERVICE = Service(
    "review",
    7423,
    2,
    Path(__file__).with_name("migrations"),
    serve,
    projections={"reviews": ("reviews",)},
    encrypted=("reviews.review",),
)
