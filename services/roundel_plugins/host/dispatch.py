"""Answers a call on the host, if its permission is both declared and granted at this moment, and it is for a member."""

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
"""For each, the module beside this one that has a function of its name, and the permission that it takes."""

_LOADED: dict[str, Callable[..., Awaitable[Json]]] = {}


async def dispatch_host_call(visit: HostContext, verb: Json, arguments: Json) -> Executed:
    if not isinstance(verb, str) or verb not in HOST_CALLS or not isinstance(arguments, dict):
        return Executed(status="error", reason=unknown("host call", str(verb), HOST_CALLS))
    try:
        await _permit(visit, HOST_CALLS[verb][1])
        return Executed(status="ok", output=await (await _function(verb))(visit, **arguments))
    except ValidationError as error:
        return Executed(status="error", reason=f"{verb}: {' '.join(map(str, explain(error.errors()[:5], None)))}")
    except UnknownOutcome as error:
        return Executed(status="unknown", reason=str(error))
    except Refused as refused:
        if refused.code in ("outcome_unknown", "database_unavailable") and not visit.only_reading:
            return Executed(status="unknown", reason=str(refused))
        return Executed(status="blocked" if refused.status == 403 else "error", reason=str(refused))


async def _permit(visit: HostContext, permission: Permission | None) -> None:
    manifest = visit.installation.manifest
    now = await visit.installations.enabled(visit.call.workspace, manifest.id)
    if now.since != visit.installation.since:
        raise Refused(403, "forbidden", f"The plugin {manifest.id} was uninstalled during this call.")
    if permission and permission not in manifest.permissions:
        detail = f"The plugin {manifest.id} does not declare the permission {permission}. Add it to plugin.json."
        raise Refused(403, "forbidden", detail)
    if permission and permission not in now.grants:
        detail = f"The plugin {manifest.id} is not granted the permission {permission}. An admin can grant it."
        raise Refused(403, "forbidden", detail)
    if who := (await visit.terms.of(visit.call.workspace)).first_barred(visit.call.started_by, visit.call.started_via):
        detail = f"The plugin acts for {who}, who no longer has a member's rights in this workspace."
        raise Refused(403, "forbidden", f"{detail} A member can start or fork the run.")


async def _function(verb: str) -> Callable[..., Awaitable[Json]]:
    """Loaded at its first use, and checking its arguments."""
    if verb not in _LOADED:
        module = await asyncio.to_thread(import_module, f"{__package__}.{HOST_CALLS[verb][0]}")
        _LOADED[verb] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(getattr(module, verb))
    return _LOADED[verb]
