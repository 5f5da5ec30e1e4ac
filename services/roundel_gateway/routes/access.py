"""Workspaces, members, keys and run tokens."""

from fastapi import APIRouter, Response

from roundel_contracts import access
from roundel_contracts.access import IssuedKey, Key, Membership, RunToken, Workspace
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway import run_reader
from roundel_gateway.access import model_keys, run_tokens
from roundel_gateway.access.commands import AccessCommands
from roundel_gateway.access.idempotency import seed_for
from roundel_gateway.dependencies import (
    Admin,
    AdminKey,
    After,
    AfterName,
    IdempotencyKey,
    Limit,
    Viewer,
    checked_id,
    reply,
)

router = APIRouter(prefix="/v1", tags=["access"])


@router.post("/workspaces", status_code=201, response_model=Workspace)
async def create_workspace(ctx: AdminKey, new: access.NewWorkspace) -> Response:
    """Make a workspace."""
    await AccessCommands(ctx, new.id).create(new)
    return reply(await ctx.gateway.access.workspace(new.id), 201)


@router.get("/workspaces", response_model=Page[Workspace])
async def list_workspaces(ctx: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """Those that the key can reach."""
    if ctx.person:
        return reply(await ctx.gateway.access.workspaces(limit, after, among=list(ctx.person.roles)))
    if ctx.key:
        return reply(Page[Workspace](items=(await ctx.gateway.access.workspace(ctx.workspace),)))
    return reply(await ctx.gateway.access.workspaces(limit, after))


@router.get("/workspaces/{id}", response_model=Workspace)
async def get_workspace(ctx: Viewer, id: str) -> Response:
    """With its kind and its own limits."""
    if ctx.key and id not in (ctx.person.roles if ctx.person else [ctx.workspace]):
        raise not_found("workspace", id)
    return reply(await ctx.gateway.access.workspace(checked_id("workspace", id)))


@router.put("/workspaces/{id}/limits", response_model=Workspace)
async def set_limits(ctx: AdminKey, id: str, limits: access.Limits) -> Response:
    """Replace all its limits. They hold on every replica within about a second."""
    await AccessCommands(ctx, checked_id("workspace", id)).set_limits(limits)
    return reply(await ctx.gateway.access.workspace(id))


@router.get("/members", response_model=Page[Membership])
async def list_members(ctx: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """In the order in which they joined."""
    return reply(await ctx.gateway.access.members(ctx.workspace, limit, after))


@router.post("/members", status_code=201, response_model=Membership)
async def add_member(ctx: Admin, new: access.NewMember) -> Response:
    """Add a member. It changes nobody's role: 409 if they are a member with another."""
    return reply(await AccessCommands(ctx).set_member(new.principal, new.role, only_add=True), 201)


@router.put("/members/{principal:path}", response_model=Membership)
async def set_member(ctx: Admin, principal: access.NewPrincipal, new: access.NewRole) -> Response:
    """Add a member, or change their role and that of their keys. Neither role may be above the caller's."""
    return reply(await AccessCommands(ctx).set_member(principal, new.role))


@router.delete("/members/{principal:path}", status_code=204)
async def remove_member(ctx: Admin, principal: access.NewPrincipal) -> None:
    """Revoke all their keys, and stop the schedules and triggers that they made. 409 for the last owner."""
    await AccessCommands(ctx).remove_member(principal)


@router.post("/keys", status_code=201, response_model=IssuedKey)
async def issue_key(ctx: Admin, new: access.NewKey, idempotency_key: IdempotencyKey = None) -> Response:
    """Make a key, with a role no higher than the caller's, and its principal a member. It is shown this once.

    For a day, a repeated `Idempotency-Key` gives the same key and secret; with another body, 409."""
    if await model_keys.is_model_key(ctx):
        raise model_keys.refusal("make another key")
    seed = await seed_for(ctx, new, idempotency_key)
    return reply(await AccessCommands(ctx, new.workspace).issue_key(new, seed.id("key"), seed.secret(ctx)), 201)


@router.get("/keys", response_model=Page[Key])
async def list_keys(ctx: Admin, limit: Limit = 100, after: After = 0) -> Response:
    """The workspace's keys, oldest first."""
    return reply(await ctx.gateway.access.keys(ctx.workspace, limit, after))


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(ctx: Admin, id: str) -> None:
    """Revoke a key, at once. Its run tokens and its open event streams end with it."""
    await AccessCommands(ctx).revoke_key(checked_id("key", id))


@router.post("/runs/{id}/tokens", status_code=201, response_model=RunToken)
async def issue_token(ctx: Viewer, id: str, new: access.NewToken | None = None) -> Response:
    """Make a short-lived token that reads this run alone, as `?token=`. It is shown this once."""
    await run_reader.head_of(ctx, checked_id("run", id))
    seconds = (new or access.NewToken()).seconds
    return reply(await run_tokens.issue(ctx.runtime, ctx.caller, ctx.key, id, seconds), 201)
