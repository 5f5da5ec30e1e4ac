"""Starting and reading runs."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from roundel_bus.requester import REPLY_SECONDS, NoResponders
from roundel_contracts import ids
from roundel_contracts.base import NAME_PATTERN, Principal
from roundel_contracts.history import NewFork, NewRetry
from roundel_contracts.problems import Flaw, Unavailable
from roundel_contracts.requests import ListRuns, SearchRuns, Started, StartRun
from roundel_contracts.requests.history import ForkRun, RetryRun
from roundel_contracts.search import METADATA, Codes, RunFilter, Time, Words
from roundel_contracts.views import (
    RETRYABLE,
    STEP_PATTERN,
    THREAD_PATTERN,
    Frame,
    NewRun,
    Page,
    RunStatus,
    RunSummary,
    RunView,
)
from roundel_core.error_messages import explain, invalid
from roundel_core.timeline.frames import frame
from roundel_gateway import run_reader
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import (
    NO_LISTENER_SECONDS,
    After,
    AfterSeq,
    EventLimit,
    IdempotencyKey,
    Limit,
    Member,
    Types,
    Viewer,
    ask,
    checked_id,
    reply,
    types_of,
)
from roundel_gateway.pool_availability import awaited_pools
from roundel_gateway.run_reader import with_current_votes
from roundel_service import idempotency_keys
from roundel_store.log import LAST_SEQ, Stream
from roundel_values.digits import encode
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES

router = APIRouter(prefix="/v1/runs", tags=["runs"])

_FORK_SECONDS = _LARGE_START_SECONDS = 60


@router.post("", status_code=201, response_model=RunView)
async def start_run(ctx: Member, new: NewRun, idempotency_key: IdempotencyKey = None) -> Response:
    """Start a run. A repeated `Idempotency-Key` returns the same run, or 409 with another body."""
    return await created_response(ctx, await submit_run(ctx, new, idempotency_key))


@router.post("/{id}/fork", status_code=201, response_model=RunView)
async def fork_run(ctx: Member, id: str, fork: NewFork, idempotency_key: IdempotencyKey = None) -> Response:
    """Start a new run from this run's state at an event. It repeats none of this run's writes without asking."""
    checked_id("run", id)
    async with ctx.runtime.attachments.store_for_request(
        ctx.workspace, fork, "input", "message", "tool_result"
    ) as fork:
        command = partial(ForkRun, caller=ctx.caller, parent=id, fork=fork, idempotency_key=idempotency_key)
        return await created_response(ctx, await _send_start(ctx, command, bytes([ids.shard_of(id)]), _FORK_SECONDS))


@router.post("/{id}/retry", status_code=201, response_model=RunView)
async def retry_run(ctx: Member, id: str, retry: NewRetry | None = None) -> Response:
    """Continue a failed or cancelled run from where it stopped, as a new run. A repeat returns that same run."""
    await run_reader.head_of(ctx, checked_id("run", id))
    command = RetryRun(run=ids.retry_id(id), caller=ctx.caller, parent=id, retry=retry or NewRetry())
    started = await ctx.runtime.asker.ask(command, patience=NO_LISTENER_SECONDS, timeout=_FORK_SECONDS)
    return await created_response(ctx, started)


async def _with_retried_by(ctx: RequestContext, run: RunView) -> RunView:
    if run.status not in RETRYABLE:
        return run
    head = await ctx.runtime.log.stream_head(Stream(ctx.workspace, retry := ids.retry_id(run.id)))
    return run.model_copy(update={"retried_by": retry}) if head.seq else run


async def created_response(ctx: RequestContext, run: Started) -> Response:
    response = reply(
        run.view or await _with_retried_by(ctx, await run_reader.view_of(ctx, await run_reader.replay(ctx, run.run))),
        201,
    )
    response.headers["Location"] = f"/v1/runs/{run.run}"
    return response


async def submit_run(ctx: RequestContext, new: NewRun, key: str | None, **more: Any) -> Started:
    """Ask an orchestrator to start a run. `more` holds further fields of `StartRun`."""
    shard = ids.thread_key(ctx.workspace, new.thread)[:1] if new.thread else b""
    async with ctx.runtime.attachments.store_for_request(ctx.workspace, new, "input") as new:
        command = partial(StartRun, caller=ctx.caller, new=new, idempotency_key=key, **more)
        seconds = _LARGE_START_SECONDS if is_larger_than(new.input, LARGE_BYTES) else REPLY_SECONDS
        return await _send_start(ctx, command, shard, seconds)


async def _send_start(
    ctx: RequestContext, command: Callable[..., StartRun | ForkRun], shard: bytes, seconds: float = REPLY_SECONDS
) -> Started:
    """Send a start command. A thread's run or a fork has a fixed `shard`, and other runs try random shards."""
    give_up = monotonic() + NO_LISTENER_SECONDS
    while True:
        try:
            offer = command(run=ids.run_id(shard + os.urandom(11)))
            if not shard:
                ctx.gateway.hub.expect(ctx.workspace, offer.run)
            return await ctx.runtime.asker.ask(offer, patience=0.01, timeout=seconds)
        except Unavailable as error:
            if error.code == "outcome_unknown":
                return await _find_unconfirmed_start(ctx, offer)
            if monotonic() > give_up or not (isinstance(error, NoResponders) or error.code == "draining"):
                raise
            await asyncio.sleep(0.05 if shard else 0)


