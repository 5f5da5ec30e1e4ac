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
from roundel_core.timeline.replay import view
from roundel_core.tool_calls import run_of_one_call
from roundel_gateway import replaying
from roundel_gateway.routes.bundles import TAKES_AN_ARCHIVE, archive_of
from roundel_gateway.routes.parts import Admin, IdempotencyKey, Limit, Member, Viewer, ask, reply
from roundel_gateway.routes.runs import started
from roundel_gateway.visits import Visit

router = APIRouter(prefix="/v1/plugins", tags=["plugins"])

AfterId = Annotated[str, Query(max_length=255, description="The `next` of the page before.")]


@router.get("", response_model=Page[Plugin])
async def list_plugins(visit: Viewer, limit: Limit = 100, after: AfterId = "") -> Response:
    """Those that are installed or available, and the project's invalid ones with their errors, by id."""
    return reply(await ask(visit, requests.ListPlugins(workspace=visit.workspace, limit=limit, after=after)))


@router.post("", status_code=201, response_model=Plugin, openapi_extra=TAKES_AN_ARCHIVE)
async def upload_plugin(
    visit: Admin,
    request: Request,
    grant: Annotated[list[Permission | Literal[""]] | None, Query(description="Once for each; empty for none.")] = None,
) -> Response:
    """Install or upgrade the plugin in an archive. An upgrade that asks for more is a 409 without `grant`."""
    options = Installing(grants=None if grant is None else tuple(each for each in grant if each))
    command = requests.UploadPlugin(caller=visit.caller, archive=await archive_of(request), options=options)
    return reply(await ask(visit, command), 201)


@router.get("/{id}", response_model=Plugin)
async def get_plugin(visit: Viewer, id: str) -> Response:
    """With its manifest and its grants."""
    return reply(await ask(visit, requests.GetPlugin(caller=visit.caller, id=_named(id))))


@router.get("/{id}/dependents", response_model=Dependents)
async def get_dependents(visit: Viewer, id: str) -> Response:
    """The definitions, schedules and hooks that cannot run while this installed plugin is disabled or uninstalled."""
    return reply(await ask(visit, requests.GetDependents(caller=visit.caller, id=_named(id))))


@router.post("/{id}/install", response_model=Plugin)
async def install_plugin(visit: Admin, id: str, options: Installing | None = None) -> Response:
    """Install an available plugin, or upgrade to it."""
    command = requests.InstallBundle(
        caller=visit.caller, id=_named(id), options=options or Installing(), only_a_plugin=True
    )
    installed = await ask(visit, command)
    assert installed.plugin
    return reply(installed.plugin)


@router.post("/{id}/enable", response_model=Plugin)
async def enable_plugin(visit: Admin, id: str) -> Response:
    """Its tools, actions and definitions appear in the workspace."""
    return await _switch(visit, id, "enabled")


@router.post("/{id}/disable", response_model=Plugin)
async def disable_plugin(visit: Admin, id: str) -> Response:
    """They go, at once, for runs that have begun too. Its grants and its values stay."""
    return await _switch(visit, id, "disabled")


@router.put("/{id}/grants", response_model=Plugin)
async def grant_plugin(visit: Admin, id: str, body: Grants) -> Response:
    """Grant and revoke, by giving all that it is to have. Calls in flight are held to it too."""
    return reply(await ask(visit, requests.GrantPlugin(caller=visit.caller, id=_named(id), grants=body.grants)))


@router.delete("/{id}", status_code=204)
async def uninstall_plugin(visit: Admin, id: str) -> None:
    """Remove it, with all that it provided and stored."""
    await _switch(visit, id, "uninstalled")


@router.post("/{id}/actions/{action}", response_model=ActionResult)
async def run_action(
    visit: Member,
    id: str,
    action: str,
    body: ActionCall | None = None,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait until it ends or needs a person.")] = 60,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Run an action, as a run of its own with the usual permissions and approvals."""
    plugin = await ask(visit, requests.GetPlugin(caller=visit.caller, id=_named(id)))
    if plugin.status != "enabled" or plugin.manifest is None:
        return reply(
            ActionResult(status="blocked", reason=f"The plugin {id} is {plugin.status}. An admin can enable it.")
        )
    if action not in (known := [each.name for each in plugin.manifest.provides.actions]):
        raise not_found("action", action, known)
    new = run_of_one_call({"plugin": id, "action": action}, body.args if body else {})
    run = (await started(visit, new, idempotency_key)).run
    return reply(ActionResult.of(view(await replaying.at_rest(visit, run, wait))))


async def _switch(visit: Visit, id: str, to: Literal["enabled", "disabled", "uninstalled"]) -> Response:
    return reply(await ask(visit, requests.SwitchPlugin(caller=visit.caller, id=_named(id), to=to)))


def _named(id: str) -> str:
    if not re.fullmatch(PLUGIN_PATTERN, id):
        raise not_found("plugin", id)
    return id
