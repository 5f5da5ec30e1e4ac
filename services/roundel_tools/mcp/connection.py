"""One connection to a server, and what each way of failing on it says about whether a call took effect."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import httpx2
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, CallToolResult, InputRequiredResult

from roundel.tools import ToolError, UnknownOutcome
from roundel_contracts.base import Json
from roundel_contracts.mcp_servers import McpServer
from roundel_service.settings import MIB, Settings
from roundel_tools.mcp.listings import lenient_listing
from roundel_tools.mcp.transports import EXCHANGE, HttpExchange, StderrLog, over_http, over_stdio
from roundel_values.backoff import Backoff
from roundel_values.binary import without_base64

MAX_TOOLS = 1000

_MAX_PAGES = 200
_MAX_ROUNDS = 10
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


class NotReached(ToolError):
    """The call certainly did not get to the server's tool."""


class SessionLost(NotReached):
    """The server has forgotten this connection. A new one may work."""


class McpConnection:
    def __init__(self, name: str, config: McpServer, settings: Settings) -> None:
        self.ended = asyncio.Event()
        self._name = name
        self._config = config
        self._settings = settings
        self._stderr = StderrLog(name, self.ended.set)
        self._opening = HttpExchange()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        config, max_bytes = self._config, self._settings.max_result_bytes * 2 + MIB  # Often it says all twice.
        if config.url:
            seconds = min(config.start_seconds, (config.timeout_seconds or self._settings.tool_seconds) / 4)
            transport = over_http(config, max_bytes, seconds)
        else:
            transport = over_stdio(config, self._settings.project, max_bytes, self._stderr)
        EXCHANGE.set(self._opening)
        lenient = partial(lenient_listing, self._name)
        # A result that breaks its own schema is still what a write returned, so it is not made into an error.
        async with Client(transport, cache=None, validate_tool_results=False, middleware=[lenient]) as self._client:
            try:
                yield
            finally:
                self.ended.set()

    async def listing(self) -> list[Json]:
        tools: list[Json] = []
        cursor = None
        if self._client.server_capabilities.tools is None:
            return tools
        for _ in range(_MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += (
                {"name": each.name, "description": each.description or each.title or "", "schema": each.input_schema}
                for each in page.tools
            )
            if len(tools) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"It lists more than {MAX_TOOLS} tools or {_MAX_PAGES} pages. Have it offer fewer.")

    async def call(self, tool: str, arguments: dict[str, Json]) -> CallToolResult:
        """Call a tool. Raises `NotReached`, `ToolError` for a refusal, or else `UnknownOutcome`."""
        state = None
        for nth in range(_MAX_ROUNDS):
            try:
                result = await self._send(tool, arguments, state)
            except ToolError as error:
                if nth:
                    raise UnknownOutcome(f"It had begun. Then: {error}") from None
                raise
            if isinstance(result, CallToolResult):
                return result
            if result.input_requests:
                asked = [getattr(each.params, "message", each.method) for each in result.input_requests.values()]
                raise ToolError(
                    f"The MCP server {self._name} stopped to ask for input, which Roundel cannot give it: "
                    f"{'; '.join(asked)} If the tool has an argument for that, pass it."
                )
            state = result.request_state  # It asks for nothing but to be called back.
            await asyncio.sleep(Backoff(0.05, 1).delay(nth))
        raise UnknownOutcome(f"The MCP server {self._name} had not finished after {_MAX_ROUNDS} rounds.")

    def why(self, error: BaseException | None) -> str:
        """Explain why the connection ended, or could not be made."""
        status = self._opening.status or 0
        if status >= 300:
            return f"It answered HTTP {status}. Check `url` and `headers`, and that it speaks Streamable HTTP."
        return " ".join([_describe(error) if error else "The connection ended.", *self._stderr.last])

    async def _send(
        self, tool: str, arguments: dict[str, Json], state: str | None
    ) -> CallToolResult | InputRequiredResult:
        server = f"The MCP server {self._name}"
        if self.ended.is_set():
            raise SessionLost(f"{server} has gone, and the call was not sent. Try again.")
        EXCHANGE.set(exchange := HttpExchange())
        try:
            return await self._client.session.call_tool(tool, arguments, request_state=state, allow_input_required=True)
        except Exception as error:
            status, said = exchange.status or 0, _describe(error)
            if exchange.session_lost:
                self.ended.set()
                raise SessionLost(f"{server} has forgotten this connection, and did not run the call.") from None
            if isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise ToolError(f"{server} refused the call: {said}") from None
            if not status and isinstance(error.__cause__, _NEVER_SENT):
                raise NotReached(f"{server} cannot be reached, and the call was not sent: {said}") from None
            if 400 <= status < 500 and status not in (408, 499):  # Those two are a proxy's, for giving up.
                raise NotReached(f"{server} refused the call with HTTP {status}: {said}") from None
            if isinstance(error, ConnectionClosedError) and self._config.command:
                self.ended.set()
                said = f"{said} {await self._stderr.last_line()}".rstrip()
            raise UnknownOutcome(f"{server} failed during the call: {said}") from None


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
    return f"{without_base64(str(cause)).rstrip('.') or type(cause).__name__}."
