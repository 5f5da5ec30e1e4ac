"""Reads a server's list of tools one by one. The client library would refuse the whole list for one odd tool."""

from typing import Any

import structlog
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from roundel_contracts.base import Json
from roundel_models.wire.tool_schemas import repair_schema
from roundel_values.json_values import shorten

_STRICTEST_REVISION = "2025-11-25"

logger = structlog.get_logger()


async def lenient_listing(server: str, message: MCPMessage, call_next: SendNext) -> Any:
    """Client middleware that logs and drops each unusable tool, so that the server's other tools still work."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result, dict) or not isinstance(result.get("tools"), list):
        return result
    return result | {"tools": [tool for listed in result["tools"] if (tool := _usable(server, listed))]}


def _usable(server: str, listed: Json) -> dict[str, Json] | None:
    """Return a tool with only the keys that Roundel reads and an object's schema, or None if it is unusable."""
    listed = listed if isinstance(listed, dict) else {}
    tool = {key: listed[key] for key in ("name", "title", "description") if isinstance(listed.get(key), str)}
    schema = listed.get("inputSchema") or {}
    tool["inputSchema"] = {"type": "object"} | schema if isinstance(schema, dict) else schema
    if (problem := _problem_with(tool)) and isinstance(schema, dict):
        tool["inputSchema"] = {"type": "object"} | repair_schema(schema)
        problem = _problem_with(tool)
    if problem:
        logger.error("mcp_tool_skipped", server=server, tool=tool.get("name", "")[:200], problem=shorten(problem, 300))
    return None if problem else tool


def _problem_with(tool: dict[str, Json]) -> str | None:
    try:
        validate_server_result("tools/list", _STRICTEST_REVISION, {"tools": [tool]})
    except ValidationError as error:
        first = error.errors()[0]
        return f"Its {'.'.join(map(str, first['loc'][2:]))} is not valid: {first['msg']}."
    return None
