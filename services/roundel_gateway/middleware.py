"""The ASGI middleware in front of the routes: authentication, limits, safe body parsing and short run ids."""

import asyncio
import re
from contextlib import suppress
from time import monotonic
from urllib.parse import parse_qsl, urlencode

import structlog
from prometheus_client import Counter, Gauge
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roundel_contracts.access import RANK
from roundel_contracts.base import Instant, Json
from roundel_contracts.hooks import Hook
from roundel_contracts.problems import Refused
from roundel_gateway.access.key_revocation import AccessRevoked
from roundel_gateway.access.viewer_masks import mask_for_viewer
from roundel_gateway.context import Gateway, RequestContext, authenticate
from roundel_gateway.dependencies import resolve_run_id
from roundel_gateway.hooks import handler, payloads
from roundel_gateway.protocols.registry import Protocol, protocol_at
from roundel_gateway.protocols.transport import with_body
from roundel_service import spans
from roundel_service.clock import wall_time
from roundel_service.health import problem_response
from roundel_service.spans import Span
from roundel_service.thread_pool import run_in_thread
from roundel_values.digits import encode
from roundel_values.json_values import BadValue, TooDeep, TooMany, parse
from roundel_values.pieces import LARGE_BYTES

INTERNAL_ERROR = Refused(500, "internal_error", "The gateway failed. See its log.")

_BODY_SECONDS = 120
_HOOKS = "/v1/hooks/"
_UPLOAD_PATHS = ("/v1/documents", "/v1/snapshots", "/v1/plugins", "/v1/marketplace")
_FILES = ("multipart/form-data", "application/gzip", "application/zip", "application/octet-stream", "application/jsonl")
_ACCESS_PATHS = ("/v1/workspaces", "/v1/members", "/v1/keys")
"""Admins can reach these paths past the workspace's limits, or they could not revoke a key that floods it."""

_REQUESTS = Counter("roundel_http_requests", "Requests under /v1", ["status"])
_OPEN = Gauge("roundel_http_requests_open", "Requests and event streams that are open")

logger = structlog.get_logger()


_IN_A_PATH = re.compile(r"/v1/runs/([^/]+)(?:/diff/([^/]+))?")


