"""Loads a worker's tools, from packages, the project's files and MCP servers, and lists the tools of all pools."""

import asyncio
import fnmatch
import os
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import structlog

from roundel.tools import Tool
from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.mcp_servers import McpServer
from roundel_contracts.pools import ALL_POOLS, DEFAULT_POOL
from roundel_contracts.requests import ListTools, ToolListing
from roundel_contracts.views import StrategyView
from roundel_project.configuration import permission_flaws
from roundel_project.plugins import built_in_bundles, project_plugins, specs_of
from roundel_project.pools import is_discoverable, missing_files, pool_of_server, tool_files
from roundel_project.tool_outlines import outline
from roundel_project.tools import in_pool, installed_tools
from roundel_service.runtime import Runtime
from roundel_tools.child.project import ProjectSetup
from roundel_tools.pipeline.environment import ToolEnvironment
from roundel_tools.pipeline.executor import ToolExecutor
from roundel_tools.pipeline.invocation import WorkerConfig
from roundel_tools.processes.pool import ProcessPool
from roundel_tools.processes.remote_invocation import RemoteTool
from roundel_tools.worker.claims import SQL

if TYPE_CHECKING:
    from roundel_tools.mcp.registry import McpRegistry


logger = structlog.get_logger()


class ToolRegistry:
    """Loads this worker's tools, and keeps the configuration under which each one runs."""

    def __init__(self, runtime: Runtime, executor: ToolExecutor) -> None:
        self.pools: tuple[str, ...] = ()
        """The pools that this process serves."""
        self.tools: Mapping[str, Tool[..., Any]] = {}
        """The tools by name. The mapping is replaced whole by `load`, and whenever an MCP server's tools change."""
        self.outlines: list[ToolSpec] = []
        """The tools in other pools' files, as parsed without running those."""
        self.processes = ProcessPool(runtime, self._tools_changed)
        self._runtime = runtime
        self._executor = executor
        self._configuration = runtime.configuration
        self._configs: dict[str | None, WorkerConfig] = {}
        self._built_in: dict[str, Tool[..., Any]] = {}
        self._plugin_specs: dict[str, ToolSpec] = {}
        """The tools of the project's plugins and the built-in ones, which permissions may name."""
        self._servers: McpRegistry | None = None
        self._loading = False

    def config_for(self, name: str) -> WorkerConfig:
        """Return the configuration for a tool, with the secrets of its pool."""
        tool = self.tools.get(name)
        return self._configs[tool.spec.pool if tool else None]

    async def load(self) -> None:
        configuration, wanted = self._runtime.configuration, self._runtime.settings.pool
        pools = configuration.pools
        served = (DEFAULT_POOL, *pools) if wanted == ALL_POOLS else (wanted,)
        ours = {secret for name in served if name in pools for secret in pools[name].secrets}
        self._runtime.remove_from_environment({secret for pool in pools.values() for secret in pool.secrets} - ours)
        self._loading = True  # New tools must never meet the old permissions.
        settings, scrubber = self._runtime.settings, self._runtime.scrubber()
        await self.processes.load(ProjectSetup(settings, configuration, served, scrubber, dict(os.environ)))
        await asyncio.to_thread(self._read_files, configuration, served)
        await self._connect({n: s for n, s in configuration.mcp_servers.items() if pool_of_server(n, pools) in served})
        self._configs = {name: self._config(configuration, name) for name in (None, *served)}
        self.pools, self._configuration, self._loading = served, configuration, False
        self._rebuild()

    async def close(self) -> None:
        self.processes.close()
        if self._servers:
            await self._servers.close()

    def _read_files(self, configuration: Configuration, served: tuple[str, ...]) -> None:
        settings, pools, catalog = self._runtime.settings, configuration.pools, self.processes.catalog
        self._built_in = installed_tools(built_in=True) if DEFAULT_POOL in served else {}
        for finding in catalog.tool_findings:
            logger.error("tool_file_skipped", problem=str(finding))
        for finding in catalog.workflows.findings:
            logger.error("workflow_file_skipped", problem=str(finding))
        for finding in catalog.strategy_findings:
            logger.warning("strategy_not_loaded", problem=str(finding))
        for flaw in missing_files({name: pools[name] for name in served if name in pools}, settings.project):
            logger.error("pool_file_missing", problem=str(flaw))
        permissions = configuration.permissions
        named = (*permissions.tools, *permissions.repeat_writes, *(rule.tool for rule in permissions.rules))
        if not all(
            fnmatch.filter([*self._built_in, *catalog.tools], pattern) for pattern in named
        ):  # Most starts are spared it.
            self._plugin_specs = specs_of([*built_in_bundles(), *project_plugins(settings.project).values()])
        self.outlines = [
            spec
            for file, pool in tool_files(settings.project, pools).items()
            if pool not in (DEFAULT_POOL, *served) and is_discoverable(file)
            for spec in outline(file, pool).values()
        ]

    def _config(self, configuration: Configuration, pool: str | None) -> WorkerConfig:
        settings = self._runtime.settings
        environment = ToolEnvironment.of_pool(settings, configuration, pool, self._runtime.asker)
        return WorkerConfig(
            {}, configuration.permissions, environment, self._runtime.scrubber(), settings, self._executor
        )

    async def _connect(self, configs: Mapping[str, McpServer]) -> None:
        if configs and self._servers is None:
            module = await asyncio.to_thread(import_module, "roundel_tools.mcp.registry")
            self._servers = module.McpRegistry(self._runtime, self._tools_changed)
        if self._servers:
            await self._servers.configure(configs)

    def _tools_changed(self) -> None:
        if not self._loading:
            self._rebuild()
            self._runtime.tools_changed.set()

    def _rebuild(self) -> None:
        """Merge the tools of all sources. A project's tool replaces an MCP server's or a built-in of the same name."""
        catalog = self.processes.catalog
        self._runtime.workflows = catalog.workflows
        configuration, offered = self._configuration, self._servers.tools if self._servers else {}
        self.tools = (
            {
                name: in_pool(tool, pool_of_server(server, configuration.pools))
                for server, tools in offered.items()
                for name, tool in tools.items()
            }
            | self._built_in
            | {name: RemoteTool(listed) for name, listed in catalog.tools.items()}
        )
        self._configs = {pool: replace(config, tools=self.tools) for pool, config in self._configs.items()}
        if DEFAULT_POOL in self.pools:
            specs = {spec.name: spec for spec in (*self.outlines, *(tool.spec for tool in self.tools.values()))}
            of_agents, globs = catalog.tools_of_agents
            for flaw in permission_flaws(configuration, self._plugin_specs | specs | of_agents, offered, globs):
                logger.warning("permission_matches_nothing", problem=str(flaw))


