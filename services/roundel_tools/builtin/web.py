"""The `http_request` tool, which fetches a URL that a model chose."""

import asyncio
import codecs
from collections.abc import Coroutine
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from roundel.tools import ToolContext, ToolError, UnknownOutcome, tool
from roundel_outbound import AddressGuard, FetchResult, HostUnreachable, ResponseError, UrlForbidden, fetch
from roundel_project.text import NotText, decode_with_note
from roundel_tools.builtin.breakers import call_with_breaker
from roundel_tools.pipeline.environment import environment_of
from roundel_values.digits import dumps

_POLL_SECONDS = 0.1

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


@tool(effect="write")
async def http_request(
    ctx: ToolContext,
    url: Annotated[str, Field(max_length=8000)],
    method: Method = "GET",
    headers: Annotated[dict[str, str] | None, Field(max_length=100)] = None,
    body: Annotated[str | dict[str, Any] | list[Any] | None, Field(description="Text, or JSON to encode.")] = None,
) -> dict[str, Any]:
    """Make an HTTP request to a public address, following redirects. Gives the status, headers and body."""
    config, changes = environment_of(ctx).configuration.http, method not in ("GET", "HEAD", "OPTIONS")
    sent = {"idempotency-key": ctx.idempotency_key} if changes else {}
    if isinstance(body, dict | list):
        body, sent["content-type"] = dumps(body), "application/json"
    sent |= {name.lower(): value for name, value in (headers or {}).items()}
    request = partial(
        fetch,
        AddressGuard(config.allow),
        method,
        url,
        headers=sent,
        body=None if body is None else body.encode(),
        seconds=config.timeout_seconds,
        max_bytes=config.max_bytes,
    )
    try:
        server = f"{ctx.workspace} {url.lower().partition('//')[2].partition('/')[0]}"
        answer = await _unless_cancelled(ctx, call_with_breaker(server, config.breaker, request))
    except (UrlForbidden, HostUnreachable) as error:
        raise ToolError(f"Nothing was sent. {error}") from None
    except ResponseError as error:
        raise (UnknownOutcome if changes else ToolError)(str(error)) from None
    # A cookie is a credential that no scrubber knows of, and results are kept for good.
    shown = {name: value for name, value in answer.headers.items() if name != "set-cookie"}
    return {"status": answer.status, "url": answer.url, "headers": shown, **_body(answer)}


http_request.spec = http_request.spec.model_copy(
    update={"repeat_writes": {"arguments.method": {"$in": ["GET", "HEAD"]}}}
)


async def _unless_cancelled(ctx: ToolContext, request: Coroutine[Any, Any, FetchResult]) -> FetchResult:
    """Await the request while polling `ctx.cancelled`, since a write's task is never cancelled for it."""
    task = asyncio.create_task(request)
    try:
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            if ctx.cancelled:
                raise ResponseError("The call was cancelled before the answer came.")
        return task.result()
    finally:
        task.cancel()


def _body(answer: FetchResult) -> dict[str, str]:
    mark = f"\n[Cut: these are the first {len(answer.body)} bytes (http.max_bytes).]" if answer.cut else ""
    for charset in filter(None, (answer.charset, "utf-8" if answer.cut else None)):
        try:
            if not codecs.lookup(charset).name.endswith(("punycode", "idna", "escape")):  # Python's own; one is slow.
                b"x".decode(charset, "ignore")  # Refuses codecs such as zlib, which do not give text.
                # Incrementally, since the cut may fall inside a character.
                text = codecs.getincrementaldecoder(charset)().decode(answer.body, final=not answer.cut)
                if "\0" not in text:
                    return {"body": text.removeprefix("\ufeff") + mark}
        except (LookupError, ValueError):
            continue
    try:
        text, note = decode_with_note(answer.body)
    except NotText:
        return {"body": f"[{len(answer.body)} bytes of binary data]{mark}"}
    return {"body": text + mark} | ({"note": note} if note else {})
