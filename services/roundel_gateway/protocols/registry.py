"""Maps paths to protocols, and formats each protocol's errors. An SDK is imported only if something is exposed."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from roundel_contracts.base import Json
from roundel_contracts.exposure import Exposure
from roundel_contracts.problems import Refused
from roundel_gateway.context import RequestContext
from roundel_gateway.protocols.exposed import not_exposed
from roundel_service.health import problem_response
from roundel_values.digits import encode

_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 424: "run_error", 429: "rate_limit_error"}
_JSON_RPC_CODES = {"malformed_json": -32700, "body_too_deep": -32700, "internal_error": -32603}


def _openai_error(refused: Refused) -> Json:
    problem = refused.problem
    type = _OPENAI_TYPES.get(problem.status, "server_error" if problem.status >= 500 else "invalid_request_error")
    param = problem.errors[0].field if problem.errors else None
    return {"error": {"message": problem.detail, "type": type, "param": param, "code": problem.code}}


def _json_rpc_error(refused: Refused) -> Json:
    code = _JSON_RPC_CODES.get(refused.code, -32000 if refused.status in (401, 403, 429, 503) else -32600)
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": refused.problem.detail}}


def _ag_ui_error(refused: Refused) -> Json:
    return {"type": "RUN_ERROR", "message": refused.problem.detail, "code": refused.code}


def _no_check(exposure: Exposure, name: str) -> None:
    """Accept any path, for a protocol that has no SDK to import."""


def _require_any_exposed(exposure: Exposure, name: str) -> None:
    if not (exposure.definitions or exposure.tools):
        raise Refused(404, "not_exposed", "Nothing is exposed. List definitions or tools in roundel.yaml's `expose`.")


def _require_exposed(exposure: Exposure, name: str) -> None:
    if name not in exposure.definitions:
        raise not_exposed(name)


@dataclass
class Protocol:
    """An ASGI app behind `AuthMiddleware`.

    Its module has `async def serve(ctx, request, path)`, returning a response.
    """

    module: str
    error: Callable[[Refused], Json]
    served: Callable[[Exposure, str], None]
    """Checks the first path segment after the protocol's own, and raises `Refused` if nothing is exposed there."""
    _loaded: ModuleType | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ctx: RequestContext = scope["context"]
        path = "/".join(scope["path"].split("/")[2:]).removesuffix("/")
        self.served(ctx.runtime.configuration.expose, path.partition("/")[0])
        self._loaded = self._loaded or await asyncio.to_thread(import_module, f"{__package__}.{self.module}")
        response = await self._loaded.serve(ctx, Request(scope, receive), path)
        await response(scope, receive, send)

    def refusal(self, refused: Refused) -> Response:
        headers = {name: it for name, it in problem_response(refused).headers.items() if "content" not in name}
        return Response(encode(self.error(refused)), refused.status, headers, "application/json")

    def last_event(self, refused: Refused) -> bytes:
        """The error event that ends an interrupted stream, so that it cannot pass for a complete one."""
        return b"data: %b\n\n" % encode(self.error(refused))


_PROTOCOLS = {
    "openai": Protocol("chat_completions", _openai_error, _no_check),
    "mcp": Protocol("mcp", _json_rpc_error, _require_any_exposed),
    "ag-ui": Protocol("ag_ui", _ag_ui_error, _require_exposed),
    "a2a": Protocol("a2a", _json_rpc_error, _require_exposed),
}


def protocol_at(path: str) -> Protocol | None:
    return _PROTOCOLS.get(path[1:].partition("/")[0])
