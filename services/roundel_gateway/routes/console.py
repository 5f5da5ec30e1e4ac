"""Sign-in links, the health of the services, and where two runs part."""

import asyncio

from fastapi import APIRouter, Request, Response

from roundel_contracts.base import Contract, omit_empty
from roundel_contracts.console import CheckService, ServiceHealth, SignInLink
from roundel_contracts.events import UnknownEvent
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Record
from roundel_contracts.views import Page
from roundel_core.error_messages import unreadable
from roundel_core.timeline.comparison import Recording, first_difference
from roundel_core.timeline.differences import Difference
from roundel_gateway import replaying
from roundel_gateway.console.passes import Holder, Passes
from roundel_gateway.routes.parts import Viewer, named, reply
from roundel_gateway.visits import Visit
from roundel_store import eraser
from roundel_store.log import LAST_SEQ, SKIP_NOTHING

router = APIRouter(prefix="/v1", tags=["console"])

_CHECK_SECONDS = 2
_MOST_COMPARED_BYTES = 32 * 1024 * 1024


class Comparison(Contract):
    difference: Difference | None
    incomplete: str | None = omit_empty(None)
    """Why their prompts were not compared."""


@router.post("/console/links", status_code=201, response_model=SignInLink)
async def issue_link(visit: Viewer, request: Request) -> Response:
    """Make a link that signs one browser in to the console as this key, within ten minutes."""
    if visit.person:
        raise Refused(403, "forbidden", "A link stands for a key. Open the console, and sign in there.")
    if visit.caller.via or "session" in request.scope:
        raise Refused(403, "forbidden", "A link stands for a whole key. Ask with the key itself, and in its own name.")
    code, expires_at = await Passes(visit.gateway, "link").issue(Holder(visit.workspace, visit.key))
    return reply(SignInLink(path=f"/console/sign-in#{code}", expires_at=expires_at), 201)


@router.get("/services", response_model=Page[ServiceHealth])
async def list_services(visit: Viewer) -> Response:
    """Each service that has ever run on this database, and whether it answers now."""

    async def check(name: str) -> ServiceHealth:
        try:
            return await visit.runtime.asker.ask(CheckService(service=name), timeout=_CHECK_SECONDS)
        except Unavailable:
            return ServiceHealth(name=name, up=False)

    visit.runtime.bus.require()
    names = await eraser.services(visit.runtime.database)
    return reply(Page[ServiceHealth](items=tuple(await asyncio.gather(*map(check, names)))))


@router.get("/runs/{id}/diff/{other}", response_model=Comparison)
async def compare_runs(visit: Viewer, id: str, other: str) -> Response:
    """Where two runs part, as `roundel diff` finds it."""
    one, another = [await _recording(visit, named("run", each)) for each in (id, other)]
    reasons = [await replaying.what_is_gone(visit, each.history, each.events[0].time) for each in (one, another)]
    gone = next(filter(None, reasons), None)
    difference = await asyncio.to_thread(first_difference, one, another, "prompt" if gone else None)
    return reply(Comparison(difference=difference, incomplete=gone))


async def _recording(visit: Visit, id: str) -> Recording:
    await replaying.head_of(visit, id)
    history, records, size = await replaying.history_of(visit, id), list[Record](), 0
    async for page in visit.runtime.log.pages(id, 0, LAST_SEQ, SKIP_NOTHING):
        records += page
        size += sum(len(record.payload or b"") for record in page)
        if size > _MOST_COMPARED_BYTES:
            raise Refused(409, "run_too_large", f"{id} is too large to be compared here. Use `roundel diff`.")
        if any(record.payload is None for record in page):
            raise replaying.Erased(id)
    try:
        return Recording(id, await asyncio.to_thread(lambda: [record.event() for record in records]), history)
    except (ValueError, UnknownEvent) as error:
        raise unreadable(id) from error
