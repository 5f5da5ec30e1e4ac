"""Keeps one server connected for as long as it is configured: starts it, checks it, and starts it again."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from time import monotonic

import anyio
import structlog
from mcp_types import CallToolResult
from prometheus_client import Gauge

from roundel.tools import ToolContext, ToolError
from roundel_contracts.base import Json
from roundel_contracts.mcp_servers import McpServer
from roundel_project.mcp_servers import with_variables
from roundel_service.settings import Settings
from roundel_tools.mcp.connection import McpConnection, NotReached, SessionLost
from roundel_values.backoff import Backoff

_RECONNECTS = Backoff(0.5, 30)
_LATE_SECONDS = 3600
_POLL_SECONDS = 0.2

_UP = Gauge("roundel_mcp_server_up", "Whether this worker is connected to an MCP server", ["server"])

logger = structlog.get_logger()


class McpClient:
    """The client of one MCP server, across reconnections. All of it runs on the service's event loop."""

    def __init__(
        self, name: str, config: McpServer, settings: Settings, listed: Callable[[list[Json]], Awaitable[None]]
    ) -> None:
        self.name = name
        self.config = config
        self.seconds = config.timeout_seconds or settings.tool_seconds
        self.attempted = asyncio.Event()
        """Set, and replaced, when the attempt to connect that is under way or due has ended."""
        self._settings = settings
        self._listed = listed
        self._connection: McpConnection | None = None
        self._problem = "It is still starting."
        self._wanted = asyncio.Event()
        self._deadlines: list[float] = []
        self._scope = anyio.CancelScope()

    async def stay_connected(self) -> None:
        """Stay connected until `close`. The SDK needs one task, this one, to open and close each connection."""
        delays = _RECONNECTS.delays()
        with self._scope:
            while True:
                began, problem = monotonic(), await self._connect()
                self._connection = None
                _UP.labels(self.name).set(0)
                if problem != self._problem:
                    logger.error("mcp_server_down", server=self.name, problem=problem)
                self._problem = problem
                if monotonic() - began > 2 * _RECONNECTS.longest:
                    delays = _RECONNECTS.delays()
                with anyio.move_on_after(next(delays)):
                    await self._wanted.wait()
        self._connection, self._problem = None, "It was taken out of the configuration, or changed."
        self.attempted.set()

    def close(self) -> None:
        self._scope.cancel()

    async def retire(self) -> None:
        """Close the client once the calls in flight have ended or timed out."""
        while self._busy():
            await asyncio.sleep(0.1)
        self.close()

    async def call(self, tool: str, arguments: dict[str, Json], ctx: ToolContext) -> CallToolResult:
        self._deadlines.append(deadline := monotonic() + self.seconds)
        # Well before the call's time is up, so that one that was never sent is not taken for an unknown outcome.
        send_by = deadline - self.seconds / 2
        try:
            async with asyncio.timeout(self.seconds + _LATE_SECONDS):
                with suppress(SessionLost):
                    return await (await self._connected(send_by, ctx)).call(tool, arguments)
                return await (await self._connected(send_by, ctx)).call(tool, arguments)
        finally:
            self._deadlines.remove(deadline)

    async def _connected(self, by: float, ctx: ToolContext) -> McpConnection:
        if self._connection is None or self._connection.ended.is_set():
            self._wanted.set()
            attempted = self.attempted
            while not (attempted.is_set() or ctx.cancelled) and (left := by - monotonic()) > 0:
                with anyio.move_on_after(min(left, _POLL_SECONDS)):
                    await attempted.wait()
        if ctx.cancelled:
            raise ToolError("The call was stopped before it was sent.")
        if self._connection is None or self._connection.ended.is_set():
            raise NotReached(f"The MCP server {self.name} is down, and the call was not sent. {self._problem}")
        return self._connection

    async def _connect(self) -> str:
        """Open one connection, and hold it until it ends. Return the reason why it ended."""
        connection, up = None, False
        try:
            connection = McpConnection(self.name, self._expanded(), self._settings)
            with anyio.move_on_after(self.config.start_seconds) as starting:
                async with connection.opened():
                    listing = await connection.listing()
                    starting.deadline = inf
                    await self._listed(listing)
                    self._connection, self._problem, up = connection, "It is starting again.", True
                    _UP.labels(self.name).set(1)
                    logger.info("mcp_server_up", server=self.name, tools=len(listing))
                    self._end_attempt()
                    return await self._watch(connection)
            return f"It did not list its tools within {self.config.start_seconds:g} s (`start_seconds`)."
        except Exception as error:
            return connection.why(error) if connection else str(error)
        finally:
            if not up:
                self._end_attempt()

    async def _watch(self, connection: McpConnection) -> str:
        seconds = min(self.config.start_seconds, self.seconds)
        while True:
            with anyio.move_on_after(self.config.check_seconds):
                await connection.ended.wait()
                return connection.why(None)
            try:
                with anyio.fail_after(seconds):
                    listing = await connection.listing()
            except Exception as error:
                if self._busy():  # Many a server does one thing at a time. A call that still has time is not cut off.
                    continue
                return (
                    f"It did not answer within {seconds:g} s." if type(error) is TimeoutError else connection.why(error)
                )
            await self._listed(listing)

    def _expanded(self) -> McpServer:
        try:
            return with_variables(self.config, os.environ)
        except KeyError as missing:
            raise ValueError(f"The variable {missing.args[0]} is not set. Export it, or put it in .env.") from None

    def _end_attempt(self) -> None:
        self._wanted.clear()
        self.attempted.set()
        self.attempted = asyncio.Event()

    def _busy(self) -> bool:
        return max(self._deadlines, default=0) > monotonic()
