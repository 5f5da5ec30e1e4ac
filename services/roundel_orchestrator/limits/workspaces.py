"""Refuses a run if its workspace is full, or if its schedule's or trigger's author may no longer start runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from roundel_contracts.access import normalize_principal
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused
from roundel_orchestrator.limits.concurrency import SQL
from roundel_orchestrator.runs.cache import RunCache
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service.runtime import Runtime
from roundel_service.workspaces import WorkspaceAccessCache
from roundel_store.projections import Projection

_LIMIT_FRESH_SECONDS = 1


class ActiveRuns:
    """Limits a workspace's active runs: its own `active_runs` in Postgres, or else the default in this process."""

    def __init__(self, runtime: Runtime, shards: ShardLeases, index: Projection) -> None:
        self._runtime = runtime
        self._shards = shards
        self._index = index
        self._terms = WorkspaceAccessCache(runtime.log)

    async def own_limit(self, workspace: str) -> int | None:
        return (await self._terms.of(workspace, _LIMIT_FRESH_SECONDS)).active_runs

    def require_room_here(self, workspace: str, runs: RunCache, starting: list[str]) -> None:
        """Enforce the default limit. Add the run's workspace to `starting` before the next `await`."""
        limit = self._runtime.settings.workspace_active_runs
        if runs.active + len(starting) >= limit and runs.active_in(workspace) + starting.count(workspace) >= limit:
            raise _full(limit, "ROUNDEL_WORKSPACE_ACTIVE_RUNS")

    @asynccontextmanager
    async def reserved(self, workspace: str, run: str, limit: int) -> AsyncIterator[None]:
        """Reserve a place during a run's first commit. If this process dies, the reservation ends with its lease."""
        database, may_yet_begin = self._runtime.database, False
        await self._index.catch_up()
        if not await database.value(SQL["reserve_run"], workspace, run, self._shards.lease(shard_of(run)).token, limit):
            raise _full(limit, "active_runs")
        try:
            yield
        except Refused as refused:
            may_yet_begin = refused.code == "outcome_unknown"
            raise
        finally:
            if not may_yet_begin:
                with suppress(Refused):  # Otherwise the reservation expires.
                    await database.rows(SQL["drop_reservation"], run)


def _full(limit: int, name: str) -> Refused:
    detail = f"The workspace's limit of active runs is {limit} ({name}). Try again shortly."
    return Refused(429, "workspace_limit", detail)


class AuthorCheck:
    """Checks that a schedule's or a trigger's author may still start runs."""

    def __init__(self, runtime: Runtime) -> None:
        self._terms = WorkspaceAccessCache(runtime.log)

    async def require_author(self, workspace: str, by: str, via: str | None) -> None:
        """Refuse a run if its author `by` may no longer start runs. `via`, if set, is who held the author's key."""
        terms, holder = await self._terms.of(workspace), via or by
        if maker := terms.first_barred(by, via) or (normalize_principal(holder) in terms.locked_out and holder):
            detail = f"{maker} made this, and may no longer start runs in the workspace."
            remedy = "To take it over, change the schedule or store a changed version of the workflow."
            raise Refused(403, "maker_barred", f"{detail} {remedy}")
