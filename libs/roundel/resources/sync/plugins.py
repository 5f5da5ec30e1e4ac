# Generated from libs/roundel/resources/plugins.py by `make format`. Do not edit.
"""`client.plugins` and `client.marketplace`. What a plugin's own code imports is `roundel.plugin`."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

from pydantic import RootModel

from roundel.calls import LONGEST_WAIT_SECONDS, ApiCall, DownloadCall, UploadCall, idempotency_header, path
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.plugins import ActionResult, Bundle, BundleKind, Dependents, Installed, Plugin
from roundel_contracts.views import Page

Archive: TypeAlias = bytes | PathLike[str]
"""A .tar.gz or a .zip: its bytes, or its path."""


def _content(archive: Archive) -> bytes:
    return archive if isinstance(archive, bytes) else Path(archive).read_bytes()


class PluginsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> Iterator[Plugin]:
        """List the installed, available and invalid plugins, by id."""
        return self._transport.pages(ApiCall("GET", "/v1/plugins", Page[Plugin]))

    def get(self, id: str) -> Plugin:
        """Fetch a plugin's description and state."""
        return self._transport.send(ApiCall("GET", path("plugins", id), Plugin))

    def dependents(self, id: str) -> Dependents:
        """Fetch the definitions, schedules and hooks that cannot run while a plugin is disabled or uninstalled."""
        return self._transport.send(ApiCall("GET", path("plugins", id, "/dependents"), Dependents))

    def install(
        self, source: str | Archive, grants: Sequence[str] | None = None, *, digest: str | None = None
    ) -> Plugin:
        """Install or upgrade a plugin: an available one by its id, or an archive as bytes or a `Path`."""
        if isinstance(source, str):
            body = {"grants": grants, "digest": digest}
            return self._transport.send(ApiCall("POST", path("plugins", source, "/install"), Plugin, body=body))
        query = {} if grants is None else {"grant": [*grants] or ""}
        return self._transport.send(UploadCall("POST", "/v1/plugins", Plugin, query, _content(source)))

    def enable(self, id: str) -> Plugin:
        """Enable an installed plugin."""
        return self._transport.send(ApiCall("POST", path("plugins", id, "/enable"), Plugin))

    def disable(self, id: str) -> Plugin:
        """Disable a plugin, and leave it installed."""
        return self._transport.send(ApiCall("POST", path("plugins", id, "/disable"), Plugin))

    def grant(self, id: str, grants: Sequence[str]) -> Plugin:
        """Set all the permissions that a plugin has. Those that are not listed are revoked."""
        return self._transport.send(ApiCall("PUT", path("plugins", id, "/grants"), Plugin, body={"grants": grants}))

    def uninstall(self, id: str) -> None:
        """Uninstall a plugin."""
        self._transport.send(ApiCall("DELETE", path("plugins", id), RootModel[None]))

    def run(
        self,
        id: str,
        action: str,
        args: Mapping[str, Json] | None = None,
        *,
        wait: float = 60,
        idempotency_key: str | None = None,
    ) -> ActionResult:
        """Run a plugin's action. The result is `pending` if it needs a person or outlasts `wait`, at most 60 s."""
        where = path("plugins", id, f"/actions/{quote(action, safe='')}")
        query, body = {"wait": min(wait, LONGEST_WAIT_SECONDS)}, {"args": dict(args or {})}
        return self._transport.send(
            ApiCall("POST", where, ActionResult, query, body, idempotency_header(idempotency_key))
        )


class MarketplaceResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> Iterator[Bundle]:
        """List the marketplace's bundles."""
        return self._transport.pages(ApiCall("GET", "/v1/marketplace", Page[Bundle]))

    def get(self, id: str) -> Bundle:
        """Fetch a bundle's description."""
        return self._transport.send(ApiCall("GET", path("marketplace", id), Bundle))

    def export(self, id: str, kind: BundleKind | None = None) -> bytes:
        """Export an installed plugin, a stored team or workflow, or a bundle, as a .tar.gz."""
        call = DownloadCall("GET", path("marketplace", id, "/export"), RootModel[bytes], {"kind": kind})
        return self._transport.send(call).root

    def validate(self, archive: Archive) -> Bundle:
        """Check an archive, and return what it holds and asks for, with its `errors`."""
        return self._transport.send(UploadCall("POST", "/v1/marketplace/validate", Bundle, body=_content(archive)))

    def import_(self, archive: Archive) -> Bundle:
        """Add an archive to the marketplace, without installing it."""
        return self._transport.send(UploadCall("POST", "/v1/marketplace", Bundle, body=_content(archive)))

    def install(
        self, id: str, grants: Sequence[str] | None = None, *, replace: bool = False, digest: str | None = None
    ) -> Installed:
        """Install a bundle in the workspace."""
        body = {"grants": grants, "replace": replace, "digest": digest}
        return self._transport.send(ApiCall("POST", path("marketplace", id, "/install"), Installed, body=body))

    def clone(self, id: str, to: str) -> Installed:
        """Copy a bundle under the name `to`."""
        return self._transport.send(ApiCall("POST", path("marketplace", id, "/clone"), Installed, body={"id": to}))

    def delete(self, id: str) -> None:
        """Delete a bundle from the marketplace."""
        self._transport.send(ApiCall("DELETE", path("marketplace", id), RootModel[None]))
