"""`roundel mcp`: passes each line of an MCP client to the gateway's `/mcp`, and its answers back.

Lines go through as they are, so that numbers keep their digits and both ends speak whichever revision they agree on.
"""

import asyncio
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import httpx2
from typer import Option

from roundel import Client
from roundel.connection import dev_admin_key, gateway_url, http_options
from roundel.errors import RoundelError
from roundel_cli.errors import CommandError
from roundel_contracts.base import Json

_VERSION = "io.modelcontextprotocol/protocolVersion"
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_MAX_OPEN = 1000


def mcp(
    project: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Use the `roundel dev` of this folder.")
    ] = None,
) -> None:
    """The command needs a running gateway, and a key of the client's own in ROUNDEL_API_KEY.

    Under `roundel dev` it makes such a key itself, for the member `mcp`, and revokes it when it ends.
    """
    url = gateway_url(near=project)
    with _client_key(url, project) as key:
        asyncio.run(_Bridge(http_options(url, key, None, project)).serve())


@contextmanager
def _client_key(url: str, project: Path | None) -> Iterator[str]:
    """The key for the client's calls. It is never the admin key or a person's sign-in, which can approve."""
    if key := os.environ.get("ROUNDEL_API_KEY"):
        yield key
        return
    if not (admin_key := dev_admin_key(url, project)):
        raise CommandError(
            "Set ROUNDEL_API_KEY to a key of the MCP client's own, which `roundel keys create assistant` makes. "
            "Or start `roundel dev`, and name its folder with --project."
        )
    with Client(url, admin_key, retry_seconds=3) as admin:
        issued = admin.keys.create("mcp", "member")
        try:
            yield issued.key
        finally:
            with suppress(RoundelError):  # If `roundel dev` has stopped, the key stays, and nobody knows its secret.
                admin.keys.revoke(issued.id)


class _Bridge:
    def __init__(self, options: dict[str, Json]) -> None:
        self._http = httpx2.AsyncClient(**options)
        self._negotiated: str | None = None
        """The revision that `initialize` settled on. Later revisions name theirs in each request."""
        self._open: dict[str, asyncio.Task[None]] = {}
        """The task of each open request, by the request's id as JSON."""

    async def serve(self) -> None:
        async with self._http, asyncio.TaskGroup() as requests:
            while line := await asyncio.to_thread(sys.stdin.buffer.readline):
                match message := _parsed(line):
                    case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                        if request := self._open.get(json.dumps(id)):
                            request.cancel()
                        with suppress(httpx2.HTTPError):  # Its answer may be on the way, and will not be read.
                            await self._http.post("/mcp", content=line, headers=self._headers(message), timeout=5)
                    case {"method": _, "id": id} if len(self._open) >= _MAX_OPEN:
                        _fail(id, f"{_MAX_OPEN} requests are open. Try again shortly.")
                    case {"method": _, "id": id}:
                        self._open[json.dumps(id)] = requests.create_task(self._forward(line, message, id))
                    case {"method": _} | {"result": _} | {"error": _}:
                        pass  # A server with no sessions has no use for notifications, and asks nothing.
                    case _ if line.strip():
                        await self._forward(line, {}, None)  # The gateway says what is wrong with it.

    async def _forward(self, line: bytes, message: dict[str, Json], id: Json) -> None:
        try:
            async with self._http.stream("POST", "/mcp", content=line, headers=self._headers(message)) as response:
                if response.headers.get("content-type", "").startswith("text/event-stream"):
                    answered = await self._relay_events(response, id)
                else:
                    answered = self._relay(await response.aread(), id)
            if not answered:
                raise RoundelError(f"no answer came, with status {response.status_code}")
        except (httpx2.HTTPError, RoundelError) as error:
            cause = f"Roundel does not answer at {self._http.base_url} ({str(error) or type(error).__name__})."
            _fail(id, f"{cause} A call that had begun goes on. Make it again, with the same arguments, for its result.")
        finally:
            self._open.pop(json.dumps(id), None)

    def _headers(self, message: dict[str, Json]) -> dict[str, str]:
        named: dict[str, Json] = {"MCP-Protocol-Version": self._negotiated}
        match message:
            case {"method": method, "params": {"_meta": dict(meta), **params}} if _VERSION in meta:
                named = {"MCP-Protocol-Version": meta[_VERSION], "Mcp-Method": method, "Mcp-Name": params.get("name")}
        return _HEADERS | {name: quote(it, errors="replace") for name, it in named.items() if isinstance(it, str)}

    async def _relay_events(self, response: httpx2.Response, id: Json) -> bool:
        answered = False
        async for event in httpx2.EventSource(response, max_event_size=None):  # The gateway bounds a result's size.
            answered |= self._relay(event.data.encode(), id)
        return answered

    def _relay(self, content: bytes, id: Json) -> bool:
        """Write one message of the gateway to the client. Returns true if it was the request's response."""
        match message := _parsed(content):
            case {"error": error}:  # A refused key is answered before the id is read.
                _write(json.dumps({"jsonrpc": "2.0", "id": id, "error": error}).encode())
                return True
            case {"result": {"protocolVersion": str(version)}}:
                self._negotiated = version
            case {"jsonrpc": _}:
                pass
            case _:
                return False
        _write(content.strip())
        return "result" in message


def _parsed(content: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        return json.loads(content)
    return None


def _fail(id: Json, message: str) -> None:
    _write(json.dumps({"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": message}}).encode())


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
