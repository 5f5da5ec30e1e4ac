"""ASGI middleware outside `AuthMiddleware`. It serves /console, and lets a session cookie authenticate under /v1."""

from functools import partial
from time import monotonic

from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roundel_contracts import sign_in
from roundel_contracts.problems import Refused
from roundel_gateway.console.files import file_for
from roundel_gateway.console.sessions import CSRF_HEADER, SessionEndpoints
from roundel_gateway.context import Gateway
from roundel_service.health import problem_response

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_TRUSTED_SECONDS = 1


class ConsoleMiddleware:
    def __init__(self, gateway: Gateway, app: ASGIApp) -> None:
        self._sessions = SessionEndpoints(gateway)
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"]
        if path in ("/", "/console") or path.startswith("/console/"):
            response = await self._answer(request)
            response.headers.setdefault("Cache-Control", "no-store")
            response.headers.update(_HEADERS)
            await response(scope, receive, send)
        elif CSRF_HEADER in request.headers and "authorization" not in request.headers:
            scope["session"] = partial(self._sessions.holder_of, request)  # AuthMiddleware calls this.
            await self._app(scope, receive, self._while_signed_in(request, send))
        else:
            await self._app(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        try:
            match request.scope["path"]:
                case "/":
                    return RedirectResponse("/console")
                case "/console/session":
                    return await self._sessions.answer(request)
                case "/console/oidc":
                    return await self._sessions.answer_for_provider(request)
                case sign_in.DEVICE_PATH:
                    return await self._sessions.answer_for_terminal(request)
            return file_for(request.scope)
        except Refused as refused:
            return problem_response(refused)

    def _while_signed_in(self, request: Request, send: Send) -> Send:
        """Wrap `send` so that a stream stops when its session ends."""
        trusted_until = monotonic() + _TRUSTED_SECONDS

        async def guarded(message: Message) -> None:
            nonlocal trusted_until
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"cache-control", b"no-store")]
            elif message.get("more_body") and monotonic() > trusted_until:
                try:
                    await self._sessions.holder_of(request)
                except Refused:
                    raise ClientDisconnect from None
                trusted_until = monotonic() + _TRUSTED_SECONDS
            await send(message)

        return guarded
