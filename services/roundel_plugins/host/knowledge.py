"""The host calls of `read_graph`, `write_graph` and `manage_memory`, which the memory service carries out."""

from typing import Annotated, TypeVar

from pydantic import Field

from roundel_contracts.base import PRINCIPAL_PATTERN, Contract, Json, Name
from roundel_contracts.documents import NewDocument, QueryText
from roundel_contracts.memories import MemorySearch, NewMemory, memory_id
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Request
from roundel_contracts.requests.documents import DeleteDocument, Ingest
from roundel_contracts.requests.graph import FindPath, GetNeighbours, SearchGraph
from roundel_contracts.requests.memories import DeleteMemory, RecallMemories, StoreMemory
from roundel_plugins.host.context import HostContext
from roundel_plugins.installations import SQL
from roundel_values.json_values import digest

R = TypeVar("R", bound=Contract)

Id = Annotated[str, Field(pattern=PRINCIPAL_PATTERN)]
Node = Annotated[str, Field(min_length=1, max_length=1000)]
Limit = Annotated[int, Field(ge=1, le=1000)]


async def search_graph(context: HostContext, /, query: QueryText, limit: Limit) -> Json:
    return (await _ask(context, SearchGraph(workspace=context.call.workspace, query=query, limit=limit))).items


async def neighbours(
    context: HostContext, /, node: Node, hops: Annotated[int, Field(ge=1, le=3)], limit: Limit
) -> Json:
    return await _ask(context, GetNeighbours(workspace=context.call.workspace, node=node, hops=hops, limit=limit))


async def graph_path(context: HostContext, /, source: Node, target: Node) -> Json:
    return await _ask(context, FindPath(workspace=context.call.workspace, source=source, target=target))


async def add_to_graph(context: HostContext, /, id: Id, text: str, title: str | None) -> None:
    """Ingest a document into the plugin's own collection, since the graph is built from documents."""
    context.require_write()
    call, collection, document = context.call, _collection(context), NewDocument(id=id, text=text, title=title)
    await context.runtime.database.rows(SQL["note_document"], call.workspace, collection, id, call.run)
    for failed in (
        await _ask(context, Ingest(caller=context.caller, collection=collection, documents=(document,)))
    ).failed:
        raise Refused(422, "invalid_request", failed.error or "It could not be taken in.")


async def remove_from_graph(context: HostContext, /, id: Id) -> None:
    context.require_write()
    await _remove(context, DeleteDocument(caller=context.caller, collection=_collection(context), id=id))
    await context.runtime.database.rows(SQL["drop_document"], context.call.workspace, _collection(context), id)


async def remember(context: HostContext, /, content: Json, kind: Json, tags: Json) -> Json:
    context.require_write()
    new = NewMemory(content=content, kind=kind, tags=tags, metadata={"plugin": context.installation.manifest.id})
    id = memory_id(context.key_for(new.model_dump()))
    return await _ask(context, StoreMemory(caller=context.caller, new=new, id=id, once=True, run=context.call.run))


async def recall(context: HostContext, /, query: Json, tags: Json, limit: Json) -> Json:
    call, search = context.call, MemorySearch(query=query, tags=tags, limit=limit)
    request = RecallMemories(workspace=call.workspace, search=search, principal=call.started_by, run=call.run)
    return (await _ask(context, request)).items


async def forget(context: HostContext, /, id: Name) -> None:
    context.require_write()
    await _remove(context, DeleteMemory(caller=context.caller, id=id))


def _collection(context: HostContext) -> str:
    name = f"plugin-{context.installation.manifest.id}"
    return name if len(name) <= 64 else f"{name[:47]}-{digest(name)[:16]}"


async def _remove(context: HostContext, command: DeleteDocument | DeleteMemory) -> None:
    """Delete a document or a memory. One that is already gone is no error, since a call may be executed again."""
    try:
        await _ask(context, command)
    except Refused as refused:
        if refused.status != 404:
            raise


async def _ask(context: HostContext, request: Request[R]) -> R:
    return await context.runtime.asker.ask(request, timeout=context.runtime.settings.memory_seconds, patience=2)
