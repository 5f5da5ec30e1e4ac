"""Makes whatever a tool returned into JSON that can be stored, and into what the model sees of it."""

from pydantic_core import PydanticSerializationError, to_json

from roundel_contracts.base import Json
from roundel_contracts.values import BadValue, as_text, clean, clean_text, parse

EXCERPT_CHARS = 50_000


def to_value(result: object, max_bytes: int, max_depth: int) -> Json:
    """Raises `BadValue`."""
    if isinstance(result, bytes | bytearray):
        try:
            result = result.decode()
        except UnicodeDecodeError:
            result = f"[{len(result)} bytes of binary data]"
    if isinstance(result, str):
        text = clean_text(result)
        _require_room(len(text) if text.isascii() else len(text.encode()), max_bytes)
        return str(text)
    try:
        encoded = to_json(clean(result, max_depth), fallback=_described, bytes_mode="base64", inf_nan_mode="strings")
    except (PydanticSerializationError, TypeError) as error:
        raise BadValue(str(error)) from None
    _require_room(len(encoded), max_bytes)
    return parse(encoded, max_depth)


def excerpt(value: Json) -> str | None:
    text = as_text(value)
    if len(text) <= EXCERPT_CHARS:
        return None
    return f"{text[:EXCERPT_CHARS]}\n[Cut: these are the first {EXCERPT_CHARS} of {len(text)} characters.]"


def _require_room(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise BadValue(f"it has {size} bytes, and the limit is {max_bytes} (ROUNDEL_MAX_RESULT_BYTES)")


def _described(thing: object) -> str:
    return clean_text(str(thing))
