"""The stdio and HTTP transports to an MCP server.

Each bounds what the server sends, and reports how a request fared.
"""

import asyncio
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import httpx2
import structlog
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from roundel.bounded_stream import BoundedStream
from roundel_contracts.mcp_servers import McpServer

_SUPERVISOR = Path(__file__).with_name("stdio_supervisor.py")
_LINE_BYTES = 4000
_LINES_A_SECOND = 50
_ENDING_SECONDS = 0.5

logger = structlog.get_logger()


@dataclass(slots=True)
class HttpExchange:
    """What HTTP said to one request. The SDK makes the same error of a 401, which ran nothing, and a 502."""

    status: int | None = None
    session_lost: bool = False


EXCHANGE: ContextVar[HttpExchange] = ContextVar("exchange")
"""The current request's `HttpExchange`. The SDK posts a request in its sender's context, so hooks can find it."""


class StderrLog(asyncio.Protocol):
    """A child's standard error. It goes to the log, which scrubs it, and it ends when the child does."""

    def __init__(self, server: str, ended: Callable[[], None]) -> None:
        self.last: deque[str] = deque(maxlen=3)
        self._server = server
        self._ended = ended
        self._closed = asyncio.Event()
        self._partial = b""
        self._second, self._logged = 0, 0

    def data_received(self, data: bytes) -> None:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[: _LINE_BYTES + 1]
        if self._second != (second := int(monotonic())):
            self._second, self._logged = second, 0
        for line in filter(bytes.strip, lines[-_LINES_A_SECOND:]):
            # Not cut, since half of a secret would not be scrubbed.
            text = line.decode(errors="replace").strip() if len(line) <= _LINE_BYTES else "[A very long line.]"
            self.last.append(text)
            self._logged += 1
            if self._logged <= _LINES_A_SECOND:
                logger.info("mcp_server_said", server=self._server, line=text)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()
        self._ended()

    async def last_line(self) -> str:
        """Return the last line that an exiting server printed, which usually says why it exited."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), _ENDING_SECONDS)
        return self.last[-1] if self.last else ""


@asynccontextmanager
async def over_stdio(server: McpServer, project: Path, max_bytes: int, stderr: StderrLog) -> AsyncIterator[Any]:
    assert server.command
    folder = project / Path(server.cwd).expanduser()  # noqa: ASYNC240
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {server.cwd!r}. Make it, or change `cwd`.")
    # A server that is installed beside Roundel is found even if that environment was not activated.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", str(_SUPERVISOR), str(max_bytes), server.command, *server.args],
        env={"PATH": path, **server.env},
        cwd=folder,
    )
    ours, theirs = os.pipe()
    with os.fdopen(theirs, "w") as errlog:
        reader, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: stderr, os.fdopen(ours, "rb", 0))
        with closing(reader):
            async with stdio_client(parameters, errlog) as streams:
                errlog.close()
                yield streams


@asynccontextmanager
async def over_http(server: McpServer, max_bytes: int, seconds: float) -> AsyncIterator[Any]:
    """Connect over HTTP. `seconds` is the timeout for connecting; the caller sets the one for an answer."""
    assert server.url

    async def note(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = BoundedStream(response.stream, max_bytes)
        exchange = EXCHANGE.get(None)
        if exchange and (exchange.status or 0) // 100 != 2:  # Once it is accepted, nothing later takes that back.
            exchange.status = response.status_code
            exchange.session_lost = response.status_code in (400, 404) and MCP_SESSION_ID in response.request.headers

    client = httpx2.AsyncClient(
        headers={"Accept-Encoding": "identity", **server.headers},
        timeout=httpx2.Timeout(None, connect=seconds),
        # Shorter than servers keep one: a write on a connection that is being closed would be an unknown outcome.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        event_hooks={"response": [note]},
    )
    transport = streamable_http_client(
        server.url, http_client=client, max_sse_event_size=max_bytes, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams
