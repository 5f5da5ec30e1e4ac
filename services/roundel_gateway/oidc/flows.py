"""The two ways to begin a session: the code flow with PKCE for the console, and the device flow for a terminal."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from roundel_contracts.problems import Refused
from roundel_contracts.sign_in import DeviceCode, Login
from roundel_gateway.context import Gateway
from roundel_gateway.oidc.people import Person
from roundel_gateway.oidc.sessions import BROWSER_PREFIX, LIFETIME, TERMINAL_PREFIX
from roundel_service.clock import wall_time

if TYPE_CHECKING:
    from roundel_gateway.oidc.provider import OidcProvider

_CALLBACK = "/console/oidc/callback"
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_MAX_CONCURRENT = 100


class SignInFlows:
    """Runs sign-in flows. An `attempt` is a secret in a browser cookie, from which state, nonce and verifier derive."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._redirect_uri = gateway.runtime.settings.public_url + _CALLBACK
        self._open = 0

    async def authorization_url(self, attempt: str) -> str:
        async with self._provider() as provider:
            parts = {name: _part(attempt, name) for name in ("state", "nonce", "verifier")}
            return await provider.authorization_url(self._redirect_uri, **parts)

    async def redeem_code(self, attempt: str, query: str) -> tuple[str, Person]:
        """Finish the code flow, given the query string of the provider's redirect."""
        answer = dict(parse_qsl(query))
        if not attempt or not hmac.compare_digest(answer.get("state", "").encode(), _part(attempt, "state").encode()):
            detail = "This sign-in was not begun in this browser, is over, or took more than ten minutes. Begin again."
            raise Refused(401, "sign_in_refused", detail)
        if "code" not in answer:
            said = ": ".join(filter(None, map(answer.get, ("error", "error_description"))))[:300]
            raise Refused(401, "sign_in_refused", f"The provider did not sign you in ({said or 'it gave no code'}).")
        async with self._provider() as provider:
            proof = {"code_verifier": _part(attempt, "verifier"), "redirect_uri": self._redirect_uri}
            tokens = await provider.grant("authorization_code", code=answer["code"], **proof)
            return await self._gateway.sessions.begin(BROWSER_PREFIX, tokens, _part(attempt, "nonce"))

    async def device_code(self) -> DeviceCode:
        async with self._provider() as provider:
            return await provider.device_code()

    async def redeem_device_code(self, code: str) -> Login:
        async with self._provider() as provider:
            tokens = await provider.grant(_DEVICE_GRANT, device_code=code)
            secret, person = await self._gateway.sessions.begin(TERMINAL_PREFIX, tokens)
        return Login(key=secret, principal=person.principal, roles=person.roles, expires_at=wall_time() + LIFETIME)

    @asynccontextmanager
    async def _provider(self) -> AsyncIterator["OidcProvider"]:
        """The provider, under a concurrency limit: sign-ins are anonymous and bypass `AuthMiddleware`'s limits."""
        if self._open >= _MAX_CONCURRENT:
            raise Refused(429, "overloaded", f"{_MAX_CONCURRENT} sign-ins are waiting for the provider. Try again.")
        self._open += 1
        try:
            yield await self._gateway.people.provider()
        finally:
            self._open -= 1


def _part(attempt: str, name: str) -> str:
    return hmac.new(attempt.encode(), name.encode(), "sha256").hexdigest()
