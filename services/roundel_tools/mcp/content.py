"""A server's content blocks and structured content, as one result."""

import json
from contextlib import suppress

import mcp_types as types

from roundel.tools import ToolError
from roundel_contracts.base import Json
from roundel_tools.pipeline.results import Binary, WithBinary
from roundel_values import binary
from roundel_values.attachments import UNKNOWN_TYPE
from roundel_values.digits import holds_written
from roundel_values.json_values import BadValue, as_text, parse

_Parts = list[tuple[str, Binary]]
"""A result's binary parts, each with its base64 as it was sent."""


def result_of(result: types.CallToolResult) -> object:
    """The structured content if there is any, and otherwise text. Raises `ToolError` for `is_error`."""
    parts: _Parts = []
    texts, structured = [_text(block, parts) for block in result.content], result.structured_content
    value: Json = "\n".join(texts)
    if structured is not None:
        more = "\n".join(text for text in texts if not _repeats(text, structured))
        structured = _with_digits(structured, texts)
        structured = _with_marks(structured, dict(parts)) if parts else structured
        keyed = structured if isinstance(structured, dict) else {"result": structured}
        value = keyed | {"_content": more} if more else structured
    if result.is_error:
        raise ToolError(binary.without_base64(as_text(value)) or "The tool failed, and its server did not say why.")
    return WithBinary(value, [part for _, part in parts]) if parts else value


def _text(block: types.ContentBlock, parts: _Parts) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return f"[{_set_aside(block.data, block.mime_type, '', parts)}]"
        case types.ResourceLink():
            return f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource():
            resource = block.resource
            if isinstance(resource, types.TextResourceContents):
                return f"[{resource.uri}]\n{resource.text}"
            if text := binary.as_plain_text(binary.from_base64(resource.blob) or b""):
                return f"[{resource.uri}]\n{text}"
            kind, name = resource.mime_type or UNKNOWN_TYPE, resource.uri.rpartition("/")[2][:200]
            return f"[{resource.uri}: {_set_aside(resource.blob, kind, name, parts)}]"


def _set_aside(base64: str, kind: str, name: str, parts: _Parts) -> str:
    """Adds the data to `parts`, and gives the words that stand for it."""
    if (data := binary.from_base64(base64)) is None:
        return f"{kind} that is not valid base64"
    parts.append((base64, Binary(data, kind, name)))
    return f"{len(data)} bytes of {kind}"


def _with_marks(value: Json, parts: dict[str, Binary]) -> Json:
    """Replace a block's data by its mark wherever the structured content repeats it."""
    if isinstance(value, dict):
        return {key: _with_marks(item, parts) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_marks(item, parts) for item in value]
    part = parts.get(value) if value and isinstance(value, str) else None
    return f"[{binary.mark_for(len(part.data), part.media_type)}]" if part else value


def _with_digits(structured: Json, texts: list[str]) -> Json:
    """Recover exact numbers from the text form of the same value, since the client library makes floats of them."""
    with suppress(BadValue):
        if texts and holds_written(exact := parse(texts[0])) and json.loads(texts[0]) == structured:
            return exact
    return structured


def _repeats(text: str, structured: Json) -> bool:
    """Whether a text only repeats the structured content: whole, without its one wrapping key, or by item."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    if isinstance(forms[-1], list):
        forms += forms[-1][:1000]
    with suppress(ValueError, RecursionError):
        return text in forms or json.loads(text) in forms
    return False
