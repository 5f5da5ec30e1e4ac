"""`client.webhooks`."""

from collections.abc import AsyncIterator, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, idempotency_header, path
from roundel.resources.transport import AsyncTransport
from roundel_contracts.views import Page
from roundel_contracts.webhooks import Delivery, IssuedWebhook, Webhook


class AsyncWebhooksResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(
        self, url: str, types: Sequence[str] = (), *, after: int | str | None = None, idempotency_key: str | None = None
    ) -> IssuedWebhook:
        """Send these types of event, or all, to a URL, from now or `after` a position. `secret` is shown only once."""
        body = {"url": url, "types": [types] if isinstance(types, str) else types, "after": after}
        headers = idempotency_header(idempotency_key)
        return await self._transport.send(ApiCall("POST", "/v1/webhooks", IssuedWebhook, body=body, headers=headers))

    def list(self) -> AsyncIterator[Webhook]:
        """List webhooks."""
        return self._transport.pages(ApiCall("GET", "/v1/webhooks", Page[Webhook]))

    async def get(self, id: str) -> Webhook:
        """Fetch a webhook."""
        return await self._transport.send(ApiCall("GET", path("webhooks", id), Webhook))

    def deliveries(self, id: str) -> AsyncIterator[Delivery]:
        """List a webhook's last attempts, newest first."""
        return self._transport.pages(ApiCall("GET", path("webhooks", id, "/deliveries"), Page[Delivery]))

    async def delete(self, id: str) -> None:
        """Delete a webhook."""
        await self._transport.send(ApiCall("DELETE", path("webhooks", id), RootModel[None]))
