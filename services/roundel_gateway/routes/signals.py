"""Signals."""

from fastapi import APIRouter, Response

from roundel_contracts.requests.signals import DeleteSignal, ListSignals, SendSignal
from roundel_contracts.signals import NewSignal, Signal
from roundel_contracts.views import Page
from roundel_gateway.dependencies import (
    After,
    IdempotencyKey,
    Limit,
    Member,
    Viewer,
    ask,
    checked_id,
    reply,
    resolve_run_id,
)

router = APIRouter(prefix="/v1/signals", tags=["signals"])


@router.post("", status_code=201, response_model=Signal)
async def send_signal(ctx: Member, new: NewSignal, idempotency_key: IdempotencyKey = None) -> Response:
    """Send a signal to the run that waits for it, or store it until one does. A repeated key sends nothing."""
    new = new.model_copy(update={"run": new.run and await resolve_run_id(ctx, new.run)})
    return reply(await ask(ctx, SendSignal(caller=ctx.caller, new=new, idempotency_key=idempotency_key)), 201)


@router.get("", response_model=Page[Signal])
async def list_signals(ctx: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """List the signals that no run has received, oldest first."""
    return reply(await ask(ctx, ListSignals(workspace=ctx.workspace, limit=limit, after=after)))


@router.delete("/{id}", status_code=204)
async def delete_signal(ctx: Member, id: str) -> None:
    """Delete a signal that no run has received."""
    await ask(ctx, DeleteSignal(workspace=ctx.workspace, id=checked_id("signal", id)))
