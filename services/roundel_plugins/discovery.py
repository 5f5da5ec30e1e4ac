"""Handles the queries on a workspace's plugins."""

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.plugins import Plugin
from roundel_contracts.requests.plugins import GetPlugin, ListPlugins, ListPluginTools
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_plugins.bundles import BundleStore, page_of
from roundel_plugins.installations import Installations


class PluginQueries:
    def __init__(self, installations: Installations, bundle_store: BundleStore) -> None:
        self._installations = installations
        self._bundle_store = bundle_store

    async def list(self, query: ListPlugins) -> Page[Plugin]:
        return page_of(Page[Plugin], await self._all(query.workspace), query)

    async def get(self, query: GetPlugin) -> Plugin:
        if installed := (await self._installations.of(query.caller.workspace)).get(query.id):
            return installed.view()
        if query.id not in (known := await self._all(query.caller.workspace)):
            raise not_found("plugin", query.id, known)
        return known[query.id]

    async def tools(self, query: ListPluginTools) -> Page[ToolSpec]:
        enabled = (
            each for each in (await self._installations.of(query.workspace)).values() if each.status == "enabled"
        )
        specs = (spec for each in enabled for spec in each.manifest.specs().values())
        return Page[ToolSpec](items=tuple(spec for spec in specs if query.with_actions or not spec.is_action))

    async def _all(self, workspace: str) -> dict[str, Plugin]:
        offered = {
            id: Plugin(status="invalid" if bundle.errors else "available", **dict(bundle))
            for id, bundle in (await self._bundle_store.bundles(workspace)).items()
            if bundle.kind == "plugin"
        }
        return offered | {id: each.view() for id, each in (await self._installations.of(workspace)).items()}
