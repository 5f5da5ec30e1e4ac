"""`AsyncClient`, which puts the resources together on one connection pool."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Self

import httpx2
from pydantic import RootModel

from roundel.calls import ApiCall, DownloadCall, path
from roundel.connection import http_options
from roundel.event_follower import EventFollower
from roundel.files import File
from roundel.resources.access import AsyncKeysResource, AsyncMembersResource, AsyncTokensResource
from roundel.resources.batches import AsyncBatchesResource
from roundel.resources.composer import AsyncPlansResource, AsyncSavedTeamsResource, AsyncTemplatesResource
from roundel.resources.definitions import AsyncDefinitionsResource
from roundel.resources.documents import AsyncDocumentsResource
from roundel.resources.graph import AsyncGraphResource
from roundel.resources.memories import AsyncMemoriesResource
from roundel.resources.plugins import AsyncMarketplaceResource, AsyncPluginsResource
from roundel.resources.reviews import AsyncGrantsResource, AsyncReviewsResource
from roundel.resources.runs import AsyncRunsResource
from roundel.resources.schedules import AsyncSchedulesResource
from roundel.resources.signals import AsyncSignalsResource
from roundel.resources.snapshots import AsyncSnapshotsResource
from roundel.resources.transport import AsyncTransport
from roundel.resources.webhooks import AsyncWebhooksResource
from roundel.resources.workspaces import AsyncPresenceResource, AsyncWorkspacesResource
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.history import Grouping, UsageRow
from roundel_contracts.models import ModelView
from roundel_contracts.records import CloudEvent
from roundel_contracts.search import ThreadSummary
from roundel_contracts.views import HandoffView, Page, StrategyView, ThreadMessage
from roundel_values.attachments import AttachmentRef


class AsyncClient(AsyncTransport):
    """A client of the gateway. Arguments that are left out come from `ROUNDEL_*` variables.

    Without those, it uses the `roundel dev` of the project at `near`, by default this folder.
    A request that is safe to repeat is retried for `retry_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        workspace: str | None = None,
        *,
        retry_seconds: float = 20,
        near: Path | None = None,
    ) -> None:
        super().__init__(httpx2.AsyncClient(**http_options(url, api_key, workspace, near)), retry_seconds)
        reviews, runs = self._reviews_and_runs()
        self.runs = runs
        self.batches = AsyncBatchesResource(self)
        self.reviews = reviews
        self.grants = AsyncGrantsResource(self)
        self.schedules = AsyncSchedulesResource(self)
        self.signals = AsyncSignalsResource(self)
        self.templates = AsyncTemplatesResource(self)
        self.plans = AsyncPlansResource(self, runs)
        self.saved_teams = AsyncSavedTeamsResource(self, runs)
        self.memories = AsyncMemoriesResource(self)
        self.snapshots = AsyncSnapshotsResource(self)
        self.graph = AsyncGraphResource(self)
        self.documents = AsyncDocumentsResource(self)
        self.plugins = AsyncPluginsResource(self)
        self.marketplace = AsyncMarketplaceResource(self)
        self.definitions = AsyncDefinitionsResource(self)
        self.workspaces = AsyncWorkspacesResource(self)
        self.members = AsyncMembersResource(self)
        self.keys = AsyncKeysResource(self)
        self.tokens = AsyncTokensResource(self)
        self.presence = AsyncPresenceResource(self)
        self.webhooks = AsyncWebhooksResource(self)

    def _reviews_and_runs(self) -> tuple[AsyncReviewsResource, AsyncRunsResource]:
        """The pytest fixture's client overrides this, with resources that skip time."""
        reviews = AsyncReviewsResource(self)
        return reviews, AsyncRunsResource(self, reviews)

    def events(self, after: int | str = 0, *, type: str | None = None) -> AsyncIterator[CloudEvent]:
        """Follow the workspace's whole log after a position, and then live. `type` may be a glob."""
        return self.follow(EventFollower("/v1/events", after, type, ends=False))

    def tools(self) -> AsyncIterator[ToolSpec]:
        """List the tools that runs can call."""
        return self.pages(ApiCall("GET", "/v1/tools", Page[ToolSpec]))

    def models(self) -> AsyncIterator[ModelView]:
        """List the models, with their windows, prices and health."""
        return self.pages(ApiCall("GET", "/v1/models", Page[ModelView]))

    def strategies(self) -> AsyncIterator[StrategyView]:
        """List the strategies, with the members and keys that each takes."""
        return self.pages(ApiCall("GET", "/v1/strategies", Page[StrategyView]))

    def handoffs(self, *, status: str | None = None, run: str | None = None) -> AsyncIterator[HandoffView]:
        """List handoffs, oldest first."""
        return self.pages(ApiCall("GET", "/v1/handoffs", Page[HandoffView], {"status": status, "run": run}))

    def threads(self, *, target: str | None = None) -> AsyncIterator[ThreadSummary]:
        """List threads, the latest first. With a `target`, only that definition's runs count."""
        return self.pages(ApiCall("GET", "/v1/threads", Page[ThreadSummary], {"target": target}))

    def thread(self, id: str) -> AsyncIterator[ThreadMessage]:
        """List the messages of a thread's conversation, oldest first."""
        return self.pages(ApiCall("GET", path("threads", id, "/messages"), Page[ThreadMessage]))

    async def download(self, file: File | Mapping[str, Json] | str) -> bytes:
        """Fetch the bytes of an attachment in a run's input, output or events. Pass the attachment, or its url."""
        url = file if isinstance(file, str) else file.url if isinstance(file, File) else file["url"]
        if not (reference := AttachmentRef.from_url(url)):
            raise ValueError(f"{url[:100]!r} is not the url of a stored attachment, which begins with attachment:.")
        return (await self.send(DownloadCall("GET", path("attachments", reference.sha256), RootModel[bytes]))).root

    def usage(
        self,
        by: Grouping | Sequence[Grouping] = "day",
        *,
        run: str | None = None,
        target: str | None = None,
        model: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> AsyncIterator[UsageRow]:
        """Add up model calls, tokens and cost, grouped `by` run, target, model or day."""
        query = {"by": by if isinstance(by, str) else ",".join(by), "run": run, "target": target, "model": model}
        days = {name: str(day) for name, day in (("since", since), ("until", until)) if day is not None}
        return self.pages(ApiCall("GET", "/v1/usage", Page[UsageRow], query | days))

    async def close(self) -> None:
        """Close the client's connections. Leaving a `with` block does the same."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
