"""Parses a hook delivery's body, and finds the id that identifies a redelivery."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qs

from roundel_contracts.base import Json
from roundel_values.json_values import BadValue, clean, parse

_MAX_FIELDS = 1000
_ID_HEADERS = ("webhook-id", "svix-id", "x-github-delivery", "x-shopify-event-id")


def value_of(headers: Mapping[str, str], body: bytes, max_depth: int, max_values: int | None = None) -> Json:
    """Parse a body as JSON, whatever its content type, or else as a form. Raises `BadValue`."""
    try:
        return parse(body, max_depth, max_values) if body else None
    except BadValue:
        is_a_form = headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded")
        if not is_a_form or body.lstrip().startswith((b"{", b"[", b'"')):  # `curl -d` calls everything a form.
            raise
    try:
        fields = parse_qs(body.decode(), True, strict_parsing=True, errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise BadValue(f"nor is it a form in UTF-8, of up to {_MAX_FIELDS} fields") from None
    form = {name: values if values[1:] else values[0] for name, values in fields.items()}
    if form.keys() == {"payload"}:  # So GitHub and Slack wrap their JSON.
        with suppress(BadValue):
            return parse(fields["payload"][0], max_depth, max_values)
    return clean(form, max_depth)


def id_in_headers(headers: Mapping[str, str]) -> str | None:
    return next(filter(None, map(headers.get, _ID_HEADERS)), None)


def id_in_body(body: Json) -> str | None:
    """The id of a Stripe or Slack event, if the body is one."""
    match body:
        case {"object": "event" | "v2.core.event", "id": str(id)} | {"type": "event_callback", "event_id": str(id)}:
            return id
    return None
