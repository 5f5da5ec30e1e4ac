"""Makes whatever a tool returned into JSON that can be stored, and into what the model sees of it."""

import math
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from roundel_contracts.base import Json
from roundel_core.tool_calls import excerpt_of
from roundel_tools.pipeline.result_types import UnknownType, simplified, too_large
from roundel_values import binary
from roundel_values.attachments import PDF, UNKNOWN_TYPE, AttachmentContent, is_attachment, is_data_url
from roundel_values.digits import LONGEST_NUMBER, WrittenNumber, encode
from roundel_values.json_values import MAX_VALUES, BadValue, TooDeep, as_text, clean_text, limit_values
from roundel_values.scrubber import Scrubber

_LARGEST_INTEGER = 10 ** (LONGEST_NUMBER - 1)
_MAX_CONVERSIONS = 8
"""The most conversions of one object on its way to a JSON type."""
_BINARY_KEYS = ("type", "data", "blob", "mimeType", "mime_type")


@dataclass(frozen=True)
class Binary:
    """Binary data, with the media type and name that its source declared."""

    data: bytes
    media_type: str = UNKNOWN_TYPE
    name: str = ""


@dataclass(frozen=True)
class WithBinary:
    """A result whose text is `content`, in which a mark stands for each part of `binary`."""

    content: Json
    binary: Sequence[Binary]


def formatted(
    result: object, scrubber: Scrubber, max_bytes: int, max_depth: int, max_values: int = MAX_VALUES
) -> tuple[Json, str | None]:
    """The value to keep, and the text that the model sees if that is less. Raises `BadValue`."""
    if isinstance(result, bytes | bytearray | memoryview) and binary.as_plain_text(data := bytes(result)) is None:
        mark = binary.mark_for(len(data), binary.media_type_of(data) or UNKNOWN_TYPE)
        result = WithBinary(f"[{mark}]", [Binary(data)])
    try:
        value = _Conversion(scrubber, max_bytes).value(result, max_depth)
    except TooDeep:
        raise BadValue(f"{TooDeep(max_depth)} (ROUNDEL_MAX_DEPTH)") from None
    except (Exception, SystemExit) as error:  # Also from the result's own methods.
        raise BadValue(message_of(error)) from None
    whole = as_text(value)
    if (size := len(whole) if whole.isascii() else len(whole.encode())) > max_bytes:
        raise BadValue(f"it has {size} bytes, and the limit is {max_bytes} (ROUNDEL_MAX_RESULT_BYTES)")
    limit_values(whole if isinstance(value, dict | list) else "", max_values)
    return value, excerpt_for(value, whole)


def excerpt_for(value: Json, whole: str) -> str | None:
    """Return what the model sees of a result, if that is less than its text `whole`: an excerpt, or its content."""
    match value:
        case {"content": content, "binary": [*parts], **others} if parts and not others and all(map(_is_part, parts)):
            return excerpt_of(content) or as_text(content)
    return excerpt_of(whole)


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "[Its message cannot be read.]"


