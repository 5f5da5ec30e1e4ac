"""Outgoing webhooks, and their delivery attempts."""

from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, Instant, StrictContract


class NewWebhook(StrictContract):
    url: Annotated[str, Field(max_length=2000)]
    types: Annotated[tuple[Annotated[str, Field(max_length=100)], ...], Field(max_length=100)] = ()
    """Event types or globs, such as `review.*`. With none, every event."""
    after: Annotated[int, Field(ge=0)] | None = None
    """The `position` to start after. By default, the current end of the log."""


class Webhook(Contract):
    id: str
    url: str
    types: tuple[str, ...]
    created_by: str
    created_at: Instant
    position: str
    """The position up to which all matching events have been delivered."""
    failures: int
    """How many attempts in a row have failed for the next event."""
    retry_at: Instant | None = None


class IssuedWebhook(Webhook):
    secret: str
    """The secret that verifies the signatures, which is shown only once."""


class Delivery(Contract):
    """One delivery attempt. Neither the event's data nor the response's body is kept."""

    event: str
    """The event's `id`, which is also the `webhook-id` header."""
    type: str
    position: str
    attempt: int
    at: Instant
    duration_ms: int
    delivered: bool
    status: int | None = None
    """The response's HTTP status, if there was a response."""
    error: str | None = None
