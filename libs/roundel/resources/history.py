"""The requests on a run's log as a whole, and on usage. Both clients send these."""

from collections.abc import Mapping, Sequence
from datetime import date

import httpx2
from pydantic import RootModel

from roundel.building import Built
from roundel.calls import Call, Download, Harmless, documents_of, once, path
from roundel_contracts.base import Json
from roundel_contracts.checkpoints import Checkpoint, CheckpointContents
from roundel_contracts.history import Erasure, Grouping, Rebuilt, UsageRow, Verification
from roundel_contracts.views import Page, RunView

Definitions = Sequence[Built | Mapping[str, Json]]


class _Upload(Call[RunView]):
    repeatable = True

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        return http.build_request(self.method, self.path, content=self.body, headers=self.headers)


class _Slow(Call[Page[Rebuilt]]):
    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        request = super().request(http, after)
        request.extensions["timeout"]["read"] = None
        return request


def fork(id: str, at: int, definitions: Definitions, key: str | None, **changes: Json) -> Call[RunView]:
    body = {"at": at, "uses": documents_of(definitions), **{k: v for k, v in changes.items() if v is not None}}
    return Call("POST", path("runs", id, "/fork"), RunView, body=body, headers=once(key))


def retry(id: str, latest: bool, model: str | None) -> Call[RunView]:
    return Harmless("POST", path("runs", id, "/retry"), RunView, body={"latest": latest, "model": model})


def verify(id: str, head: str | None) -> Call[Verification]:
    return Call("GET", path("runs", id, "/verify"), Verification, {"head": head})


def export(id: str) -> Call[RootModel[bytes]]:
    return Download("GET", path("runs", id, "/export"), RootModel[bytes])


def import_(export: bytes) -> Call[RunView]:
    return _Upload("POST", "/v1/runs/import", RunView, body=export, headers={"Content-Type": "application/jsonl"})


def erase(id: str) -> Call[Erasure]:
    return Call("DELETE", path("runs", id), Erasure)


def usage(by: Grouping | Sequence[Grouping], **filters: str | date | None) -> Call[Page[UsageRow]]:
    query = {name: None if value is None else str(value) for name, value in filters.items()}
    return Call("GET", "/v1/usage", Page[UsageRow], {"by": by if isinstance(by, str) else ",".join(by), **query})


def rebuild(service: str | None) -> Call[Page[Rebuilt]]:
    return _Slow("POST", "/v1/projections/rebuild", Page[Rebuilt], {"service": service})


def checkpoints() -> Call[Page[CheckpointContents]]:
    return Call("GET", "/v1/checkpoints", Page[CheckpointContents])


def latest_checkpoint() -> Call[Checkpoint]:
    return Call("GET", "/v1/checkpoints/latest", Checkpoint)
