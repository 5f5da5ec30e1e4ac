"""Workspaces, members, keys and run tokens."""

from fastapi import APIRouter, Response

from roundel_contracts import access
from roundel_contracts.access import IssuedKey, Key, Membership, RunToken, Workspace
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway import replaying
from roundel_gateway.access import model_keys, tokens
from roundel_gateway.access.governing import Governor
from roundel_gateway.access.request_seeds import seed_for
from roundel_gateway.routes.parts import Admin, AdminKey, After, AfterName, IdempotencyKey, Limit, Viewer, named, reply

router = APIRouter(prefix="/v1", tags=["access"])


@router.post("/workspaces", status_code=201, response_model=Workspace)
async def create_workspace(visit: AdminKey, new: access.NewWorkspace) -> Response:
    """Make a workspace."""
    await Governor(visit, new.id).create(new)
    return reply(await visit.gateway.keyring.workspace(new.id), 201)


@router.get("/workspaces", response_model=Page[Workspace])
async def list_workspaces(visit: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """Those that the key can reach."""
    if visit.person:
        return reply(await visit.gateway.keyring.workspaces(limit, after, among=list(visit.person.roles)))
    if visit.key:
        return reply(Page[Workspace](items=(await visit.gateway.keyring.workspace(visit.workspace),)))
    return reply(await visit.gateway.keyring.workspaces(limit, after))


@router.get("/workspaces/{id}", response_model=Workspace)
async def get_workspace(visit: Viewer, id: str) -> Response:
    """With its kind and its own limits."""
    if visit.key and id not in (visit.person.roles if visit.person else [visit.workspace]):
        raise not_found("workspace", id)
    return reply(await visit.gateway.keyring.workspace(named("workspace", id)))


@router.put("/workspaces/{id}/limits", response_model=Workspace)
async def set_limits(visit: AdminKey, id: str, limits: access.Limits) -> Response:
    """Replace all its limits. They hold on every replica within about a second."""
    await Governor(visit, named("workspace", id)).set_limits(limits)
    return reply(await visit.gateway.keyring.workspace(id))


@router.get("/members", response_model=Page[Membership])
async def list_members(visit: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """In the order in which they joined."""
    return reply(await visit.gateway.keyring.members(visit.workspace, limit, after))


@router.post("/members", status_code=201, response_model=Membership)
async def add_member(visit: Admin, new: access.NewMember) -> Response:
    """Add a member. It changes nobody's role: 409 if they are a member with another."""
    return reply(await Governor(visit).set_member(new.principal, new.role, only_add=True), 201)


@router.put("/members/{principal:path}", response_model=Membership)
async def set_member(visit: Admin, principal: access.NewPrincipal, new: access.NewRole) -> Response:
    """Add a member, or change their role and that of their keys. Neither role may be above the caller's."""
    return reply(await Governor(visit).set_member(principal, new.role))


@router.delete("/members/{principal:path}", status_code=204)
async def remove_member(visit: Admin, principal: access.NewPrincipal) -> None:
    """Revoke all their keys, and stop the schedules and triggers that they made. 409 for the last owner."""
    await Governor(visit).remove_member(principal)


@router.post("/keys", status_code=201, response_model=IssuedKey)
async def issue_key(visit: Admin, new: access.NewKey, idempotency_key: IdempotencyKey = None) -> Response:
    """Make a key, with a role no higher than the caller's, and its principal a member. It is shown this once.

    For a day, a repeated `Idempotency-Key` gives the same key and secret; with another body, 409."""
    if await model_keys.is_a_models(visit):
        raise model_keys.refusal("make another key")
    seed = await seed_for(visit, new, idempotency_key)
    return reply(await Governor(visit, new.workspace).issue_key(new, seed.id("key"), seed.secret(visit)), 201)


@router.get("/keys", response_model=Page[Key])
async def list_keys(visit: Admin, limit: Limit = 100, after: After = 0) -> Response:
    """The workspace's keys, oldest first."""
    return reply(await visit.gateway.keyring.keys(visit.workspace, limit, after))


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(visit: Admin, id: str) -> None:
    """Revoke a key, at once. Its run tokens and its open event streams end with it."""
    await Governor(visit).revoke_key(named("key", id))


@router.post("/runs/{id}/tokens", status_code=201, response_model=RunToken)
async def issue_token(visit: Viewer, id: str, new: access.NewToken | None = None) -> Response:
    """Make a short-lived token that reads this run alone, as `?token=`. It is shown this once."""
    await replaying.head_of(visit, named("run", id))
    seconds = (new or access.NewToken()).seconds
    return reply(await tokens.issue(visit.runtime, visit.caller, visit.key, id, seconds), 201)
