"""Batches: one action on all the runs that a filter finds."""

from fastapi import APIRouter, Response

from roundel_contracts.batches import Batch, NewBatch
from roundel_contracts.requests.batches import CancelBatch, CreateBatch, GetBatch, ListBatches
from roundel_contracts.views import Page
from roundel_gateway.routes.parts import After, IdempotencyKey, Limit, Member, Viewer, ask, named, reply

router = APIRouter(prefix="/v1/batches", tags=["batches"])


@router.post("", status_code=201, response_model=Batch, responses={200: {"model": Batch, "description": "A dry run."}})
async def create_batch(visit: Member, new: NewBatch, idempotency_key: IdempotencyKey = None) -> Response:
    """Retry, cancel, pause, resume or erase the runs that the filter finds now. To erase needs the role admin."""
    if new.action == "erase":
        visit.require("admin")
    batch = await ask(visit, CreateBatch(caller=visit.caller, new=new, idempotency_key=idempotency_key))
    if batch.id is None:
        return reply(batch)
    response = reply(batch, 201)
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return response


@router.get("", response_model=Page[Batch])
async def list_batches(visit: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """Those that are running or ended in the last 30 days, newest first."""
    return reply(await ask(visit, ListBatches(workspace=visit.workspace, limit=limit, after=after)))


@router.get("/{id}", response_model=Batch)
async def get_batch(visit: Viewer, id: str) -> Response:
    """How far a batch has come."""
    return reply(await ask(visit, GetBatch(workspace=visit.workspace, id=named("batch", id))))


@router.post("/{id}/cancel", response_model=Batch)
async def cancel_batch(visit: Member, id: str) -> Response:
    """Act on no more of its runs. What it has done stands. One that has ended is given as it is."""
    if (await ask(visit, GetBatch(workspace=visit.workspace, id=named("batch", id)))).action == "erase":
        visit.require("admin")
    return reply(await ask(visit, CancelBatch(workspace=visit.workspace, id=id)))
