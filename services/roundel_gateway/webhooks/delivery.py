"""Delivers the log to each webhook in order, with retries, signed according to Standard Webhooks.

A gateway takes a lease (the column `turn`) on a webhook that has new events, and only that lease can advance its
position. If it expires, the next starts with the first event not recorded as delivered. A backoff holds no lease.
"""

import hmac
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace
from time import monotonic, time
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

from prometheus_client import Counter

from roundel_contracts.access import ADMIN, RANK, is_oidc_principal
from roundel_contracts.events.run import ReviewRequested
from roundel_contracts.problems import Refused
from roundel_contracts.records import Record
from roundel_gateway.access.store import AccessStore
from roundel_gateway.access.viewer_masks import masked
from roundel_gateway.webhooks.store import SECRET_PREFIX, SQL, secret_and_url
from roundel_service.clock import wall_time
from roundel_service.notifications import notifiable, review_link
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, redelivery_seconds
from roundel_store.database import Row
from roundel_values.digits import decode, encode

if TYPE_CHECKING:
    from roundel_outbound import AddressGuard

ANSWER_SECONDS = 15
MAX_LEASES = 500
"""The most webhooks that one gateway delivers to concurrently."""
KEPT_ATTEMPTS = 1000
"""How many delivery attempts are kept for each webhook."""

_PAGE_EVENTS = 20
_PAGE_SECONDS = 1
"""How long a page of events is used before it is read again, since its run may have been erased."""
_MAX_LEASE_HOLD_SECONDS = 10

_ATTEMPTS = Counter("roundel_webhook_attempts", "Attempts to deliver an event to a webhook", ["outcome"])


class AttemptResult(NamedTuple):
    status: int | None = None
    error: str | None = None
    """Why the attempt failed, or None. It never quotes the response, which could echo the event."""
    retry_after: int = 0


async def post(guard: "AddressGuard", url: str, secret: str, record: Record) -> AttemptResult:
    from roundel_outbound import HostUnreachable, ResponseError, UrlForbidden, fetch

    body = masked(record.cloudevent())
    headers = {"Content-Type": "application/cloudevents+json", **_signed(secret, record.id, body)}
    try:
        answer = await fetch(
            guard, "POST", url, headers=headers, body=body, seconds=ANSWER_SECONDS, max_bytes=0, follow_redirects=False
        )
    except (UrlForbidden, HostUnreachable) as error:
        return AttemptResult(error=str(error))
    except ResponseError:
        return AttemptResult(error=f"The answer was broken, or did not come within {ANSWER_SECONDS} s.")
    if 200 <= answer.status < 300:
        return AttemptResult(answer.status)
    redirected = " Redirects are not followed." if 300 <= answer.status < 400 else ""
    asked = re.fullmatch(r"[0-9]{1,9}", answer.headers.get("retry-after", ""))
    return AttemptResult(
        answer.status, f"The endpoint answered {answer.status}.{redirected}", int(asked[0]) if asked else 0
    )


