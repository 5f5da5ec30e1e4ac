"""Handles the requests on bundles: list, import, export, install and clone."""

import asyncio
import json
import re
from base64 import b64encode
from collections.abc import Sequence

from roundel_contracts.access import RANK, Caller
from roundel_contracts.base import Json
from roundel_contracts.definitions import document_of
from roundel_contracts.plugins import Bundle, Installed, Installing, Plugin
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests import ApplyDefinitions, Done, GetDefinition
from roundel_contracts.requests import plugins as requests
from roundel_contracts.views import Applied, Page, StoredDefinition
from roundel_core import validation
from roundel_core.error_messages import invalid
from roundel_formats.archives import Files, packed
from roundel_plugins.bundles import BundleStore, page_of, require_valid
from roundel_plugins.installations import Installations
from roundel_plugins.lifecycle import PluginLifecycle
from roundel_project.packages import BUNDLE_FILE, PLUGIN_FILE, Package, package_of
from roundel_project.sources import MARKDOWN, YAML
from roundel_project.text import decode
from roundel_service.runtime import Runtime
from roundel_values.json_values import parse


class Marketplace:
    def __init__(
        self, runtime: Runtime, bundle_store: BundleStore, installations: Installations, lifecycle: PluginLifecycle
    ) -> None:
        self._asker = runtime.asker
        self._bundle_store = bundle_store
        self._installations = installations
        self._lifecycle = lifecycle

    async def list(self, query: requests.ListBundles) -> Page[Bundle]:
        return page_of(Page[Bundle], await self._bundle_store.bundles(query.workspace), query)

    async def get(self, query: requests.GetBundle) -> Bundle:
        return (await self._bundle_store.package(query.caller.workspace, query.id)).bundle

    async def import_bundle(self, command: requests.ImportBundle) -> Bundle:
        package = await self._bundle_store.unpack(command.archive)
        if not command.check_only:
            await self._bundle_store.add(command.caller.workspace, require_valid(package))
        return package.bundle

    async def delete(self, command: requests.DeleteBundle) -> Done:
        await self._bundle_store.remove(command.caller.workspace, command.id)
        return Done()

    async def upload(self, command: requests.UploadPlugin) -> Plugin:
        package = _checked(await self._bundle_store.unpack(command.archive), command.options, only_a_plugin=True)
        return await self._lifecycle.install(command.caller, package, command.options)

    async def install(self, command: requests.InstallBundle) -> Installed:
        caller, options = command.caller, command.options
        package = await self._bundle_store.package(
            caller.workspace, command.id, "plugin" if command.only_a_plugin else "bundle"
        )
        if _checked(package, options, command.only_a_plugin).bundle.kind == "plugin":
            _require_an_admin(caller)
            return Installed(bundle=package.bundle, plugin=await self._lifecycle.install(caller, package, options))
        if not options.replace and (differing := await self._differing(caller.workspace, package.documents)):
            detail = f"This workspace has other definitions called {', '.join(differing)}."
            raise Refused(409, "name_taken", f"{detail} Install with `replace`, or clone the bundle.")
        return Installed(bundle=package.bundle, definitions=await self._apply(caller, package.documents))

    async def clone(self, command: requests.CloneBundle) -> Installed:
        """Copy a plugin into the marketplace, or store a team or workflow with the definitions that it needs."""
        caller, to = command.caller, command.to
        package = require_valid(await self._bundle_store.package(caller.workspace, command.id))
        if package.bundle.kind == "plugin":
            _require_an_admin(caller)
            if to in await self._bundle_store.bundles(caller.workspace):
                raise Refused(409, "name_taken", f"There is a bundle {to} already. Choose another id.")
            copy = require_valid(await asyncio.to_thread(lambda: package_of(_renamed(package.files, command.id, to))))
            await self._bundle_store.add(caller.workspace, copy)
            return Installed(bundle=copy.bundle)
        if await self._stored(caller.workspace, to):
            raise Refused(409, "name_taken", f"There is a definition {to} already. Choose another name.")
        documents = [each | {"name": to} for each in package.documents if each["name"] == command.id]
        for each in package.documents:
            if each["name"] != command.id and not await self._stored(caller.workspace, each["name"]):
                documents.append(each)
        return Installed(bundle=package.bundle, definitions=await self._apply(caller, documents))

    async def export(self, query: requests.ExportBundle) -> requests.Archive:
        workspace = query.caller.workspace
        installed = (await self._installations.of(workspace)).get(query.id)
        if installed and query.kind in (None, "plugin"):
            archive = await self._installations.code(workspace, installed.digest)
        else:
            stored = await self._stored(workspace, query.id)
            if stored and stored.kind in ((query.kind,) if query.kind else ("team", "workflow")):
                files = await self._bundled(query.caller, stored)
            else:
                files = require_valid(await self._bundle_store.package(workspace, query.id)).files
            archive = await asyncio.to_thread(packed, files)
        return requests.Archive(base64=(await asyncio.to_thread(b64encode, archive)).decode())

    async def _bundled(self, caller: Caller, root: StoredDefinition) -> Files:
        """Bundle a definition with all that it names, except built-in definitions and those of plugins."""
        installed = (await self._installations.of(caller.workspace)).values()
        seen = {root.name, *(it["name"] for each in installed if each.status == "enabled" for it in each.definitions)}
        used = [root.definition]
        for definition in used:
            for name in sorted(validation.names_used(definition) - seen):
                seen.add(name)
                if stored := await self._stored(caller.workspace, name):
                    used.append(stored.definition)
        about = {"id": root.name, "version": f"{root.version}.0.0", "description": root.definition.description[:4000]}
        manifest = about | {"author": root.stored_by[:200], "definitions": [*map(document_of, used)]}
        return {BUNDLE_FILE: json.dumps(manifest, indent=2, ensure_ascii=False).encode()}

    async def _apply(self, caller: Caller, documents: Sequence[dict[str, Json]]) -> tuple[Applied, ...]:
        try:
            return (
                await self._asker.ask(ApplyDefinitions(caller=caller, documents=tuple(documents)), patience=2)
            ).items
        except Refused as refused:
            if not (flaws := refused.problem.errors):
                raise
            named = [Flaw.at((documents[int(it.path[1])]["name"], *it.path[2:]), it.message) for it in flaws]
            raise invalid(refused.code, named) from None

    async def _differing(self, workspace: str, documents: Sequence[dict[str, Json]]) -> Sequence[str]:
        found = [(await self._stored(workspace, each["name"]), validation.parse(each)[0]) for each in documents]
        return [old.name for old, new in found if old and new and old.definition.to_bytes() != new.to_bytes()]

    async def _stored(self, workspace: str, name: str) -> StoredDefinition | None:
        try:
            return await self._asker.ask(GetDefinition(workspace=workspace, name=name), patience=2)
        except Refused as refused:
            if refused.status != 404:
                raise
            return None


