"""Outgoing webhooks. Even reading them needs an admin, since a URL can be a credential."""

from fastapi import APIRouter, Response

from roundel_contracts.views import Page
from roundel_contracts.webhooks import Delivery, IssuedWebhook, NewWebhook, Webhook
from roundel_gateway.access.idempotency import seed_for
from roundel_gateway.dependencies import Admin, After, IdempotencyKey, Limit, checked_id, reply
from roundel_gateway.webhooks.store import WebhookStore

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])


@router.post("", status_code=201, response_model=IssuedWebhook)
async def create_webhook(ctx: Admin, new: NewWebhook, idempotency_key: IdempotencyKey = None) -> Response:
    """Create a webhook, which sends the workspace's events to a URL, in order and at least once.

    The secret is shown once. For a day, a repeated `Idempotency-Key` returns the same webhook, or 409 with another
    body.
    """
    seed = await seed_for(ctx, new, idempotency_key)
    webhook = await WebhookStore(ctx.runtime, ctx.caller).create(new, seed.id("hook"))
    response = reply(webhook, 201)
    response.headers["Location"] = f"/v1/webhooks/{webhook.id}"
    return response


@router.get("", response_model=Page[Webhook])
async def list_webhooks(ctx: Admin, limit: Limit = 100, after: After = 0) -> Response:
    """List webhooks, oldest first."""
    return reply(await WebhookStore(ctx.runtime, ctx.caller).page(limit, after))


@router.get("/{id}", response_model=Webhook)
async def get_webhook(ctx: Admin, id: str) -> Response:
    """Get a webhook, with its position in the log and the time of its next retry."""
    return reply(await WebhookStore(ctx.runtime, ctx.caller).get(checked_id("webhook", id)))


@router.delete("/{id}", status_code=204)
async def delete_webhook(ctx: Admin, id: str) -> None:
    """Delete a webhook, with its secret and delivery history. An attempt in progress may still arrive."""
    await WebhookStore(ctx.runtime, ctx.caller).delete(checked_id("webhook", id))


@router.get("/{id}/deliveries", response_model=Page[Delivery])
async def list_deliveries(ctx: Admin, id: str, limit: Limit = 100, after: After = 0) -> Response:
    """List a webhook's last 1,000 delivery attempts, newest first."""
    return reply(await WebhookStore(ctx.runtime, ctx.caller).deliveries(checked_id("webhook", id), limit, after))
