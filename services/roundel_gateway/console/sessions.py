"""The endpoints for signing in and out, and the CSRF checks on a session's requests."""

import hmac
from secrets import token_urlsafe
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from roundel_contracts.access import ADMIN, Key
from roundel_contracts.problems import Refused
from roundel_gateway.access.cors import normalize_origin
from roundel_gateway.console.credentials import LIFETIMES, CredentialStore, KeyHolder, refusal
from roundel_gateway.context import Gateway, authenticate
from roundel_gateway.oidc.flows import SignInFlows
from roundel_gateway.oidc.people import Person
from roundel_gateway.oidc.sessions import BROWSER_PREFIX, TERMINAL_PREFIX

COOKIE = "roundel_session"
CSRF_HEADER = "roundel-csrf"

_ATTEMPT_COOKIE = "roundel_sign_in"
_ATTEMPT_SECONDS = 600


class SessionEndpoints:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._sessions, self._links = CredentialStore(gateway, "session"), CredentialStore(gateway, "link")
        self._flows = SignInFlows(gateway)

    async def answer(self, request: Request) -> Response:
        """Handle /console/session: describe the session, sign in or sign out."""
        _require_own_page(request)
        match request.method:
            case "GET":
                if secret := request.cookies.get(COOKIE, ""):
                    await self._gateway.access.projection.catch_up()  # The page asks as it hears of a new role.
                return _described(secret, await self._holder(secret))
            case "POST":
                return await self._sign_in(request)
            case "DELETE":
                return await self._sign_out(request)
        raise Refused(405, "method_not_allowed", "A session takes GET, POST and DELETE.")

    async def answer_for_provider(self, request: Request) -> Response:
        """Handle /console/oidc: name the identity provider, or start a sign-in with it."""
        _require_own_page(request)
        match request.method:
            case "GET":
                return JSONResponse({"issuer": self._gateway.people.issuer})
            case "POST":
                _require_origin(request, self._gateway.runtime.settings.public_url)
                response = JSONResponse({"url": await self._flows.authorization_url(attempt := token_urlsafe(32))})
                response.set_cookie(_ATTEMPT_COOKIE, attempt, _ATTEMPT_SECONDS, **_attributes(request))
                return response
        raise Refused(405, "method_not_allowed", "This takes GET and POST.")

    async def answer_for_terminal(self, request: Request) -> Response:
        """Handle `roundel login` and `roundel logout`. The device code or session secret comes as a bearer token."""
        secret = request.headers.get("authorization", "").partition(" ")[2]
        match request.method:
            case "POST":
                return JSONResponse((await self._flows.device_code()).to_value())
            case "PUT" if secret:
                return JSONResponse((await self._flows.redeem_device_code(secret)).to_value())
            case "DELETE" if secret.startswith(TERMINAL_PREFIX):
                await self._gateway.sessions.end(secret)
                return Response(status_code=204)
        raise Refused(400, "invalid_request", "This takes POST, PUT with a device code, and DELETE with a session.")

    async def holder_of(self, request: Request) -> Key | Person | None:
        """Authenticate a request by its session. Reads need the CSRF token too, so the cookie alone is useless."""
        holder = await self._holder(_checked_secret(request))
        return holder if isinstance(holder, Person) else holder.key

    async def _holder(self, secret: str) -> KeyHolder | Person:
        if secret.startswith(BROWSER_PREFIX):
            return await self._gateway.sessions.person(secret)
        return await self._sessions.holder(secret)

    async def _sign_in(self, request: Request) -> Response:
        """Start a session. The key or code comes in a header, which another site's form cannot send."""
        scheme, _, code = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "oidc":
            secret, person = await self._flows.redeem_code(request.cookies.get(_ATTEMPT_COOKIE, ""), code)
            response = _described(secret, person)
        else:
            holder = await (self._links.spend(code) if scheme.lower() == "link" else self._key_holder(request))
            secret, _ = await self._sessions.issue(holder)
            response = _described(secret, holder)
        await self._end(request.cookies.get(COOKIE, ""))
        response.set_cookie(COOKIE, secret, int(LIFETIMES["session"].total_seconds()), **_attributes(request))
        if _ATTEMPT_COOKIE in request.cookies:
            response.delete_cookie(_ATTEMPT_COOKIE, **_attributes(request))
        return response

    async def _key_holder(self, request: Request) -> KeyHolder:
        ctx = await authenticate(self._gateway, {**request.scope, "query_string": b""})
        if ctx.person:
            raise Refused(403, "forbidden", "This is a person's token, and no key. Sign in with the provider instead.")
        return KeyHolder(ctx.workspace, ctx.key)

    async def _sign_out(self, request: Request) -> Response:
        await self._end(_checked_secret(request))
        response = Response(status_code=204)
        response.delete_cookie(COOKIE, **_attributes(request))
        return response

    async def _end(self, secret: str) -> None:
        try:
            await (self._gateway.sessions.end if secret.startswith(BROWSER_PREFIX) else self._sessions.spend)(secret)
        except Refused as refused:
            if refused.status != 401:
                raise


def _described(secret: str, holder: KeyHolder | Person) -> Response:
    key = holder.key_in(holder.workspace) if isinstance(holder, Person) else holder.key
    more = {"roles": holder.roles, "groups": holder.identity.groups} if isinstance(holder, Person) else {}
    who = {"principal": key.principal if key else ADMIN, "role": key.role if key else "owner", "admin_key": not key}
    return JSONResponse({**who, **more, "workspace": holder.workspace, "csrf": _csrf(secret)})


def _checked_secret(request: Request) -> str:
    _require_own_page(request)
    secret = request.cookies.get(COOKIE, "")
    if not secret:
        raise refusal("session")
    if not hmac.compare_digest(request.headers.get(CSRF_HEADER, "").encode(), _csrf(secret).encode()):
        raise Refused(403, "csrf_failed", "This request lacks its session's Roundel-CSRF token. Reload the page.")
    return secret


def _require_own_page(request: Request) -> None:
    """Refuse cross-origin requests, including those from a sibling domain or port, which SameSite allows."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Refused(403, "csrf_failed", "Only the console's own pages may use a session. Send a key instead.")


def _require_origin(request: Request, public_url: str) -> None:
    """Require the public URL. The provider redirects there, and a cookie set at another address would be missing."""
    if request.headers.get("origin", "") != normalize_origin(public_url):
        detail = f"People sign in at {public_url}/console. Open that, or set ROUNDEL_PUBLIC_URL to this address."
        raise Refused(403, "wrong_address", detail)


def _csrf(secret: str) -> str:
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()


def _attributes(request: Request) -> dict[str, Any]:
    """The cookie's attributes. `Origin` reveals TLS even if the proxy does not, and a false one only adds `Secure`."""
    claims = request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", "")
    return {"httponly": True, "samesite": "strict", "secure": any(each.lower().startswith("https") for each in claims)}
