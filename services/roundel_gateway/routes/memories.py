"""Long-term memories."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from roundel_contracts.base import NAME_PATTERN, Name, Principal
from roundel_contracts.memories import Memory, MemoryKind, MemorySearch, NewMemory, Recalled, Tag, memory_id
from roundel_contracts.requests.memories import DeleteMemory, GetMemory, ListMemories, RecallMemories, StoreMemory
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway.access.memory_visibility import may_see, reader_of, visible
from roundel_gateway.dependencies import After, IdempotencyKey, Limit, Member, Viewer, ask, checked_id, reply

router = APIRouter(prefix="/v1/memories", tags=["memories"])


@router.post("", status_code=201, response_model=Memory)
async def remember(ctx: Member, new: NewMemory, idempotency_key: IdempotencyKey = None) -> Response:
    """Store a memory. A repeated `Idempotency-Key` returns the same memory, or 409 with another body."""
    id = memory_id(idempotency_key) if idempotency_key else None
    memory = await ask(ctx, StoreMemory(caller=ctx.caller, new=new, id=id, once=True))
    response = reply(memory, 201)
    response.headers["Location"] = f"/v1/memories/{memory.id}"
    return response


@router.get("", response_model=Page[Memory])
async def list_memories(
    ctx: Viewer,
    kind: MemoryKind | None = None,
    tag: Annotated[list[Tag] | None, Query(max_length=50, description="Repeat it to ask for all of several.")] = None,
    owner: Principal | None = None,
    run: Name | None = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """List memories, the most recently written first."""
    query = ListMemories(
        workspace=ctx.workspace, kind=kind, tags=tuple(tag or ()), owner=owner, run=run, limit=limit, after=after
    )
    return reply(visible(ctx, await ask(ctx, query)))


@router.post("/recall", response_model=Recalled)
async def recall(ctx: Viewer, search: MemorySearch) -> Response:
    """Find the memories, and the parts of the project's notes file, that best match a query."""
    return reply(await ask(ctx, RecallMemories(workspace=ctx.workspace, search=search, principal=reader_of(ctx))))


@router.get("/{id}", response_model=Memory)
async def get_memory(ctx: Viewer, id: str) -> Response:
    """Get a memory. Returns 404 if it has expired or is another person's own."""
    memory = await ask(ctx, GetMemory(workspace=ctx.workspace, id=checked_id("memory", id)))
    if not may_see(ctx, memory):
        raise not_found("memory", id)
    return reply(memory)


@router.put("/{id}", response_model=Memory)
async def put_memory(ctx: Member, id: Annotated[str, Path(pattern=NAME_PATTERN)], new: NewMemory) -> Response:
    """Replace a memory, or create one with an id of your choice."""
    return reply(await ask(ctx, StoreMemory(caller=ctx.caller, new=new, id=id)))


@router.delete("/{id}", status_code=204)
async def delete_memory(ctx: Member, id: str, purge: bool = False) -> None:
    """Delete a memory. Snapshots that people took still hold it, unless you set `purge`."""
    await ask(ctx, DeleteMemory(caller=ctx.caller, id=checked_id("memory", id), purge=purge))
