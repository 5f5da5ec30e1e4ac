"""Makes whatever a tool returned into JSON that can be stored, and into what the model sees of it."""

from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass

from pydantic_core import to_json

from roundel_contracts.base import Json
from roundel_contracts.scrubbing import Scrubber
from roundel_contracts.tool_calls import EXCERPT_CHARS, cut, excerpt_of
from roundel_contracts.values import BadValue, TooDeep, as_text, clean, clean_text, parse

_NUMBERS = (int, float)
_CONTAINERS = (dict, list, tuple)


@dataclass(frozen=True)
class WithBinary:
    """A result of which the model sees `content` alone. The log keeps the rest too."""

    content: Json
    binary: Sequence[tuple[str, bytes]]
    """Each part with its media type."""


def formatted(result: object, scrubber: Scrubber, max_bytes: int, max_depth: int) -> tuple[Json, str | None]:
    """The value to keep, and what the model sees if that is less. Raises `BadValue`."""
    if isinstance(result, bytes | bytearray):
        result = _decoded(bytes(result))
    if not isinstance(result, WithBinary):
        value = _to_value(result, scrubber, max_bytes, max_depth)
        return value, excerpt_of(value)
    content = _to_value(result.content, scrubber, max_bytes, max_depth - 1)
    text = as_text(content)
    _require_room(len(text) + sum(len(data) for _, data in result.binary), max_bytes)
    parts = [
        {"mime_type": scrubber.text(clean_text(kind)), "base64": b64encode(_scrubbed(data, scrubber)).decode()}
        for kind, data in result.binary
    ]
    return {"content": content, "binary": parts}, cut(text, EXCERPT_CHARS)


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "[Its message cannot be read.]"


def _decoded(data: bytes) -> str | WithBinary:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return WithBinary(f"[{len(data)} bytes of binary data]", [("application/octet-stream", data)])


def _to_value(result: object, scrubber: Scrubber, max_bytes: int, max_depth: int) -> Json:
    if isinstance(result, str):
        text = clean_text(result)
        _require_room(len(text) if text.isascii() else len(text.encode()), max_bytes)
        return scrubber.text(str(text))
    try:
        binary, all_ascii = _survey(result, max_bytes, max_depth)
        result = result if all_ascii else clean(result, max_depth)
        encoded = to_json(result, fallback=_described, bytes_mode="base64", inf_nan_mode="strings")
    except (Exception, SystemExit) as error:  # Also from the result's own methods.
        raise BadValue(message_of(error)) from None
    _require_room(len(encoded), max_bytes)
    for data in binary:
        if (scrubbed := _scrubbed(data, scrubber)) != data:
            encoded = encoded.replace(urlsafe_b64encode(data), urlsafe_b64encode(scrubbed))
    return scrubber.value(parse(encoded, max_depth))


def _survey(result: object, max_bytes: int, max_depth: int) -> tuple[set[bytes], bool]:
    """The bytes in it, and whether its text is all ASCII.

    An iterator may never end, and one string or list may be in a result a million times. Neither is written out.
    """
    level, size, all_ascii = [result], 0, True
    binary: set[bytes] = set()
    for depth in range(max_depth + 1):
        inner: list[object] = []
        for item in level:
            if isinstance(item, str):
                size += len(item)
                all_ascii &= item.isascii()
            elif item is None or isinstance(item, _NUMBERS):
                continue
            elif isinstance(item, _CONTAINERS):
                if depth == max_depth:
                    raise _too_deep(max_depth)
                inner += (*item, *item.values()) if isinstance(item, dict) else item
                size += len(item)
            elif isinstance(item, bytes | bytearray):
                size += len(item)
                binary.add(bytes(item))
            elif isinstance(item, Iterator):
                raise BadValue(f"it holds an iterator ({type(item).__name__}), which may never end. Return a list")
            elif is_dataclass(item):
                inner += getattr(item, "__dict__", {}).values()
            if size > max_bytes:
                raise BadValue(f"it has more than the limit of {max_bytes} bytes (ROUNDEL_MAX_RESULT_BYTES)")
        if not (level := inner):
            return binary, all_ascii
    raise _too_deep(max_depth)


def _too_deep(max_depth: int) -> BadValue:
    return BadValue(f"{TooDeep(max_depth)} (ROUNDEL_MAX_DEPTH)")


def _scrubbed(data: bytes, scrubber: Scrubber) -> bytes:
    """Before they become base64, in which a secret would not be found."""
    return scrubber.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _require_room(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise BadValue(f"it has {size} bytes, and the limit is {max_bytes} (ROUNDEL_MAX_RESULT_BYTES)")


def _described(thing: object) -> str:
    return clean_text(str(thing))
