"""The host call of `network`. The sandbox has no network, so the host sends the request, through the address guard."""

from base64 import b64encode
from typing import Literal

from pydantic import Base64Bytes

from roundel.plugin import UnknownOutcome
from roundel_contracts.base import Json
from roundel_contracts.problems import Refused
from roundel_outbound import AddressGuard, HostUnreachable, ResponseError, UrlForbidden, fetch
from roundel_plugins.host.context import HostContext

Method = Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]


async def http(
    context: HostContext, /, method: Method, url: str, headers: dict[str, str], body: Base64Bytes | None
) -> Json:
    config, safe = context.runtime.configuration.http, method in ("GET", "HEAD", "OPTIONS")
    if not safe:
        context.require_write()
    try:
        got = await fetch(
            AddressGuard(config.allow), method, url,
            headers=headers, body=body, seconds=config.timeout_seconds, max_bytes=config.max_bytes,
        )  # fmt: skip
    except UrlForbidden as error:
        raise Refused(403, "forbidden", str(error)) from None
    except (HostUnreachable, ResponseError) as error:
        if isinstance(error, ResponseError) and not safe:
            raise UnknownOutcome(str(error)) from None
        raise Refused(502, "request_failed", str(error)) from None
    return vars(got) | {"body": b64encode(got.body).decode()}
