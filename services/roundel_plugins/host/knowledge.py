"""`read_graph`, `write_graph` and `manage_memory`, which the memory service carries out."""

from typing import Annotated, TypeVar

from pydantic import Field

from roundel_contracts.base import PRINCIPAL_PATTERN, Contract, Json, Name
from roundel_contracts.documents import NewDocument, QueryText
from roundel_contracts.memories import MemorySearch, NewMemory, memory_id
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Request
from roundel_contracts.requests.documents import DeleteDocument, Ingest
from roundel_contracts.requests.graph import FindPath, GetNeighbours, SearchGraph
from roundel_contracts.requests.memories import DeleteMemory, RecallMemories, Remember
from roundel_plugins.host.context import HostContext
from roundel_plugins.installations import SQL
from roundel_values.json_values import digest

R = TypeVar("R", bound=Contract)

Id = Annotated[str, Field(pattern=PRINCIPAL_PATTERN)]
Node = Annotated[str, Field(min_length=1, max_length=1000)]
Limit = Annotated[int, Field(ge=1, le=1000)]


async def search_graph(visit: HostContext, /, query: QueryText, limit: Limit) -> Json:
    return (await _ask(visit, SearchGraph(workspace=visit.call.workspace, query=query, limit=limit))).items


async def neighbours(visit: HostContext, /, node: Node, hops: Annotated[int, Field(ge=1, le=3)], limit: Limit) -> Json:
    return await _ask(visit, GetNeighbours(workspace=visit.call.workspace, node=node, hops=hops, limit=limit))


async def graph_path(visit: HostContext, /, source: Node, target: Node) -> Json:
    return await _ask(visit, FindPath(workspace=visit.call.workspace, source=source, target=target))


async def add_to_graph(visit: HostContext, /, id: Id, text: str, title: str | None) -> None:
    """The graph is drawn from documents, so this is one, in a collection of the plugin's own."""
    visit.require_a_write()
    call, collection, document = visit.call, _collection(visit), NewDocument(id=id, text=text, title=title)
    await visit.runtime.database.rows(SQL["note_document"], call.workspace, collection, id, call.run)
    for failed in (await _ask(visit, Ingest(caller=visit.caller, collection=collection, documents=(document,)))).failed:
        raise Refused(422, "invalid_request", failed.error or "It could not be taken in.")


async def remove_from_graph(visit: HostContext, /, id: Id) -> None:
    visit.require_a_write()
    await _remove(visit, DeleteDocument(caller=visit.caller, collection=_collection(visit), id=id))
    await visit.runtime.database.rows(SQL["drop_document"], visit.call.workspace, _collection(visit), id)


async def remember(visit: HostContext, /, content: Json, kind: Json, tags: Json) -> Json:
    visit.require_a_write()
    new = NewMemory(content=content, kind=kind, tags=tags, metadata={"plugin": visit.installation.manifest.id})
    id = memory_id(visit.key_for(new.model_dump()))
    return await _ask(visit, Remember(caller=visit.caller, new=new, id=id, once=True, run=visit.call.run))


async def recall(visit: HostContext, /, query: Json, tags: Json, limit: Json) -> Json:
    call, search = visit.call, MemorySearch(query=query, tags=tags, limit=limit)
    request = RecallMemories(workspace=call.workspace, search=search, principal=call.started_by, run=call.run)
    return (await _ask(visit, request)).items


async def forget(visit: HostContext, /, id: Name) -> None:
    visit.require_a_write()
    await _remove(visit, DeleteMemory(caller=visit.caller, id=id))


def _collection(visit: HostContext) -> str:
    name = f"plugin-{visit.installation.manifest.id}"
    return name if len(name) <= 64 else f"{name[:47]}-{digest(name)[:16]}"


async def _remove(visit: HostContext, command: DeleteDocument | DeleteMemory) -> None:
    """What is gone already is no error, since a call may be executed again."""
    try:
        await _ask(visit, command)
    except Refused as refused:
        if refused.status != 404:
            raise


async def _ask(visit: HostContext, request: Request[R]) -> R:
    return await visit.runtime.asker.ask(request, timeout=visit.runtime.settings.memory_seconds, patience=2)
