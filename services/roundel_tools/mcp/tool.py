"""Adapts an MCP server's tool to the pipeline."""

import asyncio
from time import monotonic
from typing import Any

from prometheus_client import Gauge

from roundel.tools import Tool, ToolContext, ToolError, UnknownOutcome
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.mcp_servers import tool_name
from roundel_core.circuit_breaker import Breaker
from roundel_tools.mcp.client import McpClient
from roundel_tools.mcp.connection import NotReached
from roundel_tools.mcp.content import result_of
from roundel_tools.pipeline.json_schema import arguments_model

_BREAKER = Gauge("roundel_tool_breaker_open", "Whether an MCP tool's breaker is open on this worker", ["tool"])


class McpTool(Tool[..., Any]):
    def __init__(self, server: McpClient, listed: Json, loop: asyncio.AbstractEventLoop) -> None:
        """Skip `Tool.__init__`, since the schema comes from the server and not from a signature."""
        self.listed = listed
        name = tool_name(server.name, listed["name"])
        effect = server.config.effect_of(listed["name"], name)
        parameters = {"type": "object", "properties": {}} | listed["schema"]  # Providers insist on both keys.
        self.spec = ToolSpec(name=name, description=listed["description"], parameters=parameters, effect=effect)
        self.arguments = arguments_model(listed["schema"])
        self.function, self.parameter_names, self.context_parameter = self._run, ["arguments"], "ctx"
        self.timeout_seconds = server.config.timeout_seconds
        self._server = server
        self._loop = loop
        self._breaker = Breaker(server.config.breaker)
        _BREAKER.labels(name).set_function(lambda: self._breaker.state(monotonic()) == "open")
        self._probes: dict[int, bool] = {}
        """The calls whose outcomes the breaker has yet to count, by their context's id. True marks a probe."""

    def on_timeout(self, ctx: ToolContext) -> None:
        self._count(ctx, worked=False)

    async def _run(self, arguments: dict[str, Json], ctx: ToolContext) -> object:
        """Pass the call to the service's event loop, which has the connections, and which no user's tool can block."""
        called = asyncio.run_coroutine_threadsafe(self._call(arguments, ctx), self._loop)
        return result_of(await asyncio.wrap_future(called))

    async def _call(self, arguments: dict[str, Json], ctx: ToolContext) -> Any:
        if not self._breaker.admits(monotonic()):
            raise ToolError(
                f"{self.spec.name} keeps failing, so its breaker is open and the call was not sent. "
                f"Do without it, or try again in {self._server.config.breaker.seconds:g} s."
            )
        self._probes[id(ctx)] = self._breaker.begin()
        worked = None
        try:
            result = await self._server.call(self.listed["name"], arguments, ctx)
            worked = True  # Even with `is_error`: a model's own mistakes must not shut a tool for everyone.
            return result
        except (NotReached, UnknownOutcome):
            worked = False
            raise
        except TimeoutError:
            raise UnknownOutcome(f"The MCP server {self._server.name} never answered.") from None
        finally:
            self._count(ctx, worked)

    def _count(self, ctx: ToolContext, worked: bool | None) -> None:
        if (probe := self._probes.pop(id(ctx), None)) is not None:
            self._breaker.end(probe, worked, monotonic())
