# Generated from libs/roundel/async_client.py by `make format`. Do not edit.
"""`Client`, which puts the resources together on one connection pool."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Self

import httpx2
from pydantic import RootModel

from roundel.calls import ApiCall, DownloadCall, path
from roundel.connection import http_options
from roundel.event_follower import EventFollower
from roundel.files import File
from roundel.resources.sync.access import KeysResource, MembersResource, TokensResource
from roundel.resources.sync.batches import BatchesResource
from roundel.resources.sync.composer import PlansResource, SavedTeamsResource, TemplatesResource
from roundel.resources.sync.definitions import DefinitionsResource
from roundel.resources.sync.documents import DocumentsResource
from roundel.resources.sync.graph import GraphResource
from roundel.resources.sync.memories import MemoriesResource
from roundel.resources.sync.plugins import MarketplaceResource, PluginsResource
from roundel.resources.sync.reviews import GrantsResource, ReviewsResource
from roundel.resources.sync.runs import RunsResource
from roundel.resources.sync.schedules import SchedulesResource
from roundel.resources.sync.signals import SignalsResource
from roundel.resources.sync.snapshots import SnapshotsResource
from roundel.resources.sync.transport import Transport
from roundel.resources.sync.webhooks import WebhooksResource
from roundel.resources.sync.workspaces import PresenceResource, WorkspacesResource
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.history import Grouping, UsageRow
from roundel_contracts.models import ModelView
from roundel_contracts.records import CloudEvent
from roundel_contracts.search import ThreadSummary
from roundel_contracts.views import HandoffView, Page, StrategyView, ThreadMessage
from roundel_values.attachments import AttachmentRef


class Client(Transport):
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
        super().__init__(httpx2.Client(**http_options(url, api_key, workspace, near)), retry_seconds)
        reviews, runs = self._reviews_and_runs()
        self.runs = runs
        self.batches = BatchesResource(self)
        self.reviews = reviews
        self.grants = GrantsResource(self)
        self.schedules = SchedulesResource(self)
        self.signals = SignalsResource(self)
        self.templates = TemplatesResource(self)
        self.plans = PlansResource(self, runs)
        self.saved_teams = SavedTeamsResource(self, runs)
        self.memories = MemoriesResource(self)
        self.snapshots = SnapshotsResource(self)
        self.graph = GraphResource(self)
        self.documents = DocumentsResource(self)
        self.plugins = PluginsResource(self)
        self.marketplace = MarketplaceResource(self)
        self.definitions = DefinitionsResource(self)
        self.workspaces = WorkspacesResource(self)
        self.members = MembersResource(self)
        self.keys = KeysResource(self)
        self.tokens = TokensResource(self)
        self.presence = PresenceResource(self)
        self.webhooks = WebhooksResource(self)

    def _reviews_and_runs(self) -> tuple[ReviewsResource, RunsResource]:
        """The pytest fixture's client overrides this, with resources that skip time."""
        reviews = ReviewsResource(self)
        return reviews, RunsResource(self, reviews)

    def events(self, after: int | str = 0, *, type: str | None = None) -> Iterator[CloudEvent]:
        """Follow the workspace's whole log after a position, and then live. `type` may be a glob."""
        return self.follow(EventFollower("/v1/events", after, type, ends=False))

    def tools(self) -> Iterator[ToolSpec]:
        """List the tools that runs can call."""
        return self.pages(ApiCall("GET", "/v1/tools", Page[ToolSpec]))

    def models(self) -> Iterator[ModelView]:
        """List the models, with their windows, prices and health."""
        return self.pages(ApiCall("GET", "/v1/models", Page[ModelView]))

    def strategies(self) -> Iterator[StrategyView]:
        """List the strategies, with the members and keys that each takes."""
        return self.pages(ApiCall("GET", "/v1/strategies", Page[StrategyView]))

    def handoffs(self, *, status: str | None = None, run: str | None = None) -> Iterator[HandoffView]:
        """List handoffs, oldest first."""
        return self.pages(ApiCall("GET", "/v1/handoffs", Page[HandoffView], {"status": status, "run": run}))

    def threads(self, *, target: str | None = None) -> Iterator[ThreadSummary]:
        """List threads, the latest first. With a `target`, only that definition's runs count."""
        return self.pages(ApiCall("GET", "/v1/threads", Page[ThreadSummary], {"target": target}))

    def thread(self, id: str) -> Iterator[ThreadMessage]:
        """List the messages of a thread's conversation, oldest first."""
        return self.pages(ApiCall("GET", path("threads", id, "/messages"), Page[ThreadMessage]))

    def download(self, file: File | Mapping[str, Json] | str) -> bytes:
        """Fetch the bytes of an attachment in a run's input, output or events. Pass the attachment, or its url."""
        url = file if isinstance(file, str) else file.url if isinstance(file, File) else file["url"]
        if not (reference := AttachmentRef.from_url(url)):
            raise ValueError(f"{url[:100]!r} is not the url of a stored attachment, which begins with attachment:.")
        return self.send(DownloadCall("GET", path("attachments", reference.sha256), RootModel[bytes])).root

    def usage(
        self,
        by: Grouping | Sequence[Grouping] = "day",
        *,
        run: str | None = None,
        target: str | None = None,
        model: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> Iterator[UsageRow]:
        """Add up model calls, tokens and cost, grouped `by` run, target, model or day."""
        query = {"by": by if isinstance(by, str) else ",".join(by), "run": run, "target": target, "model": model}
        days = {name: str(day) for name, day in (("since", since), ("until", until)) if day is not None}
        return self.pages(ApiCall("GET", "/v1/usage", Page[UsageRow], query | days))

    def close(self) -> None:
        """Close the client's connections. Leaving a `with` block does the same."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
