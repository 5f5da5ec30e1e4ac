"""A server's content blocks and structured content, as one result."""

import json
from base64 import b64decode
from contextlib import suppress

import mcp_types as types

from roundel.tools import ToolError
from roundel_contracts.base import Json
from roundel_contracts.values import as_text
from roundel_tools.results import WithBinary


def result_of(result: types.CallToolResult) -> object:
    """The structured content if there is any, and otherwise text. Raises `ToolError` for `is_error`."""
    binary: list[tuple[str, bytes]] = []
    texts, structured = [_text(block, binary) for block in result.content], result.structured_content
    value: Json = "\n".join(texts)
    if structured is not None:
        more = "\n".join(text for text in texts if not _repeats(text, structured))
        keyed = structured if isinstance(structured, dict) else {"result": structured}
        value = keyed | {"_content": more} if more else structured
    if result.is_error:
        raise ToolError(as_text(value) or "The tool failed, and its server did not say why.")
    return WithBinary(value, binary) if binary else value


def _text(block: types.ContentBlock, binary: list[tuple[str, bytes]]) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return f"[{_set_aside(block.data, block.mime_type, binary)}]"
        case types.ResourceLink():
            return f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource():
            resource = block.resource
            if isinstance(resource, types.TextResourceContents):
                return f"[{resource.uri}]\n{resource.text}"
            kind = resource.mime_type or "application/octet-stream"
            return f"[{resource.uri}: {_set_aside(resource.blob, kind, binary)}]"


def _set_aside(base64: str, kind: str, binary: list[tuple[str, bytes]]) -> str:
    """Adds the data to `binary`, and gives the words that stand for it."""
    try:
        data = b64decode(base64.replace("-", "+").replace("_", "/") + "==")
    except ValueError:
        return f"{kind} that is not valid base64"
    binary.append((kind, data))
    return f"{len(data)} bytes of {kind}"


def _repeats(text: str, structured: Json) -> bool:
    """Servers send structured content as text too: whole, or without the one key that it is wrapped in, or by item."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    if isinstance(forms[-1], list):
        forms += forms[-1][:1000]
    with suppress(ValueError, RecursionError):
        return text in forms or json.loads(text) in forms
    return False
