"""The projection of stored definitions, and the queries on it.

A stored definition refers to its attachments. The API returns their bytes inline, so that it can be applied anywhere.
"""

from collections.abc import Collection, Mapping, Sequence

from pydantic import TypeAdapter

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Definition, Team
from roundel_contracts.events.installations import DefinitionsProvided, Provision
from roundel_contracts.events.workspace import DefinitionClaimed, DefinitionDeleted, DefinitionStored, TriggerRetired
from roundel_contracts.origins import Origin
from roundel_contracts.problems import Refused
from roundel_contracts.records import Record
from roundel_contracts.requests import GetDefinition, ListDefinitions, ListVersions
from roundel_contracts.views import Page, StoredDefinition
from roundel_core.error_messages import not_found
from roundel_service.attachments import Attachments
from roundel_store.database import Connection, Row
from roundel_store.encryption import decrypt, encrypt
from roundel_store.log import Log
from roundel_store.projections import Projection
from roundel_store.statements import statements
from roundel_values.attachments import SCHEME
from roundel_values.digits import decode

MAX_DEFINITIONS = 10_000
"""The most definitions in one workspace."""

SQL = statements(__file__)
_DEFINITION = TypeAdapter[Agent | Team](Definition)
_SCHEME = SCHEME.encode()


def stream_of(workspace: str) -> str:
    """Name the one stream of a workspace's definitions, so that references between them are checked atomically."""
    return f"definitions_{workspace}"


class WorkspaceDefinitions(dict[str, StoredDefinition]):
    """A workspace's latest definitions by name, and what its plugins provide."""

    def __init__(self, definitions: Mapping[str, StoredDefinition], provisions: Mapping[str, Provision]) -> None:
        super().__init__(definitions)
        self.provisions = dict(provisions)

    def without(self, names: Collection[str]) -> "WorkspaceDefinitions":
        return WorkspaceDefinitions({name: each for name, each in self.items() if name not in names}, self.provisions)

    def plugin_of(self, name: str) -> str | None:
        return next((plugin for plugin, each in self.provisions.items() if name in each.definitions), None)

    def with_plugin_tools(self, shared: Mapping[str, ToolSpec]) -> Mapping[str, ToolSpec]:
        """Return the shared tools and this workspace's plugins' tools. A shared tool wins a clash of names."""
        own = {spec.name: spec for each in self.provisions.values() for spec in each.tools}
        return {**own, **shared} if own else shared


class DefinitionStore:
    """Reads the stored versions of each workspace's definitions."""

    def __init__(self, log: Log, attachments: Attachments) -> None:
        self._attachments = attachments
        self._database = log.database
        self.projection = Projection(log, "definitions", ["definition.*"], _apply)

    async def latest(self, workspace: str) -> WorkspaceDefinitions:
        rows = await self._database.rows(SQL["latest_with_provisions"], workspace)
        provisions = {row["name"]: Provision.from_bytes(row["provision"]) for row in rows if row["provision"]}
        return WorkspaceDefinitions({row["name"]: _stored(row) for row in rows if row["definition"]}, provisions)

    async def last_versions(self, workspace: str, names: Collection[str]) -> dict[str, int]:
        return {row[0]: row[1] for row in await self._database.rows(SQL["last_versions"], workspace, list(names))}

    async def last_from_files(
        self, workspace: str, names: Collection[str], by: str | None
    ) -> dict[str, StoredDefinition]:
        """Return each name's last version that has an origin or was stored `by` that principal, even if deleted."""
        rows = await self._database.rows(SQL["last_from_files"], workspace, list(names), by)
        return {row["name"]: _stored(row) for row in rows}

    async def version(self, workspace: str, name: str, version: int) -> StoredDefinition:
        rows = await self._database.rows(SQL["definition_versions"], workspace, name, version - 1, 1)
        if not rows:
            raise Refused(404, "version_not_found", f"{name} has no version {version}. Leave it out for the latest.")
        return _stored(rows[0])

    async def get(self, query: GetDefinition) -> StoredDefinition:
        await self.projection.catch_up()
        rows = await self._database.rows(SQL["latest_definitions"], query.workspace, [query.name], "", 1)
        if not rows:
            raise not_found("definition", query.name, await self.latest(query.workspace))
        return (await self._to_views(query.workspace, rows))[0]

    async def list(self, query: ListDefinitions) -> Page[StoredDefinition]:
        await self.projection.catch_up()
        rows = await self._database.rows(SQL["latest_definitions"], query.workspace, None, query.after, query.limit + 1)
        items = await self._to_views(query.workspace, rows[: query.limit])
        return Page[StoredDefinition](items=items, next=items[-1].name if len(rows) > query.limit else None)

    async def versions(self, query: ListVersions) -> Page[StoredDefinition]:
        await self.projection.catch_up()
        arguments = (query.workspace, query.name, query.after or 0, query.limit + 1)
        rows = await self._database.rows(SQL["definition_versions"], *arguments)
        if not rows and not query.after:
            raise not_found("definition", query.name)
        items = await self._to_views(query.workspace, rows[: query.limit])
        return Page[StoredDefinition](items=items, next=str(items[-1].version) if len(rows) > query.limit else None)

    async def _to_views(self, workspace: str, rows: Sequence[Row]) -> tuple[StoredDefinition, ...]:
        provisions = [Provision.from_bytes(row[0]) for row in await self._database.rows(SQL["provisions"], workspace)]
        plugins = {name: each.plugin for each in provisions for name in each.definitions}
        found = [_stored(row, plugins.get(row["name"])) for row in rows]
        return tuple([await with_inline_attachments(self._attachments, workspace, each) for each in found])


