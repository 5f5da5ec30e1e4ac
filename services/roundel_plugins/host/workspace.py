"""The host calls of `read_workspace` and `write_workspace`: definitions, runs, and the plugin's own values."""

from typing import Annotated

from pydantic import Field
from pydantic_core import from_json, to_json

from roundel_contracts.base import PRINCIPAL_PATTERN, Json, Name
from roundel_contracts.problems import Refused
from roundel_contracts.requests import ListDefinitions, ListRuns
from roundel_contracts.views import RunStatus
from roundel_plugins.host.context import HostContext
from roundel_plugins.installations import SQL

MAX_VALUES = 1000
MAX_VALUE_BYTES = 256 * 1024

Key = Annotated[str, Field(pattern=PRINCIPAL_PATTERN)]


async def definitions(context: HostContext, /) -> Json:
    page = await context.runtime.asker.ask(ListDefinitions(workspace=context.call.workspace, limit=1000), patience=2)
    return [
        {"name": each.name, "kind": each.kind, "version": each.version, "description": each.definition.description}
        for each in page.items
    ]


async def runs(
    context: HostContext, /, status: RunStatus | None, target: Name | None, limit: Annotated[int, Field(ge=1, le=1000)]
) -> Json:
    query = ListRuns(workspace=context.call.workspace, status=status, target=target, limit=limit)
    return (await context.runtime.asker.ask(query, patience=2)).items


async def get(context: HostContext, /, key: Key) -> Json:
    return [from_json(row[0]) for row in await context.runtime.database.rows(SQL["get_value"], *_owner(context), key)]


async def keys(context: HostContext, /, prefix: Annotated[str, Field(pattern=r"^[^\x00]{0,200}$")]) -> Json:
    return [row[0] for row in await context.runtime.database.rows(SQL["value_keys"], *_owner(context), prefix)]


async def put(context: HostContext, /, key: Key, value: Json) -> None:
    context.require_write()
    if len(content := to_json(value)) > MAX_VALUE_BYTES:
        raise Refused(413, "value_too_large", f"A value may have {MAX_VALUE_BYTES} bytes. Split it.")
    if not await context.runtime.database.value(
        SQL["put_value"], *_owner(context), key, content, context.call.run, MAX_VALUES
    ):
        raise Refused(409, "too_many_values", f"A plugin may store {MAX_VALUES} values. Delete some.")


async def delete(context: HostContext, /, key: Key) -> None:
    context.require_write()
    await context.runtime.database.rows(SQL["delete_value"], *_owner(context), key)


def _owner(context: HostContext) -> tuple[str, str, int]:
    return context.call.workspace, context.installation.manifest.id, context.installation.since
