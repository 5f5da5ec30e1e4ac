"""Signing in and out, and what a request must bring to be taken for its session's."""

import hmac
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from roundel_contracts.access import ADMIN, Key
from roundel_contracts.problems import Refused
from roundel_gateway.console.passes import LIFETIMES, Holder, Passes, refusal
from roundel_gateway.visits import Gateway, identify

COOKIE = "roundel_session"
CSRF_HEADER = "roundel-csrf"


class Sessions:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._sessions, self._links = Passes(gateway, "session"), Passes(gateway, "link")

    async def answer(self, request: Request) -> Response:
        """To /console/session."""
        _require_own_page(request)
        match request.method:
            case "GET":
                secret = request.cookies.get(COOKIE, "")
                return _described(secret, await self._sessions.holder(secret))
            case "POST":
                return await self._sign_in(request)
            case "DELETE":
                return await self._sign_out(request)
        raise Refused(405, "method_not_allowed", "A session takes GET, POST and DELETE.")

    async def key_of(self, request: Request) -> Key | None:
        """Reads need the CSRF token too, so the cookie alone is worth nothing under /v1."""
        return (await self._sessions.holder(_checked_secret(request))).key

    async def _sign_in(self, request: Request) -> Response:
        """The key or the code comes in a header, which no other site's form can send."""
        scheme, _, code = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "link":
            holder = await self._links.spend(code)
        else:
            visit = await identify(self._gateway, {**request.scope, "query_string": b""})
            holder = Holder(visit.workspace, visit.key)
        await self._end(request.cookies.get(COOKIE, ""))
        secret, _ = await self._sessions.issue(holder)
        response = _described(secret, holder)
        response.set_cookie(COOKIE, secret, int(LIFETIMES["session"].total_seconds()), **_attributes(request))
        return response

    async def _sign_out(self, request: Request) -> Response:
        await self._end(_checked_secret(request))
        response = Response(status_code=204)
        response.delete_cookie(COOKIE, **_attributes(request))
        return response

    async def _end(self, secret: str) -> None:
        try:
            await self._sessions.spend(secret)
        except Refused as refused:
            if refused.status != 401:
                raise


def _described(secret: str, holder: Holder) -> Response:
    key = holder.key
    who = {"principal": key.principal if key else ADMIN, "role": key.role if key else "owner", "admin_key": not key}
    return JSONResponse({**who, "workspace": holder.workspace, "csrf": _csrf(secret)})


def _checked_secret(request: Request) -> str:
    _require_own_page(request)
    secret = request.cookies.get(COOKIE, "")
    if not secret:
        raise refusal("session")
    if not hmac.compare_digest(request.headers.get(CSRF_HEADER, "").encode(), _csrf(secret).encode()):
        raise Refused(403, "csrf_failed", "This request lacks its session's Roundel-CSRF token. Reload the page.")
    return secret


def _require_own_page(request: Request) -> None:
    """SameSite lets a sibling domain or another port through. This does not."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Refused(403, "csrf_failed", "Only the console's own pages may use a session. Send a key instead.")


def _csrf(secret: str) -> str:
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()


def _attributes(request: Request) -> dict[str, Any]:
    """The browser's Origin tells of TLS even where the proxy does not. A false claim only makes the cookie stricter."""
    claims = request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", "")
    return {"httponly": True, "samesite": "strict", "secure": any(each.lower().startswith("https") for each in claims)}
