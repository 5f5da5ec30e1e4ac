"""Creates, lists and deletes webhooks."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from secrets import token_bytes
from typing import Any

from roundel_contracts.access import Caller, stream_of
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import WebhookCreated, WebhookDeleted
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.records import Head
from roundel_contracts.views import Page
from roundel_contracts.webhooks import Delivery, IssuedWebhook, NewWebhook, Webhook
from roundel_core.error_messages import invalid, not_found, unknown_type
from roundel_gateway.pagination import page_of
from roundel_service.runtime import Runtime
from roundel_store.database import Row
from roundel_store.encryption import decrypt, encrypt
from roundel_store.log import LAST_POSITION
from roundel_store.statements import statements

SQL = statements(__file__)

SECRET_PREFIX = "whsec_"
MAX_WEBHOOKS = 20
"""The most webhooks in a workspace, so that it takes few of a gateway's leases. Concurrent requests can exceed it."""

_RESOLVE_SECONDS = 3


class WebhookStore:
    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._caller = caller
        self._workspace = caller.workspace

    async def create(self, new: NewWebhook, id: str) -> IssuedWebhook:
        """Create a webhook. A retry of the request, with the same `id`, returns the same webhook."""
        row = await self._database.row(SQL["get"], self._workspace, id) or await self._add(new, id)
        return IssuedWebhook(**dict(_webhook(**row)), secret=secret_and_url(row["endpoint"])[0])

    async def _add(self, new: NewWebhook, id: str) -> Row:
        """Insert a webhook. Its event is appended first, so no webhook can exist that the log does not record."""
        secret = SECRET_PREFIX + b64encode(token_bytes(32)).decode()
        host, flaws = await self._host_of(new.url)
        flaws += _type_flaws(new.types)
        if (new.after or 0) > (head := await self._runtime.log.head()):
            flaws.append(Flaw.at(("after",), f"The log ends at {head}. Give a position that it has, or none."))
        if flaws:
            raise invalid("invalid_webhook", flaws)
        if await self._database.value(SQL["count"], self._workspace) >= MAX_WEBHOOKS:
            raise Refused(409, "too_many_webhooks", f"A workspace holds {MAX_WEBHOOKS}. Delete some.")
        await self._record(WebhookCreated(id=id, host=host, types=new.types))
        after = await self._runtime.log.head() if new.after is None else new.after
        principal = self._caller.via or self._caller.principal
        about = (encrypt(f"{secret} {new.url}".encode()), new.types, self._caller.actor, principal, after)
        (row,) = await self._database.rows(SQL["add"], id, self._workspace, *about)
        return row

    async def get(self, id: str) -> Webhook:
        if row := await self._database.row(SQL["get"], self._workspace, id):
            return _webhook(**row)
        raise not_found("webhook", id)

    async def page(self, limit: int, after: int) -> Page[Webhook]:
        rows = await self._database.rows(SQL["list"], self._workspace, after, limit + 1)
        return page_of(Page[Webhook], rows, limit, "nth", _webhook)

    async def delete(self, id: str) -> None:
        await self.get(id)
        await self._database.rows(SQL["drop"], id)
        await self._record(WebhookDeleted(id=id))

    async def deliveries(self, id: str, limit: int, after: int) -> Page[Delivery]:
        await self.get(id)
        rows = await self._database.rows(SQL["list_deliveries"], id, after or LAST_POSITION, limit + 1)
        return page_of(Page[Delivery], rows, limit, "nth", Delivery)

    async def _record(self, data: Payload) -> None:
        async def decide(head: Head) -> tuple[list[Payload], None]:
            return [data], None

        await self._runtime.transact(stream_of(self._workspace), self._caller, decide)

    async def _host_of(self, url: str) -> tuple[str, list[Flaw]]:
        """The URL's host, or why it is refused. Each delivery is checked again, so a name need not resolve yet."""
        from roundel_outbound import AddressGuard, HostUnreachable, UrlForbidden, destination_of

        try:
            host, port = destination_of(url)
            if re.match(r"[^/]*//[^/?#]*@", url):
                raise UrlForbidden("Leave out the user and password. The signature shows who sends.")
            with suppress(HostUnreachable, TimeoutError):
                guard = AddressGuard(self._runtime.configuration.http.allow)
                await asyncio.wait_for(guard.addresses(host, port), _RESOLVE_SECONDS)
        except UrlForbidden as error:
            return "", [Flaw.at(("url",), str(error))]
        return host, []


def secret_and_url(endpoint: bytes) -> tuple[str, str]:
    """Decrypt a webhook's `endpoint` column."""
    secret, _, url = decrypt(endpoint).decode().partition(" ")
    return secret, url


def _type_flaws(patterns: Sequence[str]) -> list[Flaw]:
    return [Flaw.at(("types", nth), message) for nth, each in enumerate(patterns) if (message := unknown_type(each))]


def _webhook(**row: Any) -> Webhook:
    retry_at = row["free_at"] if row["failures"] and not row["turn"] else None
    return Webhook(**row | {"url": secret_and_url(row["endpoint"])[1]}, position=str(row["reached"]), retry_at=retry_at)
