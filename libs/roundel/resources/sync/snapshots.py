# Generated from libs/roundel/resources/snapshots.py by `make format`. Do not edit.
"""`client.snapshots`."""

from collections.abc import Iterator

import httpx2
from pydantic import RootModel

from roundel.calls import ApiCall, DownloadCall, idempotency_header, path
from roundel.resources.sync.transport import Transport
from roundel_contracts.memories import Change, Memory, Restored, Snapshot
from roundel_contracts.views import Page


class _ImportCall(ApiCall[Snapshot]):
    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        headers = {"Content-Type": "application/jsonl"}
        return http.build_request(self.method, self.path, content=self.body, headers=headers, timeout=130)


class SnapshotsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def take(self, label: str = "", *, id: str | None = None) -> Snapshot:
        """Take a snapshot of the memories. If one of this `id` exists, return that one instead."""
        body, headers = {"id": id, "label": label}, idempotency_header()
        return self._transport.send(ApiCall("POST", "/v1/snapshots", Snapshot, body=body, headers=headers))

    def get(self, id: str) -> Snapshot:
        """Fetch a snapshot's description."""
        return self._transport.send(ApiCall("GET", path("snapshots", id), Snapshot))

    def memories(self, id: str) -> Iterator[Memory]:
        """List the memories in a snapshot."""
        return self._transport.pages(ApiCall("GET", path("snapshots", id, "/memories"), Page[Memory]))

    def compare(self, id: str, to: str | None = None) -> Iterator[Change]:
        """List what changed from a snapshot to the snapshot `to`, or to now."""
        return self._transport.pages(ApiCall("GET", path("snapshots", id, "/changes"), Page[Change], {"to": to}))

    def export(self, id: str) -> bytes:
        """Export a snapshot as JSON SourceLines, for `import_`."""
        return (self._transport.send(DownloadCall("GET", path("snapshots", id, "/export"), RootModel[bytes]))).root

    def import_(self, export: bytes) -> Snapshot:
        """Import an exported snapshot. No memory changes until it is restored."""
        return self._transport.send(_ImportCall("POST", "/v1/snapshots/import", Snapshot, body=export))

    def restore(self, id: str) -> Restored:
        """Put a snapshot's memories back. What was there is kept as the snapshot `undo`."""
        return self._transport.send(ApiCall("POST", path("snapshots", id, "/restore"), Restored))

    def delete(self, id: str) -> None:
        """Delete a snapshot."""
        self._transport.send(ApiCall("DELETE", path("snapshots", id), RootModel[None]))

    def list(self) -> Iterator[Snapshot]:
        """List snapshots, newest first."""
        return self._transport.pages(ApiCall("GET", "/v1/snapshots", Page[Snapshot]))
