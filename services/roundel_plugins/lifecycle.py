"""A plugin's lifecycle: available → installed → enabled ⇄ disabled → uninstalled.

After each change, the orchestrator is told which tools and definitions the plugin provides.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.base import Json
from roundel_contracts.events import Payload
from roundel_contracts.events.installations import (
    PluginDisabled,
    PluginEnabled,
    PluginGranted,
    PluginInstalled,
    PluginUninstalled,
    Provision,
)
from roundel_contracts.manifests import Manifest, Permission
from roundel_contracts.plugins import Dependents, Installing, Plugin
from roundel_contracts.problems import Flaw, Refused, Unavailable
from roundel_contracts.records import Head
from roundel_contracts.requests.plugins import FindDependents, GetDependents, GrantPlugin, Provide, SwitchPlugin
from roundel_core.error_messages import invalid, unknown
from roundel_formats.archives import packed
from roundel_plugins.installations import SQL, Installation, Installations, provision_of, stream_of
from roundel_project.packages import Package
from roundel_service.runtime import Runtime

MAX_PLUGINS = 200
"""The most plugins installed in one workspace."""

Decide = Callable[[Mapping[str, Installation]], Awaitable[Payload | None]]


class PluginLifecycle:
    def __init__(self, runtime: Runtime, installations: Installations) -> None:
        self._runtime = runtime
        self._installations = installations

    async def install(self, caller: Caller, package: Package, options: Installing) -> Plugin:
        """Install or upgrade a plugin. Nothing is stored until everything has been checked."""
        manifest, digest = package.bundle.manifest, package.bundle.digest
        assert manifest
        archive = await asyncio.to_thread(packed, package.files)

        async def decide(installed: Mapping[str, Installation]) -> Payload | None:
            old = installed.get(manifest.id)
            if old is None and len(installed) >= MAX_PLUGINS:
                raise Refused(409, "too_many_plugins", f"A workspace holds {MAX_PLUGINS}. Uninstall some.")
            grants = _carried_over(old, manifest) if options.grants is None else _declared(options.grants, manifest)
            if old and old.status == "enabled":
                await self._check(caller, manifest, package.documents)
            await self._runtime.database.rows(SQL["keep_code"], caller.workspace, digest, archive)
            if old and (old.digest, old.grants) == (digest, grants):
                return None
            return PluginInstalled(
                plugin=manifest.id, manifest=manifest, digest=digest, grants=grants, definitions=package.documents
            )

        return await self._change(caller, manifest.id, decide)

    async def switch(self, command: SwitchPlugin) -> Plugin:
        async def decide(installed: Mapping[str, Installation]) -> Payload | None:
            old = _among(installed, command.id)
            if old.status == command.to:
                return None
            if command.to == "enabled":
                await self._check(command.caller, old.manifest, old.definitions)
                return PluginEnabled(plugin=command.id)
            return (PluginDisabled if command.to == "disabled" else PluginUninstalled)(plugin=command.id)

        return await self._change(command.caller, command.id, decide)

    async def grant(self, command: GrantPlugin) -> Plugin:
        async def decide(installed: Mapping[str, Installation]) -> Payload | None:
            old = _among(installed, command.id)
            grants = _declared(command.grants, old.manifest)
            return None if grants == old.grants else PluginGranted(plugin=command.id, grants=grants)

        return await self._change(command.caller, command.id, decide)

    async def dependents(self, query: GetDependents) -> Dependents:
        workspace = query.caller.workspace
        plugin = _among(await self._installations.of(workspace), query.id)
        provision = provision_of(plugin.manifest, plugin.definitions, plugin.seq)
        return await self._runtime.asker.ask(FindDependents(workspace=workspace, provision=provision), timeout=5)

    async def provide_pending(self) -> None:
        """Tell the orchestrator of changes that a replica committed but failed to deliver."""
        await self._installations.projection.catch_up()
        for workspace, plugin in await self._runtime.database.rows(SQL["unprovided"]):
            await self._provide(workspace, plugin)

    async def _change(self, caller: Caller, plugin: str, decide: Decide) -> Plugin:
        await self._commit(caller, decide)
        with suppress(Unavailable):  # It is in force, and the orchestrator is told when it is back.
            await self._provide(caller.workspace, plugin)
        return (await self._installations.last(caller.workspace, plugin)).view()

    async def _commit(self, caller: Caller, decide: Decide) -> None:
        async def at(head: Head) -> tuple[list[Payload], None]:
            event = await decide(await self._installations.of(caller.workspace))
            return [event] if event else [], None

        await self._runtime.transact(stream_of(caller.workspace), caller, at)

    async def _check(self, caller: Caller, manifest: Manifest, documents: tuple[dict[str, Json], ...]) -> None:
        provision = provision_of(manifest, documents, 0)
        command = Provide(caller=caller, provision=provision, documents=documents, check_only=True)
        await self._runtime.asker.ask(command, patience=2)

    async def _provide(self, workspace: str, plugin: str) -> None:
        now = await self._installations.last(workspace, plugin)
        principal, _, via = now.changed_by.partition(" via ")
        caller = Caller(workspace=workspace, principal=principal, via=via or None)
        command = Provide(caller=caller, provision=Provision(plugin=plugin, revision=now.seq))
        if now.status == "enabled":
            provision = provision_of(now.manifest, now.definitions, now.seq)
            command = Provide(caller=caller, provision=provision, documents=now.definitions)
        try:
            await self._runtime.asker.ask(command, timeout=5)
        except Refused as refused:
            if refused.status not in (409, 422) or now.status != "enabled":
                raise
            await self._disable_refused(workspace, now, str(refused))
        else:
            await self._runtime.database.rows(SQL["mark_provided"], workspace, plugin, now.seq)

    async def _disable_refused(self, workspace: str, refused: Installation, reason: str) -> None:
        """Disable a plugin that the orchestrator refused, because the workspace changed after the check."""
        plugin = refused.manifest.id

        async def decide(installed: Mapping[str, Installation]) -> Payload | None:
            return PluginDisabled(plugin=plugin, reason=reason) if installed.get(plugin) == refused else None

        await self._commit(Caller(workspace=workspace, principal=RUNTIME), decide)


def _among(installed: Mapping[str, Installation], plugin: str) -> Installation:
    if plugin not in installed:
        raise Refused(404, "plugin_not_found", f"{unknown('installed plugin', plugin, installed)} Install it first.")
    return installed[plugin]


def _declared(grants: Sequence[Permission], manifest: Manifest) -> tuple[Permission, ...]:
    if strays := [each for each in grants if each not in manifest.permissions]:
        message = f"{manifest.id} does not declare {', '.join(strays)}. Grant only what its manifest asks for."
        raise invalid("invalid_request", [Flaw.at(("grants",), message)])
    return tuple(sorted(set(grants)))


def _carried_over(old: Installation | None, manifest: Manifest) -> tuple[Permission, ...]:
    if old and (more := [each for each in manifest.permissions if each not in old.manifest.permissions]):
        detail = f"Version {manifest.version} also asks for {', '.join(more)}. Say in `grants` what it is to have."
        raise Refused(409, "grant_needed", detail)
    return tuple(each for each in old.grants if each in manifest.permissions) if old else ()