async def _find_unconfirmed_start(ctx: RequestContext, offer: StartRun | ForkRun) -> Started:
    """After a timeout, look in the log for the run, or for that of an earlier request with the same key."""
    log = ctx.runtime.log
    with suppress(Unavailable):
        if run := await idempotency_keys.find_run(log, await idempotency_keys.key_of(offer), offer):
            return Started(run=run)
        if (await log.stream_head(Stream(ctx.workspace, offer.run))).seq:
            return Started(run=offer.run)
    remedy = "Send it again with the same Idempotency-Key" if offer.idempotency_key else f"Look for {offer.run}"
    raise Unavailable(f"No answer came in time, and the run may still start. {remedy}.", "outcome_unknown")


@router.get("", response_model=Page[RunSummary])
async def list_runs(
    request: Request,
    ctx: Viewer,
    status: RunStatus | None = None,
    target: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    thread: Annotated[str | None, Query(pattern=THREAD_PATTERN)] = None,
    q: Annotated[Words | None, Query(description="Words of the input, the output or the error.")] = None,
    _: Annotated[str | None, Query(alias=f"{METADATA}KEY", description="The value of any key of the metadata.")] = None,
    error: Annotated[Codes | None, Query(description="Codes or globs, with commas between: `model_*`.")] = None,
    started_by: Principal | None = None,
    since: Annotated[Time | None, Query(description="Started at or after this time.")] = None,
    until: Annotated[Time | None, Query(description="Started before this time.")] = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """List the runs that match every filter, newest first."""
    plain: dict[str, Any] = {"status": status, "target": target, "thread": thread}
    page: dict[str, Any] = {"workspace": ctx.workspace, "limit": limit, "after": after}
    given = {"q": q, "error": error, "started_by": started_by, "since": since, "until": until}
    searched = {name: value for name, value in given.items() if value is not None}
    for name, value in request.query_params.multi_items():
        if name in searched and name.startswith(METADATA):
            raise invalid("invalid_request", [Flaw.at((name,), "This key is given twice. Give one value.")])
        searched |= {name: value} if name.startswith(METADATA) else {}
    if not searched:
        return reply(await ask(ctx, ListRuns(**page, **plain)))
    try:
        filter = RunFilter.model_validate(plain | searched)
    except ValidationError as refused:
        raise invalid("invalid_request", explain(refused.errors(), RunFilter)) from None
    return reply(await ask(ctx, SearchRuns(**page, filter=filter)))


@router.get("/{id}", response_model=RunView)
async def get_run(
    ctx: Viewer,
    id: str,
    at: Annotated[int | None, Query(ge=1, le=LAST_SEQ, description="As it was after this event.")] = None,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait until it ends or needs a person.")] = 0,
) -> Response:
    """Get a run, replayed from its events."""
    checked_id("run", id)
    give_up = monotonic() + wait
    if at is None and (ended := await run_reader.await_new_run(ctx, id, wait)):
        return reply(ended)
    try:
        run = await (
            run_reader.wait_until_idle(ctx, id, give_up - monotonic()) if at is None else run_reader.replay(ctx, id, at)
        )
    except run_reader.RunErased:
        return reply(await _with_retried_by(ctx, await run_reader.erased(ctx, id)))
    if at is None:
        logged, waiting_for = (
            await _with_retried_by(ctx, await run_reader.view_of(ctx, run)),
            await awaited_pools(ctx.runtime, run),
        )
        reviews = await with_current_votes(ctx, logged.reviews)
        return reply(logged.model_copy(update={"waiting_for": waiting_for, "reviews": reviews}))
    if run.progress.seq < at:
        raise invalid(
            "invalid_request", [Flaw.at(("at",), f"The run has {run.progress.seq} events. Ask for one of those.")]
        )
    return reply(await run_reader.view_of(ctx, run))


@router.get("/{id}/timeline", response_model=Page[Frame])
async def get_timeline(
    ctx: Viewer,
    id: str,
    step: Annotated[str | None, Query(pattern=STEP_PATTERN, description="A step and all inside it.")] = None,
    type: Types = None,
    limit: EventLimit = 500,
    after: AfterSeq = 0,
) -> Response:
    """Get a run's timeline, with one frame for each event."""
    head = await run_reader.head_of(ctx, checked_id("run", id))
    rows, more = await ctx.runtime.log.read_entries(id, after, limit, types_of(type), step)
    next = str(rows[-1].seq) if more and rows[-1].seq < head.seq else None
    return Response(encode({"items": [frame(*row) for row in rows], "next": next}), media_type="application/json")
