"""The tools that ask the memory service."""

from typing import Annotated

from pydantic import Field

from roundel.tools import ToolContext, ToolError, tool
from roundel_contracts.access import Caller
from roundel_contracts.base import Json, Name
from roundel_contracts.documents import QueryText, Search
from roundel_contracts.memories import MAX_CONTENT_CHARS, MemoryKind, MemorySearch, NewMemory, Tags, memory_id
from roundel_contracts.requests.documents import SearchDocuments
from roundel_contracts.requests.memories import RecallMemories, StoreMemory
from roundel_tools.pipeline.environment import environment_of

Limit = Annotated[int, Field(ge=1, le=20, description="The most to give.")]


@tool(effect="read")
async def search_documents(
    ctx: ToolContext,
    query: QueryText,
    collection: Annotated[Name | None, Field(description="By default, all.")] = None,
    limit: Limit = 5,
    filter: Annotated[dict[str, Json] | None, Field(description='On metadata: {"year": {"$gte": 2024}}.')] = None,
) -> dict[str, Json]:
    """Search the workspace's documents. Gives the best passages, each with the document and place to cite."""
    search = Search(query=query, collection=(collection,) if collection else None, limit=limit, filter=filter)
    hits = await environment_of(ctx).ask(SearchDocuments(workspace=ctx.workspace, search=search, run=ctx.run_id))
    passages = [hit.model_dump(include={"document", "title", "place", "text", "metadata"}) for hit in hits.items]
    return _with_note({"passages": passages}, hits.note)


@tool(effect="idempotent", repeat_writes=True)
async def remember(
    ctx: ToolContext,
    content: Annotated[str, Field(max_length=MAX_CONTENT_CHARS, description="One fact, which makes sense alone.")],
    kind: Annotated[MemoryKind, Field(description="A short_term memory lasts a day.")] = "long_term",
    tags: Tags = (),
) -> str:
    """Keep something for later runs in this workspace, which can `recall` it."""
    if not content.strip():
        raise ToolError("The content is blank. Give the text to remember.")
    caller = Caller(workspace=ctx.workspace, principal=ctx.started_by, role="member")
    new, id = NewMemory(content=content, kind=kind, tags=tags), memory_id(ctx.idempotency_key)
    await environment_of(ctx).ask(StoreMemory(caller=caller, new=new, id=id, run=ctx.run_id))
    return f"Remembered as {id}."


@tool(effect="read")
async def recall(
    ctx: ToolContext,
    query: Annotated[str, Field(max_length=MAX_CONTENT_CHARS, description="Without one, the newest.")] = "",
    kind: MemoryKind | None = None,
    tags: Annotated[Tags, Field(description="Only memories with all of these.")] = (),
    limit: Limit = 5,
) -> dict[str, Json]:
    """Look up what was remembered in this workspace, and in the project's notes."""
    search = MemorySearch(query=query, kinds=(kind,) if kind else (), tags=tags, limit=limit)
    asked = RecallMemories(workspace=ctx.workspace, search=search, principal=ctx.started_by, run=ctx.run_id)
    found = await environment_of(ctx).ask(asked)
    shown = {"id", "content", "kind", "tags", "source", "updated_at"}
    memories = [each.model_dump(mode="json", include=shown, exclude_none=True) for each in found.items]
    return _with_note({"memories": memories}, found.note)


def _with_note(result: dict[str, Json], note: str) -> dict[str, Json]:
    return result | {"note": note} if note else result
