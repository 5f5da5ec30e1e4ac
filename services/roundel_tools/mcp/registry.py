"""The configured servers and their tools. What each last listed is kept in Postgres, for while it is down."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

import structlog

from roundel_contracts.base import Json
from roundel_contracts.mcp_servers import McpServer
from roundel_contracts.problems import Refused
from roundel_core.error_messages import unknown
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, retry_while_unavailable
from roundel_store.statements import statements
from roundel_tools.mcp.client import McpClient
from roundel_tools.mcp.tool import McpTool
from roundel_values.json_values import clean

SQL = statements(__file__)

_START_WAIT_SECONDS = 5
"""How long a worker's start, or a reload, waits for new servers. A slower one joins when it is ready."""
_CLOSING_SECONDS = 10

logger = structlog.get_logger()


class McpRegistry:
    def __init__(self, runtime: Runtime, changed: Callable[[], None]) -> None:
        self._runtime = runtime
        self._changed = changed
        self._servers: dict[str, McpClient] = {}
        self._retiring: set[McpClient] = set()
        self._listings: dict[str, list[Json]] = {}
        self._tools: dict[str, dict[str, McpTool]] = {}
        self._tasks = Tasks()

    @property
    def tools(self) -> Mapping[str, Mapping[str, McpTool]]:
        """The tools of each server that has listed any, now or before a restart."""
        return self._tools

    async def configure(self, configs: Mapping[str, McpServer]) -> None:
        """Start new servers and retire removed or changed ones. One whose entry is unchanged keeps running."""
        for name in [name for name, server in self._servers.items() if configs.get(name) != server.config]:
            self._tasks.start(self._retire(self._servers.pop(name)))
            self._listings.pop(name, None)
            self._tools.pop(name, None)
        attempts = []
        for name in configs.keys() - self._servers.keys():
            server = self._servers[name] = McpClient(
                name, configs[name], self._runtime.settings, partial(self._on_listing, name, configs[name])
            )
            if known := await retry_while_unavailable(partial(self._runtime.database.value, SQL["mcp_listing"], name)):
                await self._offer(server, json.loads(known))
            attempts.append((name, server.attempted))
            self._tasks.start(server.stay_connected())
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_WAIT_SECONDS):
                for _, attempted in attempts:
                    await attempted.wait()
        for name in (name for name, attempted in attempts if not attempted.is_set()):
            logger.warning("mcp_server_slow", server=name, problem="It is still starting. All else serves meanwhile.")

    async def close(self) -> None:
        for server in (*self._servers.values(), *self._retiring):
            server.close()
        await self._tasks.finish(_CLOSING_SECONDS)

    async def _retire(self, server: McpClient) -> None:
        self._retiring.add(server)
        await server.retire()
        self._retiring.remove(server)

    async def _on_listing(self, name: str, config: McpServer, listing: list[Json]) -> None:
        listing = self._runtime.scrubber().value(clean(listing))  # It goes into prompts and into the log.
        server = self._servers.get(name)
        if server and server.config is config and listing != self._listings.get(name):
            await self._offer(server, listing)
            with suppress(Refused):  # Only a later start with the server down would miss it.
                await self._runtime.database.rows(SQL["keep_mcp_listing"], name, json.dumps(listing).encode())

    async def _offer(self, server: McpClient, listing: list[Json]) -> None:
        old = {tool.listed["name"]: tool for tool in self._tools.get(server.name, {}).values()}
        tools = await asyncio.to_thread(_build_tools, server, listing, old, asyncio.get_running_loop())
        if self._servers.get(server.name) is server:
            self._listings[server.name], self._tools[server.name] = listing, tools
            self._changed()


def _build_tools(
    server: McpClient, listing: list[Json], old: Mapping[str, McpTool], loop: asyncio.AbstractEventLoop
) -> dict[str, McpTool]:
    """Build a listing's tools. An unchanged one keeps its breaker, and an unusable one is logged and left out."""
    tools: dict[str, McpTool] = {}
    for listed in listing:
        try:
            tool = old.get(listed["name"])
            tool = tool if tool and tool.listed == listed else McpTool(server, listed, loop)
            if tools.setdefault(tool.spec.name, tool) is not tool:
                raise ValueError("Another of its tools has the same name.")
        except Exception as error:
            logger.error("mcp_tool_skipped", server=server.name, tool=listed["name"][:200], problem=str(error))
    names = [*tools, *(listed["name"] for listed in listing)]
    for key in (key for key in server.config.effects if not any(key == it or fnmatchcase(it, key) for it in names)):
        logger.warning("mcp_effect_unused", server=server.name, problem=unknown("tool", key, names))
    return tools