class PoolListings:
    """Lists the tools of all pools. Each pool's list is stored in Postgres, so that runs can start while it is down."""

    def __init__(self, runtime: Runtime, registry: ToolRegistry) -> None:
        self._runtime = runtime
        self._registry = registry
        self._stored: tuple[int, object, object] | None = None
        self._lock = asyncio.Lock()

    async def store(self) -> None:
        """Stores the lists of this worker's pools, if they have changed or Postgres was restored."""
        async with self._lock:
            tools, strategies = self._registry.tools, self._strategies()
            if self._runtime.configuration.pools and self._stored != (
                basis := (self._runtime.log.epoch, tools, strategies)
            ):
                for pool in self._registry.pools:
                    specs = tuple(tool.spec for tool in tools.values() if (tool.spec.pool or DEFAULT_POOL) == pool)
                    listing = ToolListing(items=specs, strategies=strategies if pool == DEFAULT_POOL else ()).to_bytes()
                    await self._runtime.database.rows(SQL["keep_pool_listing"], pool, listing)
                self._stored = basis

    async def list(self, query: ListTools) -> ToolListing:
        """List every pool's tools, the same on each worker. A pool's tool replaces the default pool's of that name."""
        registry, pools = self._registry, self._runtime.configuration.pools
        specs, strategies = [tool.spec for tool in registry.tools.values()], self._strategies()
        if others := [pool for pool in (DEFAULT_POOL, *pools) if pool not in registry.pools]:
            rows = await self._runtime.database.rows(SQL["pool_listings"], others)
            kept = {row["pool"] for row in rows}
            for listing in (ToolListing.from_bytes(row["listing"]) for row in rows):
                specs += listing.items
                strategies += listing.strategies
            specs += (spec for spec in registry.outlines if spec.pool not in kept)
        by_name = {spec.name: spec for spec in sorted(specs, key=lambda spec: (spec.name, spec.pool or ""))}
        return ToolListing(items=tuple(by_name.values()), strategies=strategies)

    def _strategies(self) -> tuple[StrategyView, ...]:
        return self._registry.processes.catalog.strategies
