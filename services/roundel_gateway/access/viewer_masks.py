"""Masks fields that are named like secrets in what viewers read and webhooks send, as timelines do for everybody."""

import re
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.types import Message, Scope, Send

from roundel_contracts.base import Json
from roundel_values.digits import decode, encode
from roundel_values.masking import MASK, mask, may_name_a_secret, names_a_secret

_RUN_DATA_PATHS = re.compile(
    r"/v1/(runs|events|reviews|threads|handoffs|signals|schedules|batches|plans|saved-teams|definitions|templates)\b"
)
_EVENT = re.compile(rb"^(data: )(\{\"specversion\".*)$", re.MULTILINE)
"""Matches an event in an SSE stream. Deltas do not match: `DeltaTracker` cuts those off."""
_MASKED_BY = "masked_by"


def mask_for_viewer(scope: Scope, send: Send) -> Send:
    """Wrap `send` to mask a viewer's response. A JSON body is one message, and an SSE message holds whole events."""
    if scope["method"] != "GET" or not _RUN_DATA_PATHS.match(scope["path"]):
        return send
    start: Message = {}
    scope[_MASKED_BY] = "middleware"

    async def masked_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            start.update(message)
        headers = MutableHeaders(scope=start)
        if (kind := headers.get("content-type", "").partition(";")[0]) == "application/json" and scope[
            _MASKED_BY
        ] == "middleware":
            if message["type"] == "http.response.start":
                return
            message = {**message, "body": masked(message["body"])}
            headers["content-length"] = str(len(message["body"]))
            await send(start)
        elif kind == "text/event-stream" and may_name_a_secret(message.get("body", b"")):
            message = {**message, "body": _EVENT.sub(lambda found: found[1] + masked(found[2]), message["body"])}
        await send(message)

    return masked_send


def mask_for_parts(scope: Scope) -> Callable[[bytes], bytes]:
    """The mask for a JSON response that is streamed. It must mask each part itself, as the middleware then does not."""
    if _MASKED_BY not in scope:
        return bytes
    scope[_MASKED_BY] = "response"
    return masked


def masked(content: bytes) -> bytes:
    """Mask the secrets in JSON. Returns the same object if there are none."""
    if not may_name_a_secret(content):
        return content
    hidden = _hide(value := decode(content))
    return content if hidden == value else encode(hidden)


def _hide(value: Json, under: str = "") -> Json:
    if isinstance(value, list):
        return list(map(_hide, value))
    if not isinstance(value, dict):
        return mask(value)
    hidden = {
        key: MASK if names_a_secret(key) and not _is_pinned(under, key, item) else _hide(item, key)
        for key, item in value.items()
    }
    if value.keys() >= {"name", "description", "parameters"} and _is_a_schema(value["parameters"]):
        hidden["parameters"] = value["parameters"]  # A tool's schema names its parameters, and has no values.
    for key in ("input_schema", "output_schema") if value.keys() >= {"name", "kind"} else ():
        if _is_a_schema(value.get(key)):  # Nor have a definition's.
            hidden[key] = value[key]
    return hidden


def _is_a_schema(value: Json) -> bool:
    properties = value.get("properties") if isinstance(value, dict) else None
    return isinstance(properties, dict) and all(isinstance(each, dict | bool) for each in properties.values())


def _is_pinned(under: str, name: str, item: Json) -> bool:
    """True for an entry of a run's tools or definitions. Those are keyed by name, so `reset_password` is no secret."""
    if under in ("tools", "definitions"):
        return isinstance(item, dict) and item.get("name") == name
    return under in ("versions", "strategies") and isinstance(item, int)
