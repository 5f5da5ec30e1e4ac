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
from roundel_contracts.history import ForkRun, NewFork, NewRetry, RetryRun
from roundel_contracts.problems import Flaw, Unavailable
from roundel_contracts.requests import ListRuns, SearchRuns, Started, StartRun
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
from roundel_gateway import replaying
from roundel_gateway.absences import awaited_pools
from roundel_gateway.pending_reviews import as_they_stand
from roundel_gateway.routes import parts
from roundel_gateway.routes.parts import (
    After,
    AfterSeq,
    EventLimit,
    IdempotencyKey,
    Limit,
    Member,
    Types,
    Viewer,
    ask,
    named,
    reply,
)
from roundel_gateway.visits import Visit
from roundel_service import idempotency_keys
from roundel_store.log import LAST_SEQ, Stream
from roundel_values.digits import encode
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES

router = APIRouter(prefix="/v1/runs", tags=["runs"])

_FORK_SECONDS = _LARGE_START_SECONDS = 60


@router.post("", status_code=201, response_model=RunView)
async def start_run(visit: Member, new: NewRun, idempotency_key: IdempotencyKey = None) -> Response:
    """Start a run. A repeated `Idempotency-Key` gives the same run; with another body, 409."""
    return await created(visit, await started(visit, new, idempotency_key))


@router.post("/{id}/fork", status_code=201, response_model=RunView)
async def fork_run(visit: Member, id: str, fork: NewFork, idempotency_key: IdempotencyKey = None) -> Response:
    """Start a run from this one's state at an event. It repeats no write of this one's unasked."""
    named("run", id)
    async with visit.runtime.attachments.store_for_request(
        visit.workspace, fork, "input", "message", "tool_result"
    ) as fork:
        command = partial(ForkRun, caller=visit.caller, parent=id, fork=fork, idempotency_key=idempotency_key)
        return await created(visit, await _begun(visit, command, bytes([ids.shard_of(id)]), _FORK_SECONDS))


@router.post("/{id}/retry", status_code=201, response_model=RunView)
async def retry_run(visit: Member, id: str, retry: NewRetry | None = None) -> Response:
    """Go on from where a failed or cancelled run stopped, in a new run. Asked again, it gives that same run."""
    await replaying.head_of(visit, named("run", id))
    command = RetryRun(run=ids.retry_id(id), caller=visit.caller, parent=id, retry=retry or NewRetry())
    started = await visit.runtime.asker.ask(command, patience=parts.PATIENCE_SECONDS, timeout=_FORK_SECONDS)
    return await created(visit, started)


async def _with_its_retry(visit: Visit, run: RunView) -> RunView:
    if run.status not in RETRYABLE:
        return run
    head = await visit.runtime.log.stream_head(Stream(visit.workspace, retry := ids.retry_id(run.id)))
    return run.model_copy(update={"retried_by": retry}) if head.seq else run


async def created(visit: Visit, run: Started) -> Response:
    response = reply(
        run.view
        or await _with_its_retry(visit, await replaying.view_of(visit, await replaying.replay(visit, run.run))),
        201,
    )
    response.headers["Location"] = f"/v1/runs/{run.run}"
    return response


async def started(visit: Visit, new: NewRun, key: str | None, **more: Any) -> Started:
    """`more` are further fields of `StartRun`."""
    shard = ids.thread_key(visit.workspace, new.thread)[:1] if new.thread else b""
    async with visit.runtime.attachments.store_for_request(visit.workspace, new, "input") as new:
        command = partial(StartRun, caller=visit.caller, new=new, idempotency_key=key, **more)
        seconds = _LARGE_START_SECONDS if is_larger_than(new.input, LARGE_BYTES) else REPLY_SECONDS
        return await _begun(visit, command, shard, seconds)


async def _begun(
    visit: Visit, command: Callable[..., StartRun | ForkRun], shard: bytes, seconds: float = REPLY_SECONDS
) -> Started:
    """A thread's run or a fork is given its `shard`. Any other run is offered to one shard after another."""
    give_up = monotonic() + parts.PATIENCE_SECONDS
    while True:
        try:
            offer = command(run=ids.run_id(shard + os.urandom(11)))
            if not shard:
                visit.gateway.watcher.expect(visit.workspace, offer.run)
            return await visit.runtime.asker.ask(offer, patience=0.01, timeout=seconds)
        except Unavailable as error:
            if error.code == "outcome_unknown":
                return await _begun_unanswered(visit, offer)
            if monotonic() > give_up or not (isinstance(error, NoResponders) or error.code == "draining"):
                raise
            await asyncio.sleep(0.05 if shard else 0)


