"""Endpoints that are sent a workspace's events, and what came of each attempt."""

from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, Instant, StrictContract


class NewWebhook(StrictContract):
    url: Annotated[str, Field(max_length=2000)]
    types: Annotated[tuple[Annotated[str, Field(max_length=100)], ...], Field(max_length=100)] = ()
    """Event types or globs, such as `review.*`. With none, every event."""
    after: Annotated[int, Field(ge=0)] | None = None
    """Begin after this `position`. By default, at the log's present end."""


class Webhook(Contract):
    id: str
    url: str
    types: tuple[str, ...]
    created_by: str
    created_at: Instant
    position: str
    """All that it wants, up to here, has been delivered."""
    failures: int
    """Of the event that is next, in a row."""
    retry_at: Instant | None = None


class IssuedWebhook(Webhook):
    secret: str
    """Shown this once. It verifies the signatures."""


class Delivery(Contract):
    """One attempt. Neither the event's data nor the answer's body is kept."""

    event: str
    """The event's `id`, which is also the `webhook-id` header."""
    type: str
    position: str
    attempt: int
    at: Instant
    duration_ms: int
    delivered: bool
    status: int | None = None
    """Of the answer, if one came."""
    error: str | None = None
