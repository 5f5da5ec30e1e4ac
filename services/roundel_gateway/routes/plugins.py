"""Plugins: their lifecycle, and running an action directly."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from roundel_contracts.definitions import PLUGIN_PATTERN
from roundel_contracts.manifests import Permission
from roundel_contracts.plugins import ActionCall, ActionResult, Dependents, Grants, Installing, Plugin
from roundel_contracts.requests import plugins as requests
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_core.timeline.views import view
from roundel_core.tool_calls import run_of_one_call
from roundel_gateway import run_reader
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import Admin, IdempotencyKey, Limit, Member, Viewer, ask, reply
from roundel_gateway.routes.archives import ARCHIVE_BODY, archive_of
from roundel_gateway.routes.runs import submit_run

router = APIRouter(prefix="/v1/plugins", tags=["plugins"])

AfterId = Annotated[str, Query(max_length=255, description="The `next` of the page before.")]


@router.get("", response_model=Page[Plugin])
async def list_plugins(ctx: Viewer, limit: Limit = 100, after: AfterId = "") -> Response:
    """List installed and available plugins by id, including the project's invalid ones with their errors."""
    return reply(await ask(ctx, requests.ListPlugins(workspace=ctx.workspace, limit=limit, after=after)))


@router.post("", status_code=201, response_model=Plugin, openapi_extra=ARCHIVE_BODY)
async def upload_plugin(
    ctx: Admin,
    request: Request,
    grant: Annotated[list[Permission | Literal[""]] | None, Query(description="Once for each; empty for none.")] = None,
) -> Response:
    """Install or upgrade the plugin in an archive. An upgrade that asks for more is a 409 without `grant`."""
    options = Installing(grants=None if grant is None else tuple(each for each in grant if each))
    command = requests.UploadPlugin(caller=ctx.caller, archive=await archive_of(request), options=options)
    return reply(await ask(ctx, command), 201)


@router.get("/{id}", response_model=Plugin)
async def get_plugin(ctx: Viewer, id: str) -> Response:
    """Get a plugin, with its manifest and grants."""
    return reply(await ask(ctx, requests.GetPlugin(caller=ctx.caller, id=_checked_id(id))))


@router.get("/{id}/dependents", response_model=Dependents)
async def get_dependents(ctx: Viewer, id: str) -> Response:
    """List the definitions, schedules and hooks that cannot run if this plugin is disabled or uninstalled."""
    return reply(await ask(ctx, requests.GetDependents(caller=ctx.caller, id=_checked_id(id))))


@router.post("/{id}/install", response_model=Plugin)
async def install_plugin(ctx: Admin, id: str, options: Installing | None = None) -> Response:
    """Install an available plugin, or upgrade to it."""
    command = requests.InstallBundle(
        caller=ctx.caller, id=_checked_id(id), options=options or Installing(), only_a_plugin=True
    )
    installed = await ask(ctx, command)
    assert installed.plugin
    return reply(installed.plugin)


@router.post("/{id}/enable", response_model=Plugin)
async def enable_plugin(ctx: Admin, id: str) -> Response:
    """Enable a plugin, which adds its tools, actions and definitions to the workspace."""
    return await _switch(ctx, id, "enabled")


@router.post("/{id}/disable", response_model=Plugin)
async def disable_plugin(ctx: Admin, id: str) -> Response:
    """Disable a plugin immediately, even for runs in progress. Its grants and stored values are kept."""
    return await _switch(ctx, id, "disabled")


@router.put("/{id}/grants", response_model=Plugin)
async def grant_plugin(ctx: Admin, id: str, body: Grants) -> Response:
    """Replace a plugin's granted permissions. The change also applies to calls in progress."""
    return reply(await ask(ctx, requests.GrantPlugin(caller=ctx.caller, id=_checked_id(id), grants=body.grants)))


@router.delete("/{id}", status_code=204)
async def uninstall_plugin(ctx: Admin, id: str) -> None:
    """Uninstall a plugin, with everything that it provided and stored."""
    await _switch(ctx, id, "uninstalled")


@router.post("/{id}/actions/{action}", response_model=ActionResult)
async def run_action(
    ctx: Member,
    id: str,
    action: str,
    body: ActionCall | None = None,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait until it ends or needs a person.")] = 60,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Run an action, as a run of its own with the usual permissions and approvals."""
    plugin = await ask(ctx, requests.GetPlugin(caller=ctx.caller, id=_checked_id(id)))
    if plugin.status != "enabled" or plugin.manifest is None:
        return reply(
            ActionResult(status="blocked", reason=f"The plugin {id} is {plugin.status}. An admin can enable it.")
        )
    if action not in (known := [each.name for each in plugin.manifest.provides.actions]):
        raise not_found("action", action, known)
    new = run_of_one_call({"plugin": id, "action": action}, body.args if body else {})
    run = (await submit_run(ctx, new, idempotency_key)).run
    return reply(ActionResult.of(view(await run_reader.wait_until_idle(ctx, run, wait))))


async def _switch(ctx: RequestContext, id: str, to: Literal["enabled", "disabled", "uninstalled"]) -> Response:
    return reply(await ask(ctx, requests.SwitchPlugin(caller=ctx.caller, id=_checked_id(id), to=to)))


def _checked_id(id: str) -> str:
    if not re.fullmatch(PLUGIN_PATTERN, id):
        raise not_found("plugin", id)
    return id
