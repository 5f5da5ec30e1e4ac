"""A run's log as a whole: verify, export, import and erase it."""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from roundel_contracts.checkpoints import Proof
from roundel_contracts.history import Erasure, Verification
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Head
from roundel_contracts.requests.history import EraseRun
from roundel_contracts.views import RunView
from roundel_formats import exports
from roundel_formats.hash_chain import HEAD_PATTERN, ChainVerifier
from roundel_gateway import run_import, run_reader
from roundel_gateway.access.viewer_masks import masked
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import Admin, Viewer, ask, checked_id, reply
from roundel_service import erasures
from roundel_store import attachments
from roundel_values.attachments import digests_in

router = APIRouter(prefix="/v1/runs", tags=["history"])

_LINES: dict[str, Any] = {"content": {exports.MEDIA_TYPE: {"schema": {"type": "string"}}}}


async def _signed_end(ctx: RequestContext, id: str) -> tuple[Head, Proof | None]:
    """A run's head and its proof. An open run may have advanced by the time that it was signed."""
    head = await run_reader.head_of(ctx, checked_id("run", id))
    proof = await ctx.gateway.checkpoints.proof_of(id, head.seq)
    later = await ctx.runtime.log.read_each([(id, proof.signed.seq)]) if proof and proof.signed.seq > head.seq else ()
    return later[0].head if later else head, proof


@router.get("/{id}/verify", response_model=Verification)
async def verify_run(
    ctx: Viewer,
    id: str,
    head: Annotated[str | None, Query(pattern=HEAD_PATTERN, description="A `head` that was kept elsewhere.")] = None,
) -> Response:
    """Verify a run's hash chain. A broken chain also returns 200, with `valid` false and the first bad event."""
    end, proof = await _signed_end(ctx, id)
    log, verifier = ctx.runtime.log, ChainVerifier(id, head)
    async for records in log.pages(id, until=end.seq):
        digests = attachments.named_in(records)
        damaged = await attachments.damaged(log.database, ctx.workspace, digests) if digests else set()
        given = attachments.given_in(records)
        gone = given - (await attachments.sizes(log.database, ctx.workspace, given)).keys() if given else set()
        for record in records:
            if gone and (missing := gone & attachments.given_in([record])):
                verifier.fail(f"Its attachment {min(missing)} is missing.")
            if damaged and (changed := damaged & attachments.named_in([record])):
                verifier.fail(f"Its attachment {min(changed)} was changed.")
            sound = verifier.take(record)
        if not sound:
            break
    verifier.require_signed(proof, None)
    if verifier.erased:
        try:
            await erasures.read(log, ctx.workspace, id)
        except Refused:
            verifier.fail("Its data is gone, and no erasure is on record.", 1)
    return reply(verifier.verification())


@router.get("/{id}/export", response_class=StreamingResponse, responses={200: _LINES})
async def export_run(ctx: Viewer, id: str) -> Response:
    """Export a run as JSON Lines, with everything needed to verify, replay or import it."""
    head, proof = await _signed_end(ctx, id)
    try:
        whole, (first,) = await run_reader.history_of(ctx, id), await ctx.runtime.log.read_each([(id, 1)])
        history, incomplete = whole.kept(), await run_reader.missing_history_reason(ctx, whole, first.time)
    except (Refused, ValueError) as error:  # An erased or damaged run must still be exported, to be looked into.
        if isinstance(error, Unavailable):
            raise
        history = incomplete = None
    database = ctx.runtime.database
    digests = await attachments.held_by(database, ctx.workspace, id)
    async for records in ctx.runtime.log.pages(id, until=head.seq):
        digests |= attachments.given_in(records)
        _refuse_viewer_if_secret(ctx, [record.payload for record in records])
    _refuse_viewer_if_secret(ctx, [history.to_bytes() if history else None])
    if history and (earlier := digests_in(history.to_bytes())):
        digests |= (await attachments.sizes(database, ctx.workspace, earlier)).keys()

    async def lines() -> AsyncIterator[bytes]:
        yield exports.first_line(id, ctx.workspace, head, history, sorted(digests), proof, incomplete)
        async for records in ctx.runtime.log.pages(id, until=head.seq):
            yield b"".join(map(exports.line, records))
        for digest in sorted(digests):  # One that is damaged or gone is left empty, and so the export does not verify.
            found = await attachments.get(database, ctx.workspace, [digest])
            yield exports.attachment_line(digest, found.get(digest, b""))

    headers = {"Content-Disposition": f'attachment; filename="{id}.jsonl"'}
    return StreamingResponse(lines(), headers=headers, media_type=exports.MEDIA_TYPE)


def _refuse_viewer_if_secret(ctx: RequestContext, payloads: list[bytes | None]) -> None:
    """Refuse a viewer an export that has secrets. It cannot be masked, since its hashes cover the exact bytes."""
    if ctx.caller.role == "viewer" and any(each and masked(each) is not each for each in payloads):
        raise Refused(403, "forbidden", "The run has fields named like secrets. To export it needs the role reviewer.")


@router.post("/import", status_code=201, response_model=RunView, openapi_extra={"requestBody": _LINES})
async def import_run(ctx: Admin, request: Request) -> Response:
    """Import an ended run's export, atomically. It sets off no trigger or webhook."""
    id = await run_import.import_export(ctx, await request.body())
    response = reply(await run_reader.view_of(ctx, await run_reader.wait_until_idle(ctx, id, 0)), 201)
    response.headers["Location"] = f"/v1/runs/{id}"
    return response


@router.delete("/{id}", response_model=Erasure, responses={202: {"model": Erasure, "description": "Still pending."}})
async def erase_run(
    ctx: Admin,
    id: str,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for every service.")] = 15,
) -> Response:
    """Permanently erase an ended run's payloads. Its hash chain still verifies, and its usage still counts."""
    await run_reader.head_of(ctx, checked_id("run", id))
    await ask(ctx, EraseRun(caller=ctx.caller, run=id))
    give_up = monotonic() + wait
    while True:
        _, erasure = await erasures.read(ctx.runtime.log, ctx.workspace, id)
        if erasure.status == "done" or monotonic() >= give_up or ctx.runtime.draining.is_set():
            return reply(erasure, 200 if erasure.status == "done" else 202)
        await asyncio.sleep(0.1)


@router.get("/{id}/erasure", response_model=Erasure)
async def get_erasure(ctx: Viewer, id: str) -> Response:
    """Get the progress of a run's erasure, and what derives from the run."""
    return reply((await erasures.read(ctx.runtime.log, ctx.workspace, checked_id("run", id)))[1])
