# Generated from libs/roundel/resources/webhooks.py by `make format`. Do not edit.
"""`client.webhooks`."""

from collections.abc import Iterator, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, idempotency_header, path
from roundel.resources.sync.transport import Transport
from roundel_contracts.views import Page
from roundel_contracts.webhooks import Delivery, IssuedWebhook, Webhook


class WebhooksResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
        self, url: str, types: Sequence[str] = (), *, after: int | str | None = None, idempotency_key: str | None = None
    ) -> IssuedWebhook:
        """Send these types of event, or all, to a URL, from now or `after` a position. `secret` is shown only once."""
        body = {"url": url, "types": [types] if isinstance(types, str) else types, "after": after}
        headers = idempotency_header(idempotency_key)
        return self._transport.send(ApiCall("POST", "/v1/webhooks", IssuedWebhook, body=body, headers=headers))

    def list(self) -> Iterator[Webhook]:
        """List webhooks."""
        return self._transport.pages(ApiCall("GET", "/v1/webhooks", Page[Webhook]))

    def get(self, id: str) -> Webhook:
        """Fetch a webhook."""
        return self._transport.send(ApiCall("GET", path("webhooks", id), Webhook))

    def deliveries(self, id: str) -> Iterator[Delivery]:
        """List a webhook's last attempts, newest first."""
        return self._transport.pages(ApiCall("GET", path("webhooks", id, "/deliveries"), Page[Delivery]))

    def delete(self, id: str) -> None:
        """Delete a webhook."""
        self._transport.send(ApiCall("DELETE", path("webhooks", id), RootModel[None]))
