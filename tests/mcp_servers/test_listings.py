"""A server that was written without an SDK, and lists tools that the client library refuses."""

import json
import sys

from structlog.testing import capture_logs

from roundel_contracts.mcp_servers import McpServer
from roundel_service.settings import Settings
from roundel_tools.mcp.connection import McpConnection

SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "odd", "version": "1"}},
        "tools/list": {"tools": json.loads(sys.argv[1])},
    }.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
EITHER = {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
TOOLS = [
    {"name": "either", "inputSchema": EITHER},
    {"name": "bare", "description": None, "outputSchema": {"type": "array"}, "annotations": []},
    {"name": "sloppy", "inputSchema": {"required": True, "properties": {"a": "str"}}},
    {"name": "text", "inputSchema": {"type": "string"}},
    "nonsense",
]


async def test_one_odd_tool_does_not_take_the_others_with_it(tmp_path):
    config = McpServer(command=sys.executable, args=["-c", SERVER, json.dumps(TOOLS)])
    connection = McpConnection("odd", config, Settings(project=tmp_path))
    with capture_logs() as logged:
        async with connection.opened():
            listed = {tool["name"]: tool["schema"] for tool in await connection.listing()}
    assert listed.pop("sloppy") == {"type": "object", "properties": {"a": {"type": "string"}}}
    assert listed == {"either": {"type": "object", **EITHER}, "bare": {"type": "object"}}
    assert [entry["tool"] for entry in logged if entry["event"] == "mcp_tool_skipped"] == ["text", ""]
