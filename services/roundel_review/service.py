"""Wires the review service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from roundel_bus.answering import Handlers
from roundel_contracts import requests
from roundel_review.deciding import Desk
from roundel_review.inbox import Inbox
from roundel_service.erasures import forgetting
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    inbox = Inbox(runtime.log)
    desk = Desk(runtime, inbox)
    handlers: Handlers = {
        requests.ListReviews: inbox.list,
        requests.GetReview: inbox.get,
        requests.DecideReview: desk.decide,
    }
    async with (
        runtime.answering("review", handlers),
        periodically((0.5, desk.keep_time), (0.5, desk.send_unsent), (5, inbox.measure)),
        forgetting(runtime, "review", inbox.forget),
    ):
        yield


SERVICE = Service(
    "review", 7423, 2, Path(__file__).with_name("migrations"), serve, projections={"reviews": ("reviews",)}
)
