"""The one place where a worker gets its tools: installed packages, the project's files and MCP servers."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import structlog

from roundel.tools import Tool
from roundel_contracts.mcp_servers import McpServer
from roundel_project.configuration import permission_flaws
from roundel_project.tools import load_tools
from roundel_service.runtime import Runtime
from roundel_tools.executing import Executor
from roundel_tools.pipeline import Workshop
from roundel_tools.surroundings import Surroundings

if TYPE_CHECKING:
    from roundel_tools.mcp.servers import Servers

logger = structlog.get_logger()


class Toolbox:
    workshop: Workshop
    """Replaced whole by `load`, and whenever an MCP server's tools change."""

    def __init__(self, runtime: Runtime, executor: Executor) -> None:
        self._runtime = runtime
        self._executor = executor
        self._functions: dict[str, Tool[..., Any]] = {}
        self._servers: Servers | None = None
        self._loading = False

    async def load(self) -> None:
        runtime, configuration, settings = self._runtime, self._runtime.configuration, self._runtime.settings
        self._loading = True  # New tools must never meet the old permissions.
        self._functions, findings = await asyncio.to_thread(load_tools, settings.project, settings.import_seconds)
        for finding in findings:
            logger.error("tool_file_skipped", problem=str(finding))
        await self._connect(configuration.mcp_servers)
        surroundings = Surroundings(settings, configuration)
        self.workshop = Workshop(
            {}, configuration.permissions, surroundings, runtime.scrubber(), settings, self._executor
        )
        self._loading = False
        self._stock()

    async def close(self) -> None:
        if self._servers:
            await self._servers.close()

    async def _connect(self, configs: Mapping[str, McpServer]) -> None:
        if configs and self._servers is None:
            module = await asyncio.to_thread(import_module, "roundel_tools.mcp.servers")
            self._servers = module.Servers(self._runtime, self._servers_changed)
        if self._servers:
            await self._servers.configure(configs)

    def _servers_changed(self) -> None:
        if not self._loading:
            self._stock()
            self._runtime.tools_changed.set()

    def _stock(self) -> None:
        """A project's tool replaces a server's of the same name, as it does a built-in."""
        tools = {**(self._servers.tools if self._servers else {}), **self._functions}
        self.workshop = replace(self.workshop, tools=tools)
        specs, listed = {name: tool.spec for name, tool in tools.items()}, self._servers.listed if self._servers else ()
        for flaw in permission_flaws(self._runtime.configuration, specs, listed):
            logger.warning("permission_matches_nothing", problem=str(flaw))