class AuthMiddleware:
    """Authenticates each request under /v1 or to a protocol, applies the limits, and sets `scope["context"]`."""

    def __init__(self, gateway: Gateway, app: ASGIApp) -> None:
        self._gateway = gateway
        self._settings = gateway.runtime.settings
        self._app = app
        self._open = 0
        _OPEN.set_function(lambda: self._open)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        protocol = None
        if not (scope["path"].startswith("/v1") or (protocol := protocol_at(scope["path"]))):
            await self._app(scope, receive, send)
            return
        answered: Message | None = None

        async def counting(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = message
                _REQUESTS.labels(message["status"]).inc()
            await send(message)

        async def refuse(refused: Refused, *, ends_a_stream: bool = False) -> None:
            """Send an error.

            A response that has begun, and is no event stream, is aborted so it cannot pass for complete.
            """
            if not answered:
                await (protocol.refusal if protocol else problem_response)(refused)(scope, receive, counting)
            elif (protocol or ends_a_stream) and _is_a_stream(answered):
                await _end_stream(send, protocol.last_event(refused) if protocol else b"")

        self._open += 1
        began = wall_time() if spans.enabled() else None
        try:
            await self._serve(scope, receive, counting, protocol)
        except AccessRevoked as revoked:
            await refuse(revoked.refused, ends_a_stream=True)
        except Refused as refused:
            await refuse(refused)
        except ClientDisconnect:
            return
        except Exception:
            logger.exception("request_failed", path=scope["path"])
            await refuse(INTERNAL_ERROR)
        finally:
            self._open -= 1
            if began and "context" in scope:
                spans.send(_span(scope, began, answered["status"] if answered else None))

    async def _serve(self, scope: Scope, receive: Receive, send: Send, protocol: Protocol | None) -> None:
        if self._open > self._settings.max_requests:
            limit = f"{self._settings.max_requests} (ROUNDEL_MAX_REQUESTS)"
            raise Refused(429, "overloaded", f"The gateway's limit of open requests is {limit}. Try again shortly.")
        name = scope["path"].removeprefix(_HOOKS) if scope["method"] == "POST" else ""
        if hook := self._gateway.runtime.configuration.hooks.get(name):
            await (await self._handle_hook(Request(scope, receive), name, hook))(scope, receive, send)
            return
        ctx = scope["context"] = await authenticate(self._gateway, scope)
        identified_at = monotonic()
        with self._gateway.quotas.slot(ctx.workspace, exempt=_manages_access(ctx, scope)):
            app, receive = protocol or self._app, await self._with_body(scope, receive)
            if ctx.person and monotonic() > identified_at + 1:  # A slow body must not keep a vote alive.
                await ctx.person.require_same_rights()
            send = mask_for_viewer(scope, send) if ctx.caller.role == "viewer" else send
            if ctx.key and (protocol or scope["method"] == "GET"):  # A change is never interrupted.
                revocations, person = self._gateway.revocations, ctx.person
                async with revocations.until_role_lost(person) if person else revocations.until_revoked(ctx.key):
                    await app(scope, receive, send)
            else:
                await app(scope, receive, send)

    async def _handle_hook(self, request: Request, name: str, hook: Hook) -> Response:
        """Handle a delivery to a signed hook. Its signature is verified before anything is parsed."""
        raw = await self._read(request, "max_body_bytes")
        ctx = request.scope["context"] = await handler.admit(self._gateway, name, hook, request.headers, raw)
        with self._gateway.quotas.slot(ctx.workspace, exempt=False):
            value = await self._value(request, raw)
            return await handler.deliver(ctx, name, hook, request.headers, raw, value)

    async def _with_body(self, scope: Scope, receive: Receive) -> Receive:
        if scope["method"] not in ("POST", "PUT", "PATCH"):
            return receive
        request = Request(scope, receive)
        is_file = request.headers.get("content-type", "").lower().startswith(_FILES)
        if (is_file and scope["path"].startswith(_UPLOAD_PATHS)) or scope["path"] == "/v1/runs/import":
            scope["context"].require("member")
            body = await self._read(request, "max_upload_bytes")
        else:  # The body is JSON whatever it was called, since `curl -d` calls it a form.
            body = await self._read(request, "max_body_bytes")
            body = body and encode(await self._value(request, body))
            others = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["headers"] = [*others, (b"content-type", b"application/json")]
        return with_body(body, receive)

    async def _read(self, request: Request, setting: str) -> bytes:
        limit, body = getattr(self._settings, setting), bytearray()
        too_large = int(request.headers.get("content-length", 0)) > limit
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                chunks = request.stream()
                while not too_large and (chunk := await anext(chunks)):
                    body += chunk
                    too_large = len(body) > limit
        except TimeoutError:
            raise Refused(408, "body_too_slow", f"The body did not arrive within {_BODY_SECONDS} s.") from None
        if too_large:
            raise Refused(
                413, "body_too_large", f"A body may have {limit} bytes (ROUNDEL_{setting.upper()}). Send less."
            )
        return bytes(body)

    async def _value(self, request: Request, body: bytes) -> Json:
        workspace = request.scope["context"].workspace
        return await run_in_thread(workspace, self._parsed, request, body, only_if=len(body) > LARGE_BYTES)

    def _parsed(self, request: Request, body: bytes) -> Json:
        limits = self._settings.max_depth, self._settings.max_values
        try:
            if request.scope["path"].startswith(_HOOKS):
                return payloads.value_of(request.headers, body, *limits)
            return parse(body, *limits)
        except TooDeep as error:
            raise Refused(
                400, "body_too_deep", f"The body is refused: {error} (ROUNDEL_MAX_DEPTH). Flatten it."
            ) from None
        except TooMany as error:
            remedy = "Send fewer, or send them as text or as a file."
            raise Refused(413, "body_too_large", f"The body is refused: {error}. {remedy}") from None
        except BadValue as error:
            raise Refused(400, "malformed_json", f"The body is not JSON: {error}.") from None


def _span(scope: Scope, began: Instant, status: int | None) -> Span:
    """The request's trace span. It is named after the route, so that no id or query appears in it."""
    method, route = scope["method"], getattr(scope.get("route"), "path", None)
    own, sent = scope["context"].caller.traceparent, Headers(scope=scope).get("traceparent")
    span = Span(f"{method} {route}" if route else "HTTP", own, sent, began, kind="SERVER")
    span.attributes = {"http.request.method": method, "http.route": route, "http.response.status_code": status}
    span.error = str(status) if status and status >= 500 else None
    return span


def _manages_access(ctx: RequestContext, scope: Scope) -> bool:
    return scope["path"].startswith(_ACCESS_PATHS) and RANK[ctx.caller.role] >= RANK["admin"]


def _is_a_stream(start: Message) -> bool:
    return bool(dict(start["headers"]).get(b"content-type", b"").startswith(b"text/event-stream"))


async def _end_stream(send: Send, last: bytes) -> None:
    with suppress(TimeoutError):  # A reader that has stalled is not waited for.
        await asyncio.wait_for(send({"type": "http.response.body", "body": last}), 1)


class RunIdMiddleware:
    """Expands short run ids in a request's path and its `run` parameter, so that routes see only full ids."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ctx, path = scope.get("context"), scope["path"]
        if ctx and (match := _IN_A_PATH.match(path)):
            for group in (2, 1) if match[2] else (1,):
                path = path[: match.start(group)] + await resolve_run_id(ctx, match[group]) + path[match.end(group) :]
            scope["path"] = path
        if ctx and re.search(rb"(^|&)run=", scope["query_string"]):
            query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
            whole = [(name, await resolve_run_id(ctx, value) if name == "run" else value) for name, value in query]
            scope["query_string"] = urlencode(whole).encode()
        await self._app(scope, receive, send)
