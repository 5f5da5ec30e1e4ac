"""The OpenID Connect client and its token validation. It is imported lazily, at the first sign-in."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import ValidationError

from roundel_contracts.base import Contract, Json
from roundel_contracts.problems import Flaw, Refused, Unavailable
from roundel_contracts.sign_in import DeviceCode, OidcConfig, SecureUrl
from roundel_gateway.oidc.tokens import ANSWER_SECONDS, Claims, Tokens, token_refused
from roundel_service.tasks import log_failure

_SIGNATURES = JWSRegistry(
    algorithms=[*(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA", "Ed25519"],
    strict_check_header=False,
)
"""The accepted algorithms. `none` and HMAC are excluded, so neither the client secret nor a public key can sign."""
_CLOCK_SKEW_SECONDS = 30
_MIN_REFETCH_SECONDS = 1
"""The minimum time between fetches of the signing keys, however many tokens name unknown ones."""
_DENIED_ERRORS = ("invalid_grant", "access_denied", "expired_token", "invalid_token")
"""The OAuth errors that deny this sign-in. Others are faults of the provider or the configuration."""
_NOT_YET = ("authorization_pending", "slow_down")


class Metadata(Contract):
    """The fields of the provider's discovery document that Roundel uses."""

    issuer: str
    jwks_uri: SecureUrl
    authorization_endpoint: SecureUrl | None = None
    token_endpoint: SecureUrl | None = None
    userinfo_endpoint: SecureUrl | None = None
    device_authorization_endpoint: SecureUrl | None = None
    scopes_supported: tuple[str, ...] = ("email", "profile")
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)

    def endpoint(self, name: str) -> str:
        if not (url := getattr(self, f"{name}_endpoint")):
            raise Refused(409, "not_offered", f"{self.issuer} has no {name}_endpoint. Turn that on at the provider.")
        return str(url)


@dataclass(frozen=True)
class _Published:
    metadata: Metadata
    keys: KeySet
    at: float


