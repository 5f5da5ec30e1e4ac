"""Dispatches a plugin's host calls.

Each needs a permission that is declared and granted now, and a caller who is a member.
"""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module

from pydantic import ConfigDict, ValidationError, validate_call

from roundel.plugin import UnknownOutcome
from roundel_contracts.base import Json
from roundel_contracts.manifests import Permission
from roundel_contracts.problems import Refused
from roundel_contracts.requests.plugins import Executed
from roundel_core.error_messages import explain, unknown
from roundel_plugins.host.context import HostContext

HOST_CALLS: dict[str, tuple[str, Permission | None]] = {
    "definitions": ("workspace", "read_workspace"),
    "runs": ("workspace", "read_workspace"),
    "get": ("workspace", "read_workspace"),
    "keys": ("workspace", "read_workspace"),
    "put": ("workspace", "write_workspace"),
    "delete": ("workspace", "write_workspace"),
    "search_graph": ("knowledge", "read_graph"),
    "neighbours": ("knowledge", "read_graph"),
    "graph_path": ("knowledge", "read_graph"),
    "add_to_graph": ("knowledge", "write_graph"),
    "remove_from_graph": ("knowledge", "write_graph"),
    "remember": ("knowledge", "manage_memory"),
    "recall": ("knowledge", "manage_memory"),
    "forget": ("knowledge", "manage_memory"),
    "run_tool": ("runs", "run_tools"),
    "run_skill": ("runs", "run_skills"),
    "run_workflow": ("runs", "run_workflows"),
    "run_agent": ("runs", "run_agents"),
    "await_run": ("runs", None),
    "http": ("network", "network"),
}
"""Each host call, with the sibling module that has a function of its name, and the permission that it needs."""

_LOADED: dict[str, Callable[..., Awaitable[Json]]] = {}


async def dispatch_host_call(context: HostContext, name: Json, arguments: Json) -> Executed:
    if not isinstance(name, str) or name not in HOST_CALLS or not isinstance(arguments, dict):
        return Executed(status="error", reason=unknown("host call", str(name), HOST_CALLS))
    try:
        await _permit(context, HOST_CALLS[name][1])
        return Executed(status="ok", output=await (await _function(name))(context, **arguments))
    except ValidationError as error:
        return Executed(status="error", reason=f"{name}: {' '.join(map(str, explain(error.errors()[:5], None)))}")
    except UnknownOutcome as error:
        return Executed(status="unknown", reason=str(error))
    except Refused as refused:
        if refused.code in ("outcome_unknown", "database_unavailable") and not context.only_reading:
            return Executed(status="unknown", reason=str(refused))
        return Executed(status="blocked" if refused.status == 403 else "error", reason=str(refused))


async def _permit(context: HostContext, permission: Permission | None) -> None:
    manifest = context.installation.manifest
    now = await context.installations.enabled(context.call.workspace, manifest.id)
    if now.since != context.installation.since:
        raise Refused(403, "forbidden", f"The plugin {manifest.id} was uninstalled during this call.")
    if permission and permission not in manifest.permissions:
        detail = f"The plugin {manifest.id} does not declare the permission {permission}. Add it to plugin.json."
        raise Refused(403, "forbidden", detail)
    if permission and permission not in now.grants:
        detail = f"The plugin {manifest.id} is not granted the permission {permission}. An admin can grant it."
        raise Refused(403, "forbidden", detail)
    if who := (await context.terms.of(context.call.workspace)).first_barred(
        context.call.started_by, context.call.started_via
    ):
        detail = f"The plugin acts for {who}, who no longer has a member's rights in this workspace."
        raise Refused(403, "forbidden", f"{detail} A member can start or fork the run.")


async def _function(name: str) -> Callable[..., Awaitable[Json]]:
    """Import a host call on first use, and wrap it to validate its arguments."""
    if name not in _LOADED:
        module = await asyncio.to_thread(import_module, f"{__package__}.{HOST_CALLS[name][0]}")
        _LOADED[name] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(getattr(module, name))
    return _LOADED[name]