def _checked(package: Package, options: Installing, only_a_plugin: bool) -> Package:
    bundle = require_valid(package).bundle
    if only_a_plugin and bundle.kind != "plugin":
        raise Refused(422, "not_a_plugin", f"{bundle.id} is a {bundle.kind}. Install it through the marketplace.")
    if options.digest not in (None, bundle.digest):
        raise Refused(409, "bundle_changed", f"{bundle.id} has changed since it was shown. Look at it again.")
    return package


def _require_an_admin(caller: Caller) -> None:
    if RANK[caller.role] < RANK["admin"]:
        raise Refused(403, "forbidden", f"A plugin needs the role admin or above, and the key has {caller.role}.")


def _renamed(files: Files, old: str, new: str) -> Files:
    """Give a plugin a new id, also where its definitions name its tools and actions."""
    names_it = re.compile(rf"""(\bplugin["']?\s*:\s*["']?){old}(?![\w-])|(?<![\w-]){old}(?=__)""")
    texts = {
        name: names_it.sub(lambda found: (found[1] or "") + new, decode(content)[0]).encode()
        for name, content in files.items()
        if name.lower().startswith(("agents/", "teams/", "workflows/")) and name.lower().endswith(MARKDOWN + YAML)
    }
    manifest = parse(decode(files[PLUGIN_FILE])[0]) | {"id": new}
    return {**files, **texts, PLUGIN_FILE: json.dumps(manifest, indent=2, ensure_ascii=False).encode()}