async def _begun_unanswered(visit: Visit, offer: StartRun | ForkRun) -> Started:
    """The log may show the run, or that of an earlier request with its key, though no orchestrator has said so."""
    log = visit.runtime.log
    with suppress(Unavailable):
        if run := await idempotency_keys.find_run(log, await idempotency_keys.key_of(offer), offer):
            return Started(run=run)
        if (await log.stream_head(Stream(visit.workspace, offer.run))).seq:
            return Started(run=offer.run)
    remedy = "Send it again with the same Idempotency-Key" if offer.idempotency_key else f"Look for {offer.run}"
    raise Unavailable(f"No answer came in time, and the run may still start. {remedy}.", "outcome_unknown")


@router.get("", response_model=Page[RunSummary])
async def list_runs(
    request: Request,
    visit: Viewer,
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
    """Runs, newest first. A run must meet every filter."""
    plain: dict[str, Any] = {"status": status, "target": target, "thread": thread}
    page: dict[str, Any] = {"workspace": visit.workspace, "limit": limit, "after": after}
    given = {"q": q, "error": error, "started_by": started_by, "since": since, "until": until}
    searched = {name: value for name, value in given.items() if value is not None}
    for name, value in request.query_params.multi_items():
        if name in searched and name.startswith(METADATA):
            raise invalid("invalid_request", [Flaw.at((name,), "This key is given twice. Give one value.")])
        searched |= {name: value} if name.startswith(METADATA) else {}
    if not searched:
        return reply(await ask(visit, ListRuns(**page, **plain)))
    try:
        filter = RunFilter.model_validate(plain | searched)
    except ValidationError as refused:
        raise invalid("invalid_request", explain(refused.errors(), RunFilter)) from None
    return reply(await ask(visit, SearchRuns(**page, filter=filter)))


@router.get("/{id}", response_model=RunView)
async def get_run(
    visit: Viewer,
    id: str,
    at: Annotated[int | None, Query(ge=1, le=LAST_SEQ, description="As it was after this event.")] = None,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait until it ends or needs a person.")] = 0,
) -> Response:
    """A run, replayed from its events."""
    named("run", id)
    give_up = monotonic() + wait
    if at is None and (ended := await replaying.once_ended(visit, id, wait)):
        return reply(ended)
    try:
        run = await (
            replaying.at_rest(visit, id, give_up - monotonic()) if at is None else replaying.replay(visit, id, at)
        )
    except replaying.Erased:
        return reply(await _with_its_retry(visit, await replaying.erased(visit, id)))
    if at is None:
        logged, waiting_for = (
            await _with_its_retry(visit, await replaying.view_of(visit, run)),
            await awaited_pools(visit.runtime, run),
        )
        reviews = await as_they_stand(visit, logged.reviews)
        return reply(logged.model_copy(update={"waiting_for": waiting_for, "reviews": reviews}))
    if run.progress.seq < at:
        raise invalid(
            "invalid_request", [Flaw.at(("at",), f"The run has {run.progress.seq} events. Ask for one of those.")]
        )
    return reply(await replaying.view_of(visit, run))


@router.get("/{id}/timeline", response_model=Page[Frame])
async def get_timeline(
    visit: Viewer,
    id: str,
    step: Annotated[str | None, Query(pattern=STEP_PATTERN, description="A step and all inside it.")] = None,
    type: Types = None,
    limit: EventLimit = 500,
    after: AfterSeq = 0,
) -> Response:
    """What happened, as one frame for each event."""
    head = await replaying.head_of(visit, named("run", id))
    rows, more = await visit.runtime.log.read_entries(id, after, limit, parts.types_of(type), step)
    next = str(rows[-1].seq) if more and rows[-1].seq < head.seq else None
    return Response(encode({"items": [frame(*row) for row in rows], "next": next}), media_type="application/json")
