"""Snapshots of a workspace's memories."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from roundel_contracts.base import Name
from roundel_contracts.memories import Change, Memory, NewSnapshot, Restored, Snapshot
from roundel_contracts.problems import Refused
from roundel_contracts.requests import memories as requests
from roundel_contracts.views import Page
from roundel_gateway.access.idempotency import seed_for
from roundel_gateway.access.memory_visibility import may_see, reader_of, visible
from roundel_gateway.dependencies import (
    NO_LISTENER_SECONDS,
    After,
    AfterName,
    IdempotencyKey,
    Limit,
    Member,
    Viewer,
    ask,
    checked_id,
    reply,
)
from roundel_project.text import NotText, decode

router = APIRouter(prefix="/v1/snapshots", tags=["snapshots"])

_LINES = {"content": {"application/jsonl": {"schema": {"type": "string"}}}}
_IMPORT_SECONDS = 120


@router.post("", status_code=201, response_model=Snapshot)
async def take_snapshot(
    ctx: Member, new: NewSnapshot | None = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Snapshot the workspace's memories. An existing `id`, or a repeated `Idempotency-Key`, returns that snapshot."""
    new = new or NewSnapshot()
    if idempotency_key and not new.id:
        new = new.model_copy(update={"id": (await seed_for(ctx, new, idempotency_key)).id("snp")})
    return reply(await ask(ctx, requests.TakeSnapshot(caller=ctx.caller, new=new)), 201)


@router.get("", response_model=Page[Snapshot])
async def list_snapshots(ctx: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """List snapshots, newest first."""
    return reply(await ask(ctx, requests.ListSnapshots(workspace=ctx.workspace, limit=limit, after=after)))


@router.post("/import", status_code=201, response_model=Snapshot, openapi_extra={"requestBody": _LINES})
async def import_snapshot(ctx: Member, request: Request) -> Response:
    """Create a snapshot from an export, sent as `application/jsonl`. Nothing else changes until it is restored."""
    try:
        export, _ = await asyncio.to_thread(decode, await request.body())
    except NotText as error:
        raise Refused(422, "invalid_export", f"{error} Send a snapshot's export.") from None
    command = requests.ImportSnapshot(caller=ctx.caller, export=export)
    return reply(await ctx.runtime.asker.ask(command, timeout=_IMPORT_SECONDS, patience=NO_LISTENER_SECONDS), 201)


@router.get("/{id}", response_model=Snapshot)
async def get_snapshot(ctx: Viewer, id: str) -> Response:
    """Get a snapshot, with its number of memories."""
    return reply(await ask(ctx, requests.GetSnapshot(workspace=ctx.workspace, id=checked_id("snapshot", id))))


@router.get("/{id}/memories", response_model=Page[Memory])
async def read_snapshot(ctx: Viewer, id: str, limit: Limit = 100, after: AfterName = "") -> Response:
    """List a snapshot's memories, by id."""
    query = requests.ReadSnapshot(workspace=ctx.workspace, id=checked_id("snapshot", id), limit=limit, after=after)
    return reply(visible(ctx, await ask(ctx, query)))


@router.get("/{id}/changes", response_model=Page[Change])
async def compare_snapshot(
    ctx: Viewer,
    id: str,
    to: Annotated[Name | None, Query(description="Another snapshot. By default, the memories as they are now.")] = None,
    limit: Limit = 100,
    after: AfterName = "",
) -> Response:
    """List the memories that were added, removed or changed since a snapshot, by id."""
    id = checked_id("snapshot", id)
    query = requests.CompareSnapshot(workspace=ctx.workspace, id=id, to=to, limit=limit, after=after)
    return reply(visible(ctx, await ask(ctx, query)))


@router.get("/{id}/export", response_class=StreamingResponse, responses={200: _LINES})
async def export_snapshot(ctx: Viewer, id: str) -> Response:
    """Export a snapshot as JSON Lines: the snapshot, and then each of its memories."""
    snapshot = await ask(ctx, requests.GetSnapshot(workspace=ctx.workspace, id=checked_id("snapshot", id)))

    async def pages() -> AsyncIterator[Sequence[Memory]]:
        after: str | None = ""
        while after is not None:
            page = await ask(ctx, requests.ReadSnapshot(workspace=ctx.workspace, id=id, limit=1000, after=after))
            yield page.items
            after = page.next

    async def lines() -> AsyncIterator[bytes]:
        yield snapshot.to_bytes() + b"\n"
        async for memories in pages():
            yield b"".join(memory.to_bytes() + b"\n" for memory in memories)

    if reader_of(ctx):  # To leave some out would delete them where the export is restored.
        async for memories in pages():
            if not all(may_see(ctx, memory) for memory in memories):
                raise Refused(403, "forbidden", "It holds other people's own memories. To export it needs an admin.")

    return StreamingResponse(lines(), media_type="application/jsonl")


@router.post("/{id}/restore", response_model=Restored)
async def restore_snapshot(ctx: Member, id: str) -> Response:
    """Replace the workspace's memories with a snapshot's.

    The current ones are snapshotted first, so you can undo it.
    """
    return reply(await ask(ctx, requests.RestoreSnapshot(caller=ctx.caller, id=checked_id("snapshot", id))))


@router.delete("/{id}", status_code=204)
async def delete_snapshot(ctx: Member, id: str) -> None:
    """Delete a snapshot, and any memories that only it held."""
    await ask(ctx, requests.DeleteSnapshot(caller=ctx.caller, id=checked_id("snapshot", id)))