class OidcProvider:
    def __init__(self, config: OidcConfig) -> None:
        self.config = config
        self._tls = httpx2.create_ssl_context()
        self._known: _Published | None = None
        self._fetch: asyncio.Task[_Published] | None = None
        self._fetched_at = -inf

    async def verify(self, token: str, audience: str, **expected: jwt.ClaimsOption) -> Claims:
        """The claims of a JWT that the provider signed for this audience."""
        required: dict[str, jwt.ClaimsOption] = {name: {"essential": True} for name in ("sub", "exp", "iat")}
        required["iss"] = {"essential": True, "value": self.config.issuer}
        required["aud"] = {"essential": True, "value": audience}
        registry = jwt.JWTClaimsRegistry(None, _CLOCK_SKEW_SECONDS, **required | expected)
        try:
            try:
                claims = jwt.decode(token, (await self._published()).keys, registry=_SIGNATURES).claims
            except InvalidKeyIdError:  # The provider may have a new key.
                claims = jwt.decode(token, (await self._published(refresh=True)).keys, registry=_SIGNATURES).claims
            registry.validate(claims)
        except (JoseError, ValueError, TypeError, RecursionError) as error:
            wanted = f"{self.config.issuer} must have signed it for the audience {audience}"
            raise token_refused(f"This token is refused ({str(error)[:200]}). {wanted}.") from None
        return claims

    async def authorization_url(self, redirect_uri: str, *, state: str, nonce: str, verifier: str) -> str:
        async with self._client() as (client, metadata):
            more: dict[str, Any] = {"redirect_uri": redirect_uri, "nonce": nonce, "scope": self._scope(metadata)}
            return client.create_authorization_url(metadata.endpoint("authorization"), state, verifier, **more)[0]

    async def device_code(self) -> DeviceCode:
        async with self._client() as (client, metadata):
            form = {"client_id": self.config.client_id, "scope": self._scope(metadata)}
            auth: Any = client.client_auth(client.token_endpoint_auth_method)
            answer = await client.post(metadata.endpoint("device_authorization"), data=form, auth=auth)
            return DeviceCode.model_validate(client.parse_response_token(answer))

    async def grant(self, grant_type: str, **form: Any) -> Tokens:
        async with self._client() as (client, metadata):
            answer = await client.fetch_token(metadata.endpoint("token"), grant_type=grant_type, **form)
            return Tokens.model_validate(answer)

    async def claims(self, tokens: Tokens, subject: str | None = None, nonce: str | None = None) -> Claims:
        """A person's current claims: those of a new ID token, if there is one, overlaid with their user info."""
        claims: Claims = {}
        if tokens.id_token:
            expected: dict[str, jwt.ClaimsOption] = {"azp": {"value": self.config.client_id}}
            for name, value in {"sub": subject, "nonce": nonce}.items():
                if value:
                    expected[name] = {"essential": True, "value": value}
            claims = await self.verify(tokens.id_token, self.config.client_id, **expected)
        elif not subject:
            raise token_refused("The provider gave no ID token. Allow its client the scope `openid`.")
        subject = subject or claims["sub"]
        return claims | await self._user_info(tokens.access_token, subject) | {"sub": subject}

    async def _user_info(self, access_token: str, subject: str) -> Claims:
        if not (url := (await self._published()).metadata.userinfo_endpoint):
            return {}
        async with self._provider_errors(), httpx2.AsyncClient(verify=self._tls) as http:
            answer = await http.get(url, headers={"Authorization": f"Bearer {access_token}"})
            if answer.status_code in (401, 403):
                raise token_refused("The provider no longer vouches for this sign-in. Sign in again.")
            if (info := dict(answer.raise_for_status().json())).get("sub") != subject:
                raise token_refused("The provider's user info is of somebody else than its ID token.")
            return info

    def _scope(self, metadata: Metadata) -> str:
        usual = ("email", "profile", "groups", self.config.groups_claim, "offline_access")
        listed = [each for each in usual if each in metadata.scopes_supported]
        return " ".join(dict.fromkeys(("openid", *(listed if self.config.scopes is None else self.config.scopes))))

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[tuple[AsyncOAuth2Client, Metadata]]:
        """A new OAuth client for each exchange, since a client keeps the last token that it received."""
        metadata, variable = (await self._published()).metadata, self.config.client_secret_env
        secret = os.environ.get(variable or "", "").strip() or None
        if variable and not secret:
            raise Unavailable(f"The client's secret, {variable}, is not set for the gateway.", "provider_unavailable")
        takes_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
        method = "none" if not secret else "client_secret_basic" if takes_basic else "client_secret_post"
        client = AsyncOAuth2Client(
            self.config.client_id, secret, method, code_challenge_method="S256", verify=self._tls
        )
        async with self._provider_errors(), client:
            yield client, metadata

    async def _published(self, *, refresh: bool = False) -> _Published:
        """The provider's metadata and keys, cached for `recheck_seconds`.

        A withdrawn key or an outage soon admits nobody.
        """
        if self._known and not refresh and monotonic() - self._known.at < self.config.recheck_seconds:
            return self._known
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._fetch_published())
            self._fetch.add_done_callback(log_failure)
        return await asyncio.shield(self._fetch)

    async def _fetch_published(self) -> _Published:
        await asyncio.sleep(max(self._fetched_at + _MIN_REFETCH_SECONDS - monotonic(), 0))
        self._fetched_at = monotonic()
        async with self._provider_errors(), httpx2.AsyncClient(verify=self._tls) as http:

            async def get(url: str) -> Json:
                return (await http.get(url)).raise_for_status().json()

            issuer = self.config.issuer
            metadata = Metadata.model_validate(await get(f"{issuer.rstrip('/')}/.well-known/openid-configuration"))
            if metadata.issuer != issuer:
                raise ValueError(f"it calls itself {metadata.issuer}, and `auth.oidc.issuer` must be exactly that")
            self._known = _Published(metadata, KeySet.import_key_set(await get(metadata.jwks_uri)), self._fetched_at)
            return self._known

    @asynccontextmanager
    async def _provider_errors(self) -> AsyncIterator[None]:
        """Apply a timeout to an exchange with the provider, and turn every failure into `Refused`."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
        except AuthlibBaseError as error:
            said = f"{error.error}: {error.description}"[:300].rstrip(": .")
            if error.error in _NOT_YET:
                raise Refused(400, error.error, "The person has not signed in yet.") from None
            if error.error in _DENIED_ERRORS:
                raise Refused(401, "sign_in_refused", f"The provider said no ({said}). Sign in again.") from None
            raise self._unavailable(said) from None
        except ValidationError as error:  # Its own text would quote the answer, which may hold tokens.
            raise self._unavailable(f"its answer has no usable {Flaw.at(error.errors()[0]['loc'], '').field}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, JoseError, ValueError, TypeError, KeyError) as error:
            raise self._unavailable(str(error).partition("\n")[0][:300] or type(error).__name__) from None

    def _unavailable(self, cause: str) -> Refused:
        detail = f"The identity provider, {self.config.issuer}, cannot be used ({cause}). Keys still work."
        return Unavailable(detail, "provider_unavailable")
