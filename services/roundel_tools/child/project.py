"""A project's Python files, as a child imports them, and as it describes them to its worker."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from roundel.tools import Tool
from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.pools import ALL_POOLS, DEFAULT_POOL
from roundel_contracts.views import StrategyView
from roundel_project.definitions import WorkflowListing
from roundel_project.findings import FileFinding
from roundel_project.strategies import LoadedStrategies, load_strategies
from roundel_project.tools import Importer, load_tools
from roundel_project.workflows import code_version, list_workflows, load_workflows, tools_of_agents
from roundel_service.settings import Settings
from roundel_tools.child.shared_state import state_groups
from roundel_tools.pipeline.environment import ToolEnvironment
from roundel_tools.pipeline.executor import ToolExecutor
from roundel_tools.pipeline.invocation import WorkerConfig
from roundel_tools.pipeline.protected_paths import Imports
from roundel_values.scrubber import Scrubber


@dataclass(frozen=True)
class ProjectSetup:
    """The settings, configuration and environment that a worker sends to the child that imports the project."""

    settings: Settings
    configuration: Configuration
    pools: tuple[str, ...]
    scrubber: Scrubber
    variables: dict[str, str]
    skipped: dict[str, FileFinding] = field(default_factory=dict)
    """The files to leave out, because importing them has crashed or hung a process."""

    @property
    def slots(self) -> int:
        return self.settings.tool_slots * len(self.pools)


@dataclass(frozen=True)
class ListedTool:
    spec: ToolSpec
    timeout_seconds: float | None
    is_async: bool
    hooks: frozenset[str]
    group: str | None
    """The name of the group of tools with which this one shares in-memory state, if it has any."""


@dataclass(frozen=True)
class Catalog:
    """The description of a project's tools, workflows and strategies that a child sends to its worker."""

    tools: Mapping[str, ListedTool] = field(default_factory=dict)
    tool_findings: tuple[FileFinding, ...] = ()
    workflows: WorkflowListing = field(default_factory=WorkflowListing)
    code_version: str = ""
    tools_of_agents: tuple[dict[str, ToolSpec], set[str]] = field(default_factory=lambda: ({}, set()))
    strategies: tuple[StrategyView, ...] = ()
    strategy_findings: tuple[FileFinding, ...] = ()
    imports: Imports = field(default_factory=Imports)


class ImportedProject:
    """The tools, workflows and strategies of one worker's pools."""

    def __init__(self, setup: ProjectSetup, importer: Importer, is_unforkable: Callable[[], bool]) -> None:
        folder, seconds, pools = setup.settings.project.resolve(), setup.settings.import_seconds, setup.pools
        self.setup = setup
        self.tools, findings = load_tools(folder, seconds, setup.configuration.pools, pools, importer, built_in=False)
        served = None if setup.settings.pool == ALL_POOLS else pools
        workflows, self.workflow_findings = load_workflows(folder, seconds, served, importer)
        self.workflows = {name: each for name, each in workflows.items() if each.pool in pools}
        self.code_version = code_version(folder) if self.workflows or self.workflow_findings else ""
        self.strategies = load_strategies(folder, seconds, importer) if DEFAULT_POOL in pools else LoadedStrategies()
        self.stays = is_unforkable()
        """True if the import left a thread or a connection, so that all state must stay in this process."""
        groups = state_groups(self.tools, folder, packages_too=self.stays)
        self.catalog = Catalog(
            {name: _listed(tool, groups.get(name)) for name, tool in self.tools.items()},
            tuple(findings),
            list_workflows(folder, workflows, self.workflow_findings),
            self.code_version,
            tools_of_agents(self.workflows.values()),
            tuple(each.about for each in self.strategies.own.values()),
            tuple(self.strategies.findings),
            Imports.here(),
        )
        self._environments = {
            pool: ToolEnvironment.of_pool(setup.settings, setup.configuration, pool) for pool in (None, *pools)
        }
        self._configs: dict[str | None, WorkerConfig] = {}

    def run_with(self, executor: ToolExecutor) -> None:
        """Set this process's executor. Threads do not survive a fork, so each child has its own."""
        setup = self.setup
        self._configs = {
            pool: WorkerConfig(
                self.tools, setup.configuration.permissions, it, setup.scrubber, setup.settings, executor
            )
            for pool, it in self._environments.items()
        }

    def config_for(self, name: str) -> WorkerConfig:
        """Return the configuration for a tool, with the secrets of its pool."""
        tool = self.tools.get(name)
        return self._configs[tool.spec.pool if tool else None]


def _listed(tool: Tool[..., Any], group: str | None) -> ListedTool:
    hooks = frozenset(name for name in ("resource", "previewer", "reconciler") if getattr(tool, name))
    return ListedTool(tool.spec, tool.timeout_seconds, inspect.iscoroutinefunction(tool.function), hooks, group)
