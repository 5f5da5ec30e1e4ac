"""The marketplace: plugins, workflows and teams as bundles."""

import asyncio
import re
from base64 import b64decode

from fastapi import APIRouter, Request, Response

from roundel_contracts.plugins import Bundle, BundleKind, Cloning, Installed, Installing
from roundel_contracts.requests import plugins as requests
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway.dependencies import Admin, Limit, Member, Viewer, ask, reply
from roundel_gateway.routes.archives import ARCHIVE_BODY, ARCHIVE_RESPONSE, archive_of
from roundel_gateway.routes.plugins import AfterId

router = APIRouter(prefix="/v1/marketplace", tags=["marketplace"])


@router.get("", response_model=Page[Bundle])
async def list_bundles(ctx: Viewer, limit: Limit = 100, after: AfterId = "") -> Response:
    """List bundles by id: built-in ones, the project's plugins, and those imported into this workspace."""
    return reply(await ask(ctx, requests.ListBundles(workspace=ctx.workspace, limit=limit, after=after)))


@router.post("", status_code=201, response_model=Bundle, openapi_extra=ARCHIVE_BODY)
async def import_bundle(ctx: Admin, request: Request) -> Response:
    """Add an archive to this workspace's marketplace, replacing any bundle with its id. Nothing is installed."""
    return reply(await ask(ctx, requests.ImportBundle(caller=ctx.caller, archive=await archive_of(request))), 201)


@router.post("/validate", response_model=Bundle, openapi_extra=ARCHIVE_BODY)
async def validate_bundle(ctx: Member, request: Request) -> Response:
    """Check an archive, and return its contents, requested permissions and `errors`. Nothing is stored."""
    command = requests.ImportBundle(caller=ctx.caller, archive=await archive_of(request), check_only=True)
    return reply(await ask(ctx, command))


@router.get("/{id}", response_model=Bundle)
async def get_bundle(ctx: Viewer, id: str) -> Response:
    """Get a bundle."""
    return reply(await ask(ctx, requests.GetBundle(caller=ctx.caller, id=_checked_id(id))))


@router.get("/{id}/export", response_class=Response, responses=ARCHIVE_RESPONSE)
async def export_bundle(ctx: Member, id: str, kind: BundleKind | None = None) -> Response:
    """Download a .tar.gz of the installed plugin with this id, else the stored team or workflow, else the bundle."""
    archive = await ask(ctx, requests.ExportBundle(caller=ctx.caller, id=_checked_id(id), kind=kind))
    headers = {"Content-Disposition": f'attachment; filename="{id}.tar.gz"'}
    return Response(await asyncio.to_thread(b64decode, archive.base64), headers=headers, media_type="application/gzip")


@router.post("/{id}/install", response_model=Installed)
async def install_bundle(ctx: Member, id: str, options: Installing | None = None) -> Response:
    """Install a team or a workflow with all that it uses, atomically. An admin can also install a plugin."""
    command = requests.InstallBundle(caller=ctx.caller, id=_checked_id(id), options=options or Installing())
    return reply(await ask(ctx, command))


@router.post("/{id}/clone", status_code=201, response_model=Installed)
async def clone_bundle(ctx: Member, id: str, body: Cloning) -> Response:
    """Store a team or a workflow under another name. An admin can also copy a plugin to another id."""
    return reply(await ask(ctx, requests.CloneBundle(caller=ctx.caller, id=_checked_id(id), to=body.id)), 201)


@router.delete("/{id}", status_code=204)
async def delete_bundle(ctx: Admin, id: str) -> None:
    """Remove an imported bundle from the marketplace. What was installed from it stays."""
    await ask(ctx, requests.DeleteBundle(caller=ctx.caller, id=_checked_id(id)))


def _checked_id(id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", id):
        raise not_found("bundle", id)
    return id
