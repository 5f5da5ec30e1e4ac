"""Tells channels of pending reviews, and reminds them, through Apprise. Each channel goes at its own pace."""

import asyncio
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from roundel_contracts.base import later
from roundel_contracts.reviews import Review
from roundel_service.clock import now
from roundel_service.notifications import review_link
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, redelivery_seconds
from roundel_store.database import Connection, Row
from roundel_store.encryption import decrypt
from roundel_store.statements import statements
from roundel_values.json_values import as_text, shorten
from roundel_values.masking import mask

_DETAILS = 8

_MARKUP = re.compile(r"[@<>&\[\]{}*`~|#^\\]|(?<![^\W_])_|_(?![^\W_])|:(?! |$)(?!(?<=\d:)\d)")
"""What begins a mention, a tag, a link, an emoji or emphasis in some service. `a_b`, `a: b` and `9:30` begin none."""
_DOT_OF_A_DOMAIN = re.compile(r"[.\u3002\uff0e\uff61](?=[^\W\d_])")
_TO_FULL_WIDTH = 0xFEE0


class Notice(NamedTuple):
    title: str
    body: str


def notice_of(review: Review, link: str, *, is_reminder: bool) -> Notice:
    """Write a notice in Markdown. The link precedes the details, since some services cut at 1,000 characters."""
    policy, deadline = review.policy, review.expires_at
    until = f"{deadline:%Y-%m-%d %H:%M} UTC, when it will {policy.on_timeout}" if deadline else "no time limit"
    subject = review.context.get("tool") or review.step
    lines = [
        f"Question: {inert(mask(review.message), 300)}",
        f"Asked by: {inert(review.requested_by, 100)}",
        f"Open until: {until}",
        *([f"Votes: {len(review.votes)} of {policy.quorum}"] if policy.quorum > 1 else []),
        f"Decide: [{link}]({link})",
    ]
    if isinstance(arguments := mask(review.context.get("arguments")), dict):
        shown = islice(arguments.items(), _DETAILS)
        lines += [f"Argument {inert(name, 40)}: {inert(as_text(value), 100)}" for name, value in shown]
        lines += [f"And {len(arguments) - _DETAILS} more arguments."] * (len(arguments) > _DETAILS)
    return Notice(f"{'Reminder' if is_reminder else 'Review'}: {inert(subject, 80)}", "\n\n".join(lines))


def inert(text: str, most: int) -> str:
    """Put untrusted text on one line, with look-alikes for markup. Escapes differ between services."""
    line = " ".join("".join(each if each.isprintable() else " " for each in shorten(text, most)).split())
    line = _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), line)
    return _DOT_OF_A_DOMAIN.sub("\N{ONE DOT LEADER}", line)


SQL = statements(__file__)

MAX_REMINDERS = 20
"""The most reminders of one review to one channel."""

_SEND_SECONDS = 15
_CHANNELS_AT_ONCE = 32

_ATTEMPTS = Counter("roundel_notice_attempts", "Attempts to tell a channel of a review", ["outcome"])

logger = structlog.get_logger()


class Notices:
    """Delivers notices at least once: after a crash during an attempt, the notice is sent again."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._threads = ThreadPoolExecutor(_CHANNELS_AT_ONCE, "notices")
        self._tasks = Tasks()
        self._sending: set[str] = set()

    async def follow(self, connection: Connection, reviews: Sequence[tuple[str, Review]]) -> None:
        """Keep the notices in step with these reviews, each with its workspace, in the inbox's own transaction."""
        defaults = [(name, each) for name, each in self._runtime.configuration.notify.items() if each.default]
        due = [
            (review.id, name)
            for workspace, review in reviews
            if review.status == "pending"
            for name in review.policy.notify or [name for name, each in defaults if each.serves(workspace)]
        ]
        closed = [review.id for _, review in reviews if review.status != "pending"]
        await connection.execute(SQL["follow_notices"], closed, [id for id, _ in due], [name for _, name in due], now())

    async def send_due(self) -> None:
        for (channel,) in await self._database.rows(SQL["channels_due"], now()):
            if channel not in self._sending and len(self._sending) < _CHANNELS_AT_ONCE:
                self._sending.add(channel)
                self._tasks.start(self._send_all(channel))

    async def finish(self) -> None:
        await self._tasks.finish(1)
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _send_all(self, channel: str) -> None:
        """Send a channel's due notices until one fails. That one backs off, so that it holds up no other."""
        held_for = _SEND_SECONDS + self._runtime.settings.lease_seconds
        try:
            while not self._runtime.draining.is_set():
                due = await self._database.row(SQL["take_notice"], channel, now(), held_for)
                if due is None or not await self._attempt(channel, due):
                    return
        finally:
            self._sending.discard(channel)

    async def _attempt(self, channel: str, due: Row) -> bool:
        workspace, review, sent = due["workspace"], Review.from_bytes(decrypt(due["review"])), due["sent"]
        link = review_link(self._runtime.settings, workspace, review.id)
        error = await self._deliver(channel, workspace, notice_of(review, link, is_reminder=sent > 0))
        _ATTEMPTS.labels("failed" if error else "delivered").inc()
        if error:
            logger.warning("notice_failed", channel=channel, review=review.id, error=error)
            await self._database.rows(SQL["notice_failed"], review.id, channel, redelivery_seconds(due["failures"] + 1))
        else:
            again = later(now(), review.policy.remind_after_seconds) if sent < MAX_REMINDERS else None
            await self._database.rows(SQL["notice_sent"], review.id, channel, sent + 1, again)
        return not error

    async def _deliver(self, name: str, workspace: str, notice: Notice) -> str | None:
        """Deliver a notice to a channel. Returns the error, if any."""
        channel = self._runtime.configuration.notify.get(name)
        if channel is None or not channel.serves(workspace):
            return f"roundel.yaml has no channel {name} under `notify` for the workspace {workspace}."
        if not (url := os.environ.get(channel.url_env, "").strip()):
            return f"Set {channel.url_env} for the review service."
        return await asyncio.get_running_loop().run_in_executor(self._threads, send, url, channel.url_env, notice)


def send(url: str, variable: str, notice: Notice) -> str | None:
    """Send a notice to an Apprise URL, which came from `variable`. Returns the error, if any."""
    import apprise  # It takes a second to load, and many deployments have no channel.

    apprise.logger.propagate = False  # Its lines can quote a part of the URL, which is a secret.
    look = apprise.AppriseAsset(app_id="Roundel", app_desc="Roundel", image_url_mask="", image_url_logo="")
    services = apprise.Apprise(asset=look)
    if not services.add(url):
        return f"{variable} holds no URL that Apprise knows."
    result = services.notify(notice.body, notice.title, body_format="markdown", timeout=_SEND_SECONDS)
    return None if result else " ".join(entry.message for entry in result.logs()) or result.status.name