class _Conversion:
    """Converts one result to JSON without secrets.

    It counts bytes as it goes, since one string or list may be in a result a million times.
    """

    def __init__(self, scrubber: Scrubber, max_bytes: int) -> None:
        self._scrubber = scrubber
        self._max_bytes = self._bytes_left = max_bytes
        self._binary_parts = 0

    def value(self, item: Any, depth: int, conversions: int = 0) -> Json:
        """Convert an item that may have `depth` more levels."""
        kind = type(item)
        if kind is str:
            self._spend(len(item))
            return self._scrubber.text(clean_text(item))
        if item is None or kind is bool or kind is WrittenNumber:
            return item
        if kind is int:
            if abs(item) >= _LARGEST_INTEGER:
                raise BadValue(f"it holds a number of {LONGEST_NUMBER} digits or more")
            return item
        if kind is float:
            return item if math.isfinite(item) else encode(item).decode()
        if kind is dict or kind is list or kind is tuple:
            if depth <= 0:
                raise TooDeep(0)
            self._spend(len(item))
            return self._mapping(item, depth - 1) if kind is dict else [self.value(each, depth - 1) for each in item]
        if conversions > _MAX_CONVERSIONS:
            raise UnknownType(item)
        if isinstance(item, bytes | bytearray | memoryview | Binary):
            return self._binary(item if isinstance(item, Binary) else bytes(item))
        if isinstance(item, BaseModel) or hasattr(kind, "__is_pydantic_dataclass__"):
            return self._model(item, depth)
        return self.value(simplified(item, self._max_bytes), depth, conversions + 1)

    def _mapping(self, item: dict[Any, Any], depth: int) -> Json:
        if "type" not in item and "blob" not in item:
            return self._members(item, depth)
        if part := _typed_binary(item):
            others = {key: member for key, member in item.items() if key not in _BINARY_KEYS}
            return self._members(others, depth) | self._binary(part)
        if is_attachment(item) and is_data_url(item["url"]):  # Its bytes are scrubbed as they are stored.
            self._spend(len(item["url"]))
            return self._members(item | {"url": None}, depth) | {"url": clean_text(item["url"])}
        return self._members(item, depth)

    def _members(self, item: dict[Any, Any], depth: int) -> dict[str, Json]:
        members: dict[str, Json] = {}
        for key, member in item.items():
            name = self.value(key, 2)
            if not isinstance(name, str):
                name = ",".join(map(as_text, name)) if isinstance(name, list) else as_text(name)
            while name in members:  # Two keys that differed only in their types, secrets or surrogates.
                name += "\ufffd"
                self._spend(len(name))
            members[name] = self.value(member, depth)
        return members

    def _model(self, item: Any, depth: int) -> Json:
        """Convert a model to the JSON that it writes itself, unless it holds bytes.

        A first pass finds those, and counts.
        """
        dump, room, met = item.__pydantic_serializer__.to_python, self._bytes_left, self._binary_parts
        try:
            value = self.value(dump(item, by_alias=True, warnings=False), depth)
            if self._binary_parts > met:
                return value
        except UnknownType:  # It may have a serializer that applies only to JSON.
            pass
        self._bytes_left = room
        written = dump(item, mode="json", by_alias=True, warnings=False, fallback=lambda each: self.value(each, depth))
        return self.value(written, depth)

    def _binary(self, part: bytes | Binary) -> Json:
        """Convert bytes to text if they are text, to an attachment if an image or a PDF, and otherwise to base64."""
        self._binary_parts += 1
        if isinstance(part, bytes):
            if (text := binary.as_plain_text(part)) is not None:
                return self.value(text, 0)
            part = Binary(part)
        self._spend(len(part.data))
        data = self._scrubber.text(part.data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        name = {"name": self.value(part.name, 0)} if part.name else {}
        if (content := AttachmentContent.of(data)).media_type != UNKNOWN_TYPE:
            return {"type": "file" if content.media_type == PDF else "image", "url": content.url} | name
        kind = (part.media_type != UNKNOWN_TYPE and self.value(part.media_type, 0)) or binary.media_type_of(data)
        return {"mime_type": kind or UNKNOWN_TYPE, "base64": b64encode(data).decode()} | name

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise too_large(self._max_bytes)


def _is_part(value: Json) -> bool:
    return is_attachment(value) or (isinstance(value, dict) and value.keys() - {"name"} == {"mime_type", "base64"})


def _typed_binary(item: dict[Any, Any]) -> Binary | None:
    """The data of an MCP block or resource, which servers also put into structured content."""
    declared = item.get("mimeType", item.get("mime_type"))
    kind = declared if isinstance(declared, str) else UNKNOWN_TYPE
    match item:
        case {"type": str("image" | "audio"), "data": str(text)} | {"uri": str(), "blob": str(text)}:
            data = binary.from_base64(text) if declared or "blob" in item else None
            return Binary(data, kind) if data else None
    return None
