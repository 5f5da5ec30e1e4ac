"""Finds the definitions, schedules and hooks that need a plugin."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from roundel_contracts.definitions import Agent, Team, code_of
from roundel_contracts.events.installations import Provision
from roundel_contracts.plugins import Dependents
from roundel_contracts.requests.plugins import FindDependents
from roundel_contracts.requests.schedules import ListSchedules
from roundel_core.members import walk_members
from roundel_core.validation import names_used
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.triggers.schedule_store import ScheduleStore
from roundel_service.runtime import Runtime
from roundel_service.thread_pool import run_in_thread


class DependentFinder:
    def __init__(
        self, runtime: Runtime, editor: DefinitionCommands, catalog: ToolCatalog, schedules: ScheduleStore
    ) -> None:
        self._runtime = runtime
        self._editor = editor
        self._catalog = catalog
        self._schedules = schedules

    async def find(self, query: FindDependents) -> Dependents:
        workspace, provision = query.workspace, query.provision
        stored = await self._editor.stored(workspace)
        own = stored.provisions.pop(provision.plugin, None)
        rest = stored.without(own.definitions if own else ())
        remaining = self._editor.validation_context(rest, await self._catalog.refresh())
        broken = await run_in_thread(workspace, _broken, provision, remaining.definitions, remaining.tools)
        schedules: list[str] = []
        after: str | None = ""
        while after is not None:
            page = await self._schedules.page(ListSchedules(workspace=workspace, after=after))
            schedules += (each.name for each in page.items if each.target in broken)
            after = page.next
        hooks = self._runtime.configuration.hooks.items()
        return Dependents(
            definitions=tuple(sorted(broken & rest.keys())),
            schedules=tuple(schedules),
            hooks=tuple(name for name, hook in hooks if hook.workspace == workspace and hook.start in broken),
        )


def _broken(lost: Provision, definitions: Mapping[str, Agent | Team], tools: Collection[str]) -> set[str]:
    """Return the definitions that could not run without `lost`, given the remaining definitions and tools."""
    lost_tools = [spec.name for spec in lost.tools]
    broken = {name for name in lost.definitions if name not in definitions}
    users = defaultdict(list)
    for name, definition in definitions.items():
        in_code = set(code.names if (code := code_of(definition)) else ())
        needs_a_tool = (
            _matches(it, lost_tools) and not _matches(it, tools) for it in _tools_named(definition) | in_code
        )
        if any(needs_a_tool) or {"plugin", lost.plugin} <= in_code:  # The keys of an action, in a team that it builds.
            broken.add(name)
        for used in names_used(definition) | in_code:
            users[used].append(name)
    unvisited = list(broken)
    while unvisited:
        more = set(users[unvisited.pop()]) - broken
        broken |= more
        unvisited += more
    return broken


def _tools_named(definition: Agent | Team) -> set[str]:
    """Return the tool names and globs that a definition and its members use."""
    members = [member for _, member in walk_members(definition)]
    listed = {pattern for each in (definition, *members) for pattern in each.tools or ()}
    return listed | {member.called for member in members if member.called}


def _matches(pattern: str, names: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names) if "*" in pattern else pattern in names