def _signed(secret: str, id: str, body: bytes) -> dict[str, str]:
    """The signature headers. Each attempt is signed again, since a receiver refuses an old timestamp."""
    stamp = str(int(time()))
    signature = hmac.digest(b64decode(secret.removeprefix(SECRET_PREFIX)), f"{id}.{stamp}.".encode() + body, "sha256")
    return {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": f"v1,{b64encode(signature).decode()}"}


class WebhookDispatcher:
    def __init__(self, runtime: Runtime, access: AccessStore) -> None:
        self._access = access
        self._runtime = runtime
        self._database = runtime.database
        self._seconds = runtime.settings.lease_seconds
        self._tasks = Tasks()
        self._leases: set[UUID] = set()

    async def poll(self) -> None:
        """Lease the webhooks that have new events. With no webhooks, this is one query on an empty table."""
        for hook in await self._database.rows(SQL["take_leases"], self._seconds, MAX_LEASES - len(self._leases)):
            self._leases.add(hook["turn"])
            self._tasks.start(self._deliver_under_lease(hook))

    async def renew(self) -> None:
        if self._leases:
            await self._database.rows(SQL["renew_leases"], list(self._leases), self._seconds)

    async def finish(self) -> None:
        """Release all leases at shutdown, so that another gateway need not wait for them to expire."""
        if leases := list(self._leases):
            await self._tasks.finish(1)
            with suppress(Refused):
                await self._database.rows(SQL["release_leases"], leases)

    async def _deliver_under_lease(self, hook: Row) -> None:
        try:
            reached, wait = await self._deliver(hook)
            await self._database.rows(SQL["end_lease"], hook["id"], hook["turn"], reached, wait)
        finally:
            self._leases.discard(hook["turn"])

    async def _deliver(self, hook: Row) -> tuple[int, float]:
        """Deliver events for one lease. Returns the position reached, and the seconds to back off."""
        log, reached, attempt = self._runtime.log, hook["reached"], hook["failures"] + 1
        head, ends_at = await log.head(), monotonic() + _MAX_LEASE_HOLD_SECONDS
        while reached < head and monotonic() < ends_at and not self._runtime.draining.is_set():
            records, more = await log.read_log(
                reached, head, limit=_PAGE_EVENTS, types=hook["types"], workspace=hook["workspace"]
            )
            stale_at = monotonic() + _PAGE_SECONDS
            for record in await notifiable(self._database, records, every_ending=True):
                outcome = await self._attempt(hook, record, attempt)
                if outcome is None or outcome.error:
                    return reached, redelivery_seconds(attempt, outcome.retry_after) if outcome else 0
                reached, attempt = record.position, 1
                if monotonic() > stale_at:
                    break
            else:
                reached = records[-1].position if more else head
        return reached, 0

    async def _attempt(self, hook: Row, record: Record, attempt: int) -> AttemptResult | None:
        """Try one delivery and record it. Returns None if the lease was lost or the webhook deleted."""
        from roundel_outbound import AddressGuard

        record = await self._with_link(record) if record.type == ReviewRequested.TYPE else record
        at, began = wall_time(), monotonic()
        if await self._creator_is_admin(hook):
            secret, url = secret_and_url(hook["endpoint"])
            outcome = await post(AddressGuard(self._runtime.configuration.http.allow), url, secret, record)
        else:
            remedy = "To keep the webhook, create it again with its `position` as `after`."
            outcome = AttemptResult(error=f"Its creator, {hook['created_by']}, is no longer an admin. {remedy}")
        _ATTEMPTS.labels("failed" if outcome.error else "delivered").inc()
        what = (record.id, record.type, record.position, attempt, at, round((monotonic() - began) * 1000))
        noted = await self._database.value(
            SQL["note_attempt"], hook["id"], hook["turn"], KEPT_ATTEMPTS, *what, outcome.status, outcome.error
        )
        return outcome if noted else None

    async def _creator_is_admin(self, hook: Row) -> bool:
        """False once the webhook's creator is removed or demoted, so that the log stops flowing to their endpoint."""
        principal = hook["key_principal"] or hook["created_by"].rpartition(" via ")[2]
        if principal == ADMIN or is_oidc_principal(principal):
            return True
        member = await self._access.member(hook["workspace"], principal)
        return member is not None and RANK[member.role] >= RANK["admin"]

    async def _with_link(self, record: Record) -> Record:
        """Add what a receiver needs to route a `review.requested`: its `link`, and its run's `metadata`."""
        (first,) = await self._runtime.log.read_each([(record.stream, 1)])
        if record.payload is None or first.payload is None:
            return replace(record, payload=None)
        data = decode(record.payload)
        link = review_link(self._runtime.settings, record.workspace, data["id"])
        return replace(record, payload=encode(data | {"link": link, "metadata": decode(first.payload)["metadata"]}))
