"""The projection of all reviews, and the queries on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import structlog
from prometheus_client import Gauge

from roundel_contracts.base import Instant
from roundel_contracts.events import Payload
from roundel_contracts.events.run import ReviewDecided, ReviewRequested, ReviewWithdrawn, RunFailed
from roundel_contracts.events.workspace import InboxDecided, ReviewVoted
from roundel_contracts.records import Record
from roundel_contracts.requests import GetReview, ListReviews
from roundel_contracts.reviews import Review
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_core.kernel.progress import ENDINGS
from roundel_core.review_policies import with_verdict
from roundel_review.notices import Notices
from roundel_review.votes import with_vote
from roundel_store.database import Connection
from roundel_store.encryption import decrypt, encrypt
from roundel_store.log import Log
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

_TYPES = ["review.requested", "review.decided", "review.withdrawn", "review.voted", "inbox.*", "run.failed"]

_PENDING = Gauge("roundel_reviews_pending", "Reviews that wait for a person, in all workspaces")
_OLDEST = Gauge("roundel_review_oldest_seconds", "How long the oldest of them has waited")

logger = structlog.get_logger()


class Inbox:
    def __init__(self, log: Log, notices: Notices) -> None:
        self._database = log.database
        self.apply = partial(_apply, notices)
        self.projection = Projection(log, "reviews", _TYPES, self.apply)

    async def get(self, query: GetReview) -> Review:
        await self.projection.catch_up()
        stored = await self._database.value(SQL["get"], query.workspace, query.id)
        if stored is None:
            raise not_found("review", query.id)
        return Review.from_bytes(decrypt(stored))

    async def overdue(self, now: Instant) -> list[GetReview]:
        return [GetReview(**row) for row in await self._database.rows(SQL["overdue"], now)]

    async def next_expiry(self) -> Instant | None:
        expiry: Instant | None = await self._database.value(SQL["next_expiry"])
        return expiry

    async def unsent(self) -> list[GetReview]:
        return [GetReview(**row) for row in await self._database.rows(SQL["unsent"])]

    async def measure(self) -> None:
        row = await self._database.row(SQL["pending"])
        assert row
        _PENDING.set(row["count"])
        _OLDEST.set(row["seconds"] or 0)

    async def forget(self, workspace: str, run: str) -> None:
        await self.projection.catch_up()
        await self._database.rows(SQL["forget"], workspace, run)

    async def list(self, query: ListReviews) -> Page[Review]:
        await self.projection.catch_up()
        arguments = (query.workspace, query.after or 0, query.status, query.run, query.limit + 1)
        rows = await self._database.rows(SQL["list"], *arguments)
        items = tuple(Review.from_bytes(decrypt(row["review"])) for row in rows[: query.limit] if row["review"])
        return Page[Review](items=items, next=str(rows[len(items) - 1]["position"]) if len(rows) > len(items) else None)


@dataclass
class InboxRow:
    workspace: str
    position: int
    review: Review
    unsent: bool = False

    def take(self, data: Payload) -> None:
        """Apply an event. The run's stream has the last word: it may withdraw a review that was decided here."""
        if isinstance(data, ReviewVoted):
            self.review = with_vote(self.review, data) if self.review.status == "pending" else self.review
        elif isinstance(data, InboxDecided):
            if self.review.status == "pending":
                self.review, self.unsent = with_verdict(self.review, data), True
        elif isinstance(data, ReviewDecided):
            self.review, self.unsent = with_verdict(self.review, data), False
        elif self.review.status == "pending" or self.unsent:
            self.review, self.unsent = self.review.model_copy(update={"status": "withdrawn", "decision": None}), False


def readable(records: list[Record]) -> Iterator[tuple[Record, Payload]]:
    """Yield the records that can be decoded. A damaged one must not block others, and skipping approves nothing."""
    for record in records:
        try:
            if record.payload is not None:
                yield record, record.event().data
        except ValueError:
            logger.error("event_damaged", stream=record.stream, seq=record.seq)


async def _apply(notices: Notices, connection: Connection, records: list[Record]) -> None:
    history = {row[0] for row in await connection.fetch(SQL["imported"], list({it.stream for it in records}))}
    events = list(readable([record for record in records if record.stream not in history]))
    ids = [
        data.id for _, data in events if isinstance(data, ReviewVoted | InboxDecided | ReviewDecided | ReviewWithdrawn)
    ]
    failed = [record.stream for record, data in events if isinstance(data, RunFailed)]
    entries = {
        row["id"]: InboxRow(row["workspace"], row["position"], Review.from_bytes(decrypt(row["review"])), row["unsent"])
        for row in await connection.fetch(SQL["touched"], ids, failed)
    }
    for record, data in events:
        if isinstance(data, ReviewRequested):
            entries[data.id] = InboxRow(record.workspace, record.position, data.review())
        elif isinstance(data, ReviewVoted | InboxDecided | ReviewDecided | ReviewWithdrawn):
            if data.id in entries:
                entries[data.id].take(data)
        else:  # A run that could not be read is failed outright, with its reviews left open.
            for entry in entries.values():
                if entry.review.run == record.stream:
                    entry.take(data)
    rows = [
        (id, e.workspace, it.run, e.position, it.status, it.expires_at, e.unsent, encrypt(it.to_bytes()))
        for id, e in entries.items()
        if (it := e.review)
    ]
    await connection.executemany(SQL["put"], rows)
    await notices.follow(connection, [(entry.workspace, entry.review) for entry in entries.values()])


class MissedReviews:
    """Adds the reviews that an older replica skipped as unreadable during an upgrade. It trails the inbox."""

    def __init__(self, log: Log, inbox: Inbox) -> None:
        self._log = log
        self._inbox = inbox
        self._projection = Projection(log, "reviews_checked", [ReviewRequested.TYPE], self._apply)

    async def look(self) -> None:
        await self._inbox.projection.catch_up()
        await self._projection.trail()

    async def _apply(self, connection: Connection, records: list[Record]) -> None:
        await connection.execute(SQL["hold_inbox"])  # So a withdrawal is either seen here, or applied after this.
        requested = {data.id: record for record, data in readable(records) if isinstance(data, ReviewRequested)}
        known = {id for (id,) in await connection.fetch(SQL["known"], list(requested))}
        for id, record in requested.items():
            if id not in known and await self._is_open(record, id):
                await self._inbox.apply(connection, [record])

    async def _is_open(self, requested: Record, id: str) -> bool:
        async for page in self._log.pages(requested.stream, requested.seq):
            withdrawals = readable([record for record in page if record.type == ReviewWithdrawn.TYPE])
            if page[-1].type in ENDINGS or any(
                isinstance(it, ReviewWithdrawn) and it.id == id for _, it in withdrawals
            ):
                return False
        return True
