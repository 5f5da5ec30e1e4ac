"""Batches: one action on all the runs that a filter finds."""

from fastapi import APIRouter, Response

from roundel_contracts.batches import Batch, NewBatch
from roundel_contracts.requests.batches import CancelBatch, CreateBatch, GetBatch, ListBatches
from roundel_contracts.views import Page
from roundel_gateway.dependencies import After, IdempotencyKey, Limit, Member, Viewer, ask, checked_id, reply

router = APIRouter(prefix="/v1/batches", tags=["batches"])


@router.post("", status_code=201, response_model=Batch, responses={200: {"model": Batch, "description": "A dry run."}})
async def create_batch(ctx: Member, new: NewBatch, idempotency_key: IdempotencyKey = None) -> Response:
    """Retry, cancel, pause, resume or erase the runs that the filter finds now. To erase needs the role admin."""
    if new.action == "erase":
        ctx.require("admin")
    batch = await ask(ctx, CreateBatch(caller=ctx.caller, new=new, idempotency_key=idempotency_key))
    if batch.id is None:
        return reply(batch)
    response = reply(batch, 201)
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return response


@router.get("", response_model=Page[Batch])
async def list_batches(ctx: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """List the batches that are running or ended in the last 30 days, newest first."""
    return reply(await ask(ctx, ListBatches(workspace=ctx.workspace, limit=limit, after=after)))


@router.get("/{id}", response_model=Batch)
async def get_batch(ctx: Viewer, id: str) -> Response:
    """Get a batch and its progress."""
    return reply(await ask(ctx, GetBatch(workspace=ctx.workspace, id=checked_id("batch", id))))


@router.post("/{id}/cancel", response_model=Batch)
async def cancel_batch(ctx: Member, id: str) -> Response:
    """Stop a batch. What it has done stands, and one that has ended is returned unchanged."""
    if (await ask(ctx, GetBatch(workspace=ctx.workspace, id=checked_id("batch", id)))).action == "erase":
        ctx.require("admin")
    return reply(await ask(ctx, CancelBatch(workspace=ctx.workspace, id=id)))
