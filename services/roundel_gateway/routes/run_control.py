"""Controls a run in progress: send it messages, pause it, resume it and cancel it."""

from secrets import token_hex
from typing import Annotated

from fastapi import APIRouter, Header, Response

from roundel_contracts.ids import derived_id
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CancelRun, Done, PauseRun, SendMessage, WithdrawMessage
from roundel_contracts.views import MessageView, NewMessage, RunView
from roundel_gateway import run_reader
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import Member, ask, checked_id, reply
from roundel_gateway.run_reader import with_current_votes

router = APIRouter(prefix="/v1/runs/{id}", tags=["runs"])

_CANCEL_SECONDS = 2


@router.post("/messages", status_code=201, response_model=MessageView)
async def send_message(
    ctx: Member,
    id: str,
    message: NewMessage,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=1000)] = None,
) -> Response:
    """Send a run a message, which an agent reads before its next model call.

    A repeated `Idempotency-Key` sends nothing.
    """
    await run_reader.head_of(ctx, checked_id("run", id))
    message_id = derived_id("msg", id, idempotency_key or token_hex(16), 0)
    async with ctx.runtime.attachments.store_for_request(ctx.workspace, message, "content") as message:
        sent = await ask(ctx, SendMessage(run=id, caller=ctx.caller, id=message_id, message=message))
    if sent.content != message.content:
        raise Refused(409, "idempotency_key_reused", "This Idempotency-Key sent another message. Use a new key.")
    return reply(sent, 201)


@router.delete("/messages/{message}", response_model=MessageView)
async def withdraw_message(ctx: Member, id: str, message: str) -> Response:
    """Withdraw a message. Returns 409 once it is delivered."""
    await run_reader.head_of(ctx, checked_id("run", id))
    return reply(await ask(ctx, WithdrawMessage(run=id, caller=ctx.caller, id=checked_id("message", message))))


@router.post("/pause", response_model=RunView)
async def pause_run(ctx: Member, id: str) -> Response:
    """Pause a run. It stays `running` until its open calls end. Returns 409 once it has ended."""
    await run_reader.head_of(ctx, checked_id("run", id))
    return await _after(ctx, id, await ask(ctx, PauseRun(run=id, caller=ctx.caller, paused=True)), 0)


@router.post("/resume", response_model=RunView)
async def resume_run(ctx: Member, id: str) -> Response:
    """Resume a paused run. Returns 409 once it has ended."""
    await run_reader.head_of(ctx, checked_id("run", id))
    return await _after(ctx, id, await ask(ctx, PauseRun(run=id, caller=ctx.caller, paused=False)), 0)


@router.post("/cancel", response_model=RunView)
async def cancel_run(ctx: Member, id: str) -> Response:
    """Cancel a run. It stays `running` while any of its writes is in progress. Returns 409 once it has ended."""
    await run_reader.head_of(ctx, checked_id("run", id))
    return await _after(ctx, id, await ask(ctx, CancelRun(run=id, caller=ctx.caller)), _CANCEL_SECONDS)


async def _after(ctx: RequestContext, id: str, done: Done, seconds: float) -> Response:
    run = await run_reader.wait_until_idle(ctx, id, seconds if done.changed else 0)
    if run.ended and not done.changed:
        raise Refused(409, "run_ended", f"The run has ended already, as {run.progress.status}.")
    logged = await run_reader.view_of(ctx, run)
    return reply(logged.model_copy(update={"reviews": await with_current_votes(ctx, logged.reviews)}))
