"""Routes for the console: sign-in links, service health, and comparing two runs."""

import asyncio

from fastapi import APIRouter, Request, Response

from roundel_contracts.base import Contract, omit_empty
from roundel_contracts.console import ServiceHealth, SignInLink
from roundel_contracts.events import UnknownEvent
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Record
from roundel_contracts.requests.history import CheckService
from roundel_contracts.views import Page
from roundel_core.error_messages import unreadable
from roundel_core.timeline.comparison import Recording, first_difference
from roundel_core.timeline.differences import Difference
from roundel_gateway import run_reader
from roundel_gateway.console.credentials import CredentialStore, KeyHolder
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import Viewer, checked_id, reply
from roundel_store import eraser
from roundel_store.log import LAST_SEQ, SKIP_NOTHING

router = APIRouter(prefix="/v1", tags=["console"])

_CHECK_SECONDS = 2
_MAX_COMPARED_BYTES = 32 * 1024 * 1024


class Comparison(Contract):
    difference: Difference | None
    incomplete: str | None = omit_empty(None)
    """Why the two runs' prompts were not compared."""


@router.post("/console/links", status_code=201, response_model=SignInLink)
async def issue_link(ctx: Viewer, request: Request) -> Response:
    """Create a link that signs one browser in to the console as this key. It is valid for ten minutes."""
    if ctx.person:
        raise Refused(403, "forbidden", "A link stands for a key. Open the console, and sign in there.")
    if ctx.caller.via or "session" in request.scope:
        raise Refused(403, "forbidden", "A link stands for a whole key. Ask with the key itself, and in its own name.")
    code, expires_at = await CredentialStore(ctx.gateway, "link").issue(KeyHolder(ctx.workspace, ctx.key))
    return reply(SignInLink(path=f"/console/sign-in#{code}", expires_at=expires_at), 201)


@router.get("/services", response_model=Page[ServiceHealth])
async def list_services(ctx: Viewer) -> Response:
    """List every service that has run on this database, and whether it responds now."""

    async def check(name: str) -> ServiceHealth:
        try:
            return await ctx.runtime.asker.ask(CheckService(service=name), timeout=_CHECK_SECONDS)
        except Unavailable:
            return ServiceHealth(name=name, up=False)

    ctx.runtime.bus.require()
    names = await eraser.services(ctx.runtime.database)
    return reply(Page[ServiceHealth](items=tuple(await asyncio.gather(*map(check, names)))))


@router.get("/runs/{id}/diff/{other}", response_model=Comparison)
async def compare_runs(ctx: Viewer, id: str, other: str) -> Response:
    """Find the first difference between two runs, as `roundel diff` does."""
    one, another = [await _recording(ctx, checked_id("run", each)) for each in (id, other)]
    difference = await asyncio.to_thread(first_difference, one, another)
    return reply(Comparison(difference=difference, incomplete=one.incomplete or another.incomplete))


async def _recording(ctx: RequestContext, id: str) -> Recording:
    await run_reader.head_of(ctx, id)
    history, records, size = await run_reader.history_of(ctx, id), list[Record](), 0
    async for page in ctx.runtime.log.pages(id, 0, LAST_SEQ, SKIP_NOTHING):
        records += page
        size += sum(len(record.payload or b"") for record in page)
        if size > _MAX_COMPARED_BYTES:
            raise Refused(409, "run_too_large", f"{id} is too large to be compared here. Use `roundel diff`.")
        if any(record.payload is None for record in page):
            raise run_reader.RunErased(id)
    try:
        events = await asyncio.to_thread(lambda: [record.event() for record in records])
    except (ValueError, UnknownEvent) as error:
        raise unreadable(id) from error
    return Recording(id, events, history, await run_reader.missing_history_reason(ctx, history, events[0].time))
