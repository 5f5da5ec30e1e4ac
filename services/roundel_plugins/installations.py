"""The projection of each workspace's installations, and their code."""

from typing import Literal

from roundel_contracts.base import Contract, Instant, Json
from roundel_contracts.events.installations import (
    InstallationEvent,
    PluginDisabled,
    PluginEnabled,
    PluginGranted,
    PluginInstalled,
    Provision,
)
from roundel_contracts.manifests import Manifest, Permission
from roundel_contracts.plugins import BLOCKED, Plugin
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head, Record
from roundel_core.error_messages import not_found
from roundel_store.database import Connection
from roundel_store.log import Log, Stream
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

_MAX_CACHED = 256


def stream_of(workspace: str) -> str:
    return f"installations_{workspace}"


class Installation(Contract):
    status: Literal["installed", "enabled", "disabled", "uninstalled"]
    manifest: Manifest
    digest: str
    grants: tuple[Permission, ...]
    definitions: tuple[dict[str, Json], ...]
    since: int
    """The `seq` at which the plugin was installed. An upgrade keeps it."""
    seq: int
    reason: str | None = None
    changed_by: str
    changed_at: Instant

    def view(self) -> Plugin:
        return Plugin(id=self.manifest.id, **dict(self))


def provision_of(manifest: Manifest, definitions: tuple[dict[str, Json], ...], revision: int) -> Provision:
    names = tuple(each["name"] for each in definitions)
    return Provision(plugin=manifest.id, revision=revision, tools=tuple(manifest.specs().values()), definitions=names)


class Installations:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._database = log.database
        self._cache: dict[str, tuple[Head, dict[str, Installation]]] = {}
        self.projection = Projection(log, "installations", ["installation.*"], _apply)

    async def of(self, workspace: str) -> dict[str, Installation]:
        """Return a workspace's installations.

        The stream's head is read each time, so a change applies at once everywhere.
        """
        head = await self._log.stream_head(Stream(workspace, stream_of(workspace)))
        if not head.seq:
            return {}
        if (known := self._cache.get(workspace)) and known[0] == head:
            return known[1]
        await self.projection.catch_up()
        found = [Installation.from_bytes(row[0]) for row in await self._database.rows(SQL["installations"], workspace)]
        self._cache[workspace] = known = head, {each.manifest.id: each for each in found}
        if len(self._cache) > _MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        return known[1]

    async def enabled(self, workspace: str, plugin: str) -> Installation:
        found = (await self.of(workspace)).get(plugin)
        if found is None or found.status != "enabled":
            state = "not installed" if found is None else "disabled" if found.status == "disabled" else "not enabled"
            raise Refused(403, BLOCKED, f"The plugin {plugin} is {state} in this workspace. An admin can change that.")
        return found

    async def last(self, workspace: str, plugin: str) -> Installation:
        """Return a plugin's latest state, even if it was uninstalled."""
        await self.projection.catch_up()
        if (stored := await self._database.value(SQL["installation"], workspace, plugin)) is None:
            raise not_found("plugin", plugin)
        return Installation.from_bytes(stored)

    async def code(self, workspace: str, digest: str) -> bytes:
        archive: bytes | None = await self._database.value(SQL["code"], workspace, digest)
        if archive is None:
            raise Refused(409, "plugin_changed", "The plugin's code is gone. Install it again.")
        return archive

    async def drop_unused_code(self) -> None:
        head = await self._log.head()
        await self.projection.catch_up()
        await self._database.rows(SQL["drop_unused_code"], head)


def _evolve(before: Installation | None, record: Record, data: InstallationEvent) -> Installation:
    changes: dict[str, Json] = {"seq": record.seq, "changed_by": record.actor, "changed_at": record.time}
    if isinstance(data, PluginInstalled):
        upgraded = before if before and before.status != "uninstalled" else None
        changes |= {"status": upgraded.status, "since": upgraded.since} if upgraded else {}
        return Installation(**{"status": "installed", "since": record.seq, **dict(data), **changes})
    assert before
    match data:
        case PluginGranted(grants=grants):
            changes |= {"grants": grants}
        case PluginEnabled():
            changes |= {"status": "enabled", "reason": None}
        case PluginDisabled(reason=reason):
            changes |= {"status": "disabled", "reason": reason}
        case _:
            changes |= {"status": "uninstalled", "grants": (), "definitions": (), "reason": None}
    return before.model_copy(update=changes)


async def _apply(connection: Connection, records: list[Record]) -> None:
    for record in (record for record in records if record.payload):
        data = record.event().data
        assert isinstance(data, InstallationEvent)
        key = record.workspace, data.plugin
        stored = await connection.fetchval(SQL["installation"], *key)
        now = _evolve(Installation.from_bytes(stored) if stored else None, record, data)
        digest = None if now.status == "uninstalled" else now.digest
        await connection.execute(SQL["put_installation"], *key, now.seq, digest, now.to_bytes())
        if digest is None:
            await connection.execute(SQL["drop_values"], *key, record.seq)