def _stored(row: Row, plugin: str | None = None) -> StoredDefinition:
    edited_from = None if row["origin"] or plugin else row.get("last_origin")
    definition = _DEFINITION.validate_python(decode(decrypt(row["definition"])))
    return StoredDefinition(
        name=row["name"],
        kind=definition.kind,
        version=row["version"],
        definition=definition,
        stored_at=row["stored_at"],
        stored_by=row["stored_by"],
        origin=row["origin"] and Origin.from_bytes(row["origin"]),
        retired=row["retired"],
        edited_from=edited_from and Origin.from_bytes(edited_from),
        plugin=plugin,
    )


async def _apply(connection: Connection, records: list[Record]) -> None:
    rows: list[tuple[object, ...]] = []
    for record in records:
        match record.event().data:
            case DefinitionStored(version=version, definition=definition, origin=origin):
                columns = (
                    version,
                    encrypt(definition.to_bytes()),
                    record.time,
                    record.actor,
                    origin and origin.to_bytes(),
                )
                rows.append((record.workspace, definition.name, record.seq, *columns))
            case DefinitionDeleted(name=name):
                rows.append((record.workspace, name, record.seq, None, None, record.time, record.actor, None))
            case DefinitionClaimed() | TriggerRetired() as data:
                await connection.executemany(SQL["add_definition"], rows)  # The version may be among these.
                rows.clear()
                amended = (data.origin.to_bytes(), False) if isinstance(data, DefinitionClaimed) else (None, True)
                await connection.execute(SQL["amend_definition"], record.workspace, data.name, *amended)
            case DefinitionsProvided() as data:
                await connection.execute(SQL["put_provision"], record.workspace, data.plugin, data.to_bytes())
    await connection.executemany(SQL["add_definition"], rows)


def holder_of(workspace: str, name: str) -> str:
    """Name the holder that keeps the attachments of all of a definition's versions until it is deleted."""
    return f"definition {workspace} {name}"


async def with_references(attachments: Attachments, workspace: str, definition: Agent | Team) -> Agent | Team:
    if b"data:" not in (written := definition.to_bytes()) and _SCHEME not in written:
        return definition
    value = await attachments.retain(workspace, holder_of(workspace, definition.name), decode(written))
    return type(definition).model_validate(value)


async def with_inline_attachments(
    attachments: Attachments, workspace: str, stored: StoredDefinition
) -> StoredDefinition:
    if _SCHEME not in (written := stored.definition.to_bytes()):
        return stored
    value = await attachments.inline(workspace, decode(written))
    return stored.model_copy(update={"definition": type(stored.definition).model_validate(value)})
