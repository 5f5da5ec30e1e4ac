"""Workspaces and keys."""

from fastapi import APIRouter, Response

from roundel_contracts.access import IssuedKey, Key, NewKey, Workspace
from roundel_contracts.problems import not_found
from roundel_contracts.views import Page
from roundel_gateway.routes.parts import Admin, After, AfterName, Limit, Viewer, named, reply

router = APIRouter(prefix="/v1", tags=["access"])


@router.post("/workspaces", status_code=201, response_model=Workspace)
async def create_workspace(visit: Viewer, workspace: Workspace) -> Response:
    """Make a workspace. For the admin key."""
    visit.require_admin_key()
    await visit.gateway.keyring.create_workspace(visit.caller.model_copy(update={"workspace": workspace.id}))
    return reply(workspace, 201)


@router.get("/workspaces", response_model=Page[Workspace])
async def list_workspaces(visit: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """Those that the key can reach."""
    if visit.key:
        return reply(Page[Workspace](items=(Workspace(id=visit.workspace),)))
    return reply(await visit.gateway.keyring.workspaces(limit, after))


@router.post("/keys", status_code=201, response_model=IssuedKey)
async def issue_key(visit: Admin, new: NewKey) -> Response:
    """Make a key, with a role no higher than the caller's. The key itself is shown this once."""
    visit.require(new.role)
    workspace = new.workspace or visit.workspace
    if visit.key and workspace != visit.workspace:
        raise not_found("workspace", workspace)
    await visit.gateway.keyring.require_workspace(workspace)
    return reply(await visit.gateway.keyring.issue(visit.caller.model_copy(update={"workspace": workspace}), new), 201)


@router.get("/keys", response_model=Page[Key])
async def list_keys(visit: Admin, limit: Limit = 100, after: After = 0) -> Response:
    """The workspace's keys, oldest first."""
    return reply(await visit.gateway.keyring.keys(visit.workspace, limit, after))


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(visit: Admin, id: str) -> None:
    """Revoke a key, at once. An event stream that is open with it ends by its next heartbeat."""
    visit.require((await visit.gateway.keyring.get(visit.workspace, named("key", id))).role)
    await visit.gateway.keyring.revoke(visit.caller, id)
