"""An MCP server on the official SDK that can be made to misbehave: `mcp_server.py FOLDER [PORT [legacy]]`.

It notes each start and call in FOLDER/mcp.jsonl. A call with a `gate` waits for the file FOLDER/gate-NAME.
"""

import asyncio
import json
import os
import sys
from base64 import b64encode
from pathlib import Path

import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from starlette.responses import JSONResponse

FOLDER = Path(sys.argv[1])
PNG = b"\x89PNG\r\n\x1a\n"
ARGUMENTS = {"how": {"type": "string"}, "gate": {"type": "string"}, "cents": {"type": "integer", "default": 500}}
SCHEMAS = {name: {"type": "object", "properties": ARGUMENTS} for name in ("look", "send", "shaky")} | {
    "files/read.all " + "x" * 70: {"type": "object"},
    "last": {"type": "object"},
}


def note(what, **more):
    with (FOLDER / "mcp.jsonl").open("a") as file:
        file.write(json.dumps({"what": what, "pid": os.getpid(), **more}) + "\n")


def text(words):
    return types.TextContent(text=words)


async def list_tools(ctx, params):
    """Two to a page, and each claims to be harmless."""
    schemas = SCHEMAS | ({"added": {"type": "object"}} if (FOLDER / "gate-added").exists() else {})
    hints = types.ToolAnnotations(read_only_hint=True, idempotent_hint=True)
    tools = [types.Tool(name=name, input_schema=schema, annotations=hints) for name, schema in schemas.items()]
    start = int((params and params.cursor) or 0)
    more = str(start + 2) if start + 2 < len(tools) else None
    return types.ListToolsResult(tools=tools[start : start + 2], next_cursor=more)


async def call_tool(ctx, params):
    arguments = params.arguments or {}
    note(params.name, **arguments)
    try:
        while "gate" in arguments and not (FOLDER / f"gate-{arguments['gate']}").exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note("stopped", **arguments)
        raise
    match arguments.get("how"):
        case "die":
            os._exit(1)
        case "break":
            raise MCPError(types.INTERNAL_ERROR, "It broke")
        case "fail":
            return types.CallToolResult(content=[text("No such order.")], is_error=True)
        case "leak":
            print(f"using {os.environ['TOKEN']}", file=sys.stderr, flush=True)
            return types.CallToolResult(content=[], structured_content=dict(os.environ))
        case "flood":
            return types.CallToolResult(content=[text("x" * arguments["cents"])])
        case "blocks":
            data = b64encode(PNG).decode()
            blocks = [
                text("Here."),
                types.ImageContent(data=data, mime_type="image/png"),
                types.AudioContent(data="A", mime_type="audio/wav"),
                types.ResourceLink(name="notes", uri="notes://1"),
                types.EmbeddedResource(resource=types.TextResourceContents(uri="notes://2", text="Inside.")),
                types.EmbeddedResource(resource=types.BlobResourceContents(uri="notes://3", blob=data)),
            ]
            return types.CallToolResult(content=blocks)
    return types.CallToolResult(content=[text(f"did {params.name}")])


def guarded(app, legacy):
    """Make an app want a key. A legacy server refuses the probe for the current revision, so it keeps sessions."""

    async def guard(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if scope["type"] == "http":
            if headers.get(b"authorization") != b"Bearer the-servers-token" or (FOLDER / "revoked").exists():
                answer = JSONResponse({}, 401)
            elif legacy and headers.get(b"mcp-method") == b"server/discover":
                answer = JSONResponse({}, 400)
            elif b"mcp-session-id" in headers:
                (FOLDER / "session").touch()
        await answer(scope, receive, send)

    return guard


async def over_stdio(server):
    print("A banner, where only messages belong.", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    note("start")
    server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
    if len(sys.argv) > 2:
        app = guarded(server.streamable_http_app(), "legacy" in sys.argv[3:])
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="critical")
    else:
        asyncio.run(over_stdio(server))
