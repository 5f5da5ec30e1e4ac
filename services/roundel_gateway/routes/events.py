"""Events, of one run or of the whole log, as pages of JSON or as a stream."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response

from roundel_contracts.problems import Refused
from roundel_contracts.records import CloudEvent, Record
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_core.kernel.progress import ENDINGS
from roundel_gateway import run_reader
from roundel_gateway.dependencies import After, AfterSeq, EventLimit, Types, Viewer, checked_id, types_of
from roundel_gateway.streams.sse import EventStream, log_feed, run_feed
from roundel_store.log import LAST_POSITION, LAST_SEQ

router = APIRouter(prefix="/v1", tags=["events"])

_STREAMS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}}
_ENDED = {204: {"description": "The run has ended, and a stream would have nothing more to give."}}


@router.get("/runs/{id}/events", response_model=Page[CloudEvent], responses=_STREAMS | _ENDED)
async def get_run_events(
    request: Request,
    ctx: Viewer,
    id: str,
    limit: EventLimit = 1000,
    after: AfterSeq = 0,
    deltas: Annotated[bool, Query(description="In a stream, also answers as they are written.")] = False,
    last_event_id: Annotated[int | None, Header(ge=0, le=LAST_SEQ)] = None,
) -> Response:
    """List a run's events.

    With `Accept: text/event-stream`, stream them live until the run ends. `Last-Event-ID` overrides `after`.
    """
    log = ctx.runtime.log
    head = await run_reader.head_of(ctx, checked_id("run", id))
    after = after if last_event_id is None else last_event_id
    if not _wants_a_stream(request):
        records, more = await log.read_stream(id, after, limit=limit)
        return _page(records, records[-1].seq if more and records[-1].seq < head.seq else None)
    if after >= head.seq and (await log.read_each([(id, head.seq)]))[0].type in ENDINGS:
        return Response(status_code=204)
    if after > head.seq:
        raise Refused(409, "cursor_ahead", f"The run has only {head.seq} events. Was the database restored?")
    return EventStream(ctx, run_feed(ctx, id, after, with_deltas=deltas))


@router.get("/events", response_model=Page[CloudEvent], responses=_STREAMS)
async def get_events(
    request: Request,
    ctx: Viewer,
    type: Types = None,
    workspace: Annotated[Literal["*"] | None, Query(description="All workspaces. For the admin key.")] = None,
    tail: Annotated[bool, Query(description="Begin at the log's present end, and not after `after`.")] = False,
    limit: EventLimit = 1000,
    after: After = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=LAST_POSITION)] = None,
) -> Response:
    """List or stream the workspace's events after a position. `next` is never null."""
    if workspace:
        ctx.require_admin_key()
    log, scope = ctx.runtime.log, None if workspace else ctx.workspace
    head = await log.head()
    after = (head if tail else after) if last_event_id is None else last_event_id
    if after and not log.epoch <= after <= head and (known := await log.last_known(after)) != after:
        detail = f"This log has never had the position {after}. If Postgres was restored, all after {known} was lost."
        raise Refused(409, "cursor_from_another_epoch", f"{detail} Settle that, and go on with after={known}.")
    if _wants_a_stream(request):
        return EventStream(ctx, log_feed(ctx, scope, after, types_of(type)))
    records, more = await log.read_log(after, head, limit=limit, types=types_of(type), workspace=scope)
    return _page(records, records[-1].position if more else max(head, after))


@router.get("/events/{position}", response_model=CloudEvent)
async def get_event(ctx: Viewer, position: int) -> Response:
    """Get one event. The `dataref` of an event that was too large for NATS points here."""
    scope = ctx.workspace if ctx.key else None
    if 0 < position <= LAST_POSITION:
        for record in (await ctx.runtime.log.read_log(position - 1, position, workspace=scope)).records:
            return Response(record.cloudevent(), media_type="application/json")
    raise not_found("event", str(position))


def _wants_a_stream(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "").lower()


def _page(records: list[Record], next: int | None) -> Response:
    items = b",".join(record.cloudevent() for record in records)
    cursor = b"null" if next is None else b'"%d"' % next
    return Response(b'{"items":[%b],"next":%b}' % (items, cursor), media_type="application/json")
