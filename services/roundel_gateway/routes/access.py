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
    """Create a workspace."""
    await AccessCommands(ctx, new.id).create(new)
    return reply(await ctx.gateway.access.workspace(new.id), 201)


@router.get("/workspaces", response_model=Page[Workspace])
async def list_workspaces(ctx: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """List the workspaces that the caller can access."""
    if ctx.person:
        return reply(await ctx.gateway.access.workspaces(limit, after, among=list(ctx.person.roles)))
    if ctx.key:
        return reply(Page[Workspace](items=(await ctx.gateway.access.workspace(ctx.workspace),)))
    return reply(await ctx.gateway.access.workspaces(limit, after))


@router.get("/workspaces/{id}", response_model=Workspace)
async def get_workspace(ctx: Viewer, id: str) -> Response:
    """Get a workspace, with its kind and its own limits."""
    if ctx.key and id not in (ctx.person.roles if ctx.person else [ctx.workspace]):
        raise not_found("workspace", id)
    return reply(await ctx.gateway.access.workspace(checked_id("workspace", id)))


@router.put("/workspaces/{id}/limits", response_model=Workspace)
async def set_limits(ctx: AdminKey, id: str, limits: access.Limits) -> Response:
    """Replace a workspace's limits. They apply on every replica within about a second."""
    await AccessCommands(ctx, checked_id("workspace", id)).set_limits(limits)
    return reply(await ctx.gateway.access.workspace(id))


@router.get("/members", response_model=Page[Membership])
async def list_members(ctx: Viewer, limit: Limit = 100, after: After = 0) -> Response:
    """List the workspace's members, in the order in which they joined."""
    return reply(await ctx.gateway.access.members(ctx.workspace, limit, after))


@router.post("/members", status_code=201, response_model=Membership)
async def add_member(ctx: Admin, new: access.NewMember) -> Response:
    """Add a member. Returns 409 if they are already a member with another role."""
    return reply(await AccessCommands(ctx).set_member(new.principal, new.role, only_add=True), 201)


@router.put("/members/{principal:path}", response_model=Membership)
async def set_member(ctx: Admin, principal: access.NewPrincipal, new: access.NewRole) -> Response:
    """Add a member, or change their role and that of their keys. Neither role may be above the caller's."""
    return reply(await AccessCommands(ctx).set_member(principal, new.role))


@router.delete("/members/{principal:path}", status_code=204)
async def remove_member(ctx: Admin, principal: access.NewPrincipal) -> None:
    """Remove a member, revoke their keys, and stop their schedules, triggers and webhooks. 409 for the last owner."""
    await AccessCommands(ctx).remove_member(principal)


@router.post("/keys", status_code=201, response_model=IssuedKey)
async def issue_key(ctx: Admin, new: access.NewKey, idempotency_key: IdempotencyKey = None) -> Response:
    """Create an API key, with a role no higher than the caller's, and add its principal as a member.

    The secret is shown once. For a day, a repeated `Idempotency-Key` returns the same key, or 409 with another body.
    """
    if await model_keys.is_model_key(ctx):
        raise model_keys.refusal("make another key")
    seed = await seed_for(ctx, new, idempotency_key)
    return reply(await AccessCommands(ctx, new.workspace).issue_key(new, seed.id("key"), seed.secret(ctx)), 201)


@router.get("/keys", response_model=Page[Key])
async def list_keys(ctx: Admin, limit: Limit = 100, after: After = 0) -> Response:
    """List the workspace's API keys, oldest first."""
    return reply(await ctx.gateway.access.keys(ctx.workspace, limit, after))


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(ctx: Admin, id: str) -> None:
    """Revoke an API key immediately, with its run tokens and open event streams."""
    await AccessCommands(ctx).revoke_key(checked_id("key", id))


@router.post("/runs/{id}/tokens", status_code=201, response_model=RunToken)
async def issue_token(ctx: Viewer, id: str, new: access.NewToken | None = None) -> Response:
    """Create a short-lived token that can read only this run, as `?token=`. It is shown once."""
    await run_reader.head_of(ctx, checked_id("run", id))
    seconds = (new or access.NewToken()).seconds
    return reply(await run_tokens.issue(ctx.runtime, ctx.caller, ctx.key, id, seconds), 201)
