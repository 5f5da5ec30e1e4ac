"""Refuses a run that its workspace has no room for, or that is in the name of somebody who may start none."""

from roundel_contracts.access import person
from roundel_contracts.problems import Refused
from roundel_orchestrator.runs.cache import RunCache
from roundel_service.runtime import Runtime
from roundel_service.workspaces import WorkspaceTerms

_LIMIT_FRESH_SECONDS = 1


class WorkspaceLimits:
    """Checks a workspace's limit on active runs, and that a trigger's author may still start runs."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._terms = WorkspaceTerms(runtime.log)

    async def require_room(self, workspace: str, runs: RunCache, starting: list[str]) -> None:
        """`starting` has the workspace of each run that is not yet in `runs`. Join it before the next `await`."""
        own = (await self._terms.of(workspace, _LIMIT_FRESH_SECONDS)).active_runs
        limit = own or self._runtime.settings.workspace_active_runs
        if runs.active + len(starting) >= limit and runs.active_in(workspace) + starting.count(workspace) >= limit:
            name = "active_runs" if own else "ROUNDEL_WORKSPACE_ACTIVE_RUNS"
            detail = f"The workspace's limit of active runs is {limit} ({name}). Try again shortly."
            raise Refused(429, "workspace_limit", detail)

    async def require_makers(self, workspace: str, by: str, via: str | None) -> None:
        """For a schedule or a trigger, which starts runs in the name of whoever made it. `via` held the key, if set."""
        terms, holder = await self._terms.of(workspace), via or by
        if maker := terms.first_barred(by, via) or (person(holder) in terms.locked_out and holder):
            detail = f"{maker} made this, and may no longer start runs in the workspace."
            remedy = "To take it over, make the schedule again or store a changed version of the workflow."
            raise Refused(403, "maker_barred", f"{detail} {remedy}")
