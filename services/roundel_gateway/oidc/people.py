"""Maps the identity provider's users to principals and roles."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING

from roundel_contracts.access import DEFAULT_WORKSPACE, OIDC, RANK, Identity, Key, Role, normalize_principal
from roundel_contracts.base import Instant
from roundel_contracts.problems import Refused
from roundel_contracts.sign_in import OidcConfig
from roundel_core.error_messages import not_found
from roundel_gateway.oidc.tokens import Claims, identity_in, name_in, token_refused
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime
from roundel_store.statements import statements

if TYPE_CHECKING:
    from roundel_gateway.oidc.provider import OidcProvider

SQL = statements(__file__)

_LONGEST_NAME = 180
"""The longest name that still fits a principal once the prefix and a suffix are added."""


@dataclass(frozen=True)
class Person:
    """A user whom the identity provider has authenticated."""

    principal: str
    credential: bytes
    """The hash of the session secret or token. It takes the place of a key's id, as in `model_keys`."""
    identity: Identity
    roles: dict[str, Role]
    """The person's role in each workspace. Never empty."""
    until: Instant
    """The latest expiry of anything issued for this person, such as a run token."""
    again: Callable[[], Awaitable["Person"]]
    """Authenticates the person again, or raises `Refused`."""

    @property
    def workspace(self) -> str:
        """The default workspace, for a request that names none."""
        return DEFAULT_WORKSPACE if DEFAULT_WORKSPACE in self.roles else next(iter(self.roles))

    async def require_same_rights(self) -> None:
        """Raise `Refused` if the person has lost a group or role since this request began."""
        now = await self.again()
        kept = all(id in now.roles and RANK[now.roles[id]] >= RANK[role] for id, role in self.roles.items())
        if not kept or not set(self.identity.groups) <= set(now.identity.groups):
            raise Refused(401, "groups_changed", "Your groups have changed since this request began. Ask again.")

    def key_in(self, workspace: str) -> Key:
        """The person's rights in a workspace as a `Key`, so that every check on keys applies to them too."""
        if workspace not in self.roles:
            raise not_found("workspace", workspace)
        about = {"id": OIDC + self.credential.hex(), "principal": self.principal, "workspace": workspace}
        return Key(**about, role=self.roles[workspace], created_at=wall_time(), expires_at=self.until)


class PersonDirectory:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._provider: OidcProvider | None = None

    @property
    def issuer(self) -> str | None:
        """The provider's issuer URL, or None if sign-in is not configured."""
        config = self._runtime.configuration.auth.oidc
        return config.issuer if config else None

    @property
    def config(self) -> OidcConfig:
        if (config := self._runtime.configuration.auth.oidc) is None:
            raise Refused(404, "no_provider", "This Roundel has no `auth.oidc` in its roundel.yaml. Use a key.")
        return config

    async def provider(self) -> "OidcProvider":
        if self._provider is None or self._provider.config is not self.config:
            module = await asyncio.to_thread(import_module, f"{__package__}.provider")
            if self._provider is None or self._provider.config is not self.config:  # Another may have been first.
                self._provider = module.OidcProvider(self.config)
        return self._provider

    async def from_token(self, token: str) -> Person:
        """Authenticate a bearer JWT. Its groups cannot be rechecked, so only a recent token is accepted."""
        config = self.config
        claims = await (await self.provider()).verify(token, config.audience or config.client_id)
        now, most = wall_time().timestamp(), config.max_token_age_seconds
        if claims["exp"] <= now:
            raise token_refused("This token has expired. Get a new one from the provider.")
        if claims["iat"] <= now - most:
            limit = f"{most:g} s (`max_token_age_seconds`)"
            raise token_refused(f"This token was issued over {limit} ago. Get a new one from the provider.")
        identity = identity_in(claims, config)
        roles, until = (
            self.roles_of(identity, 403),
            datetime.fromtimestamp(min(claims["exp"], claims["iat"] + most), UTC),
        )
        signed = sha256(token.rpartition(".")[0].encode()).digest()  # One signature can be written in several ways.
        return Person(await self.principal_of(claims), signed, identity, roles, until, lambda: self.from_token(token))

    def roles_of(self, identity: Identity, status: int) -> dict[str, Role]:
        if roles := self.config.roles_of(identity.groups):
            return roles
        claim = f"the provider's `{self.config.groups_claim}` claim"
        cause = (
            f"None of your groups in {claim} has a role here" if identity.groups else f"There is no group in {claim}"
        )
        raise Refused(status, "no_role", f"{cause}. Ask to be put in a group that `auth.oidc.roles` lists.")

    def until(self, checked_at: Instant) -> Instant:
        """When things issued for a session expire: at the same time as a bearer token from its last check."""
        return checked_at + timedelta(seconds=max(self.config.max_token_age_seconds, self.config.recheck_seconds))

    async def principal_of(self, claims: Claims) -> str:
        """A subject's principal.

        It is assigned once and stored, so a new address or token cannot impersonate anyone.
        """
        database, who = self._runtime.database, (self.config.issuer, claims["sub"])
        name = OIDC + name_in(claims, self.config)[:_LONGEST_NAME].strip()
        for principal in (name, f"{name}#{sha256(repr(who).encode()).hexdigest()[:12]}", None):
            if known := await database.value(SQL["principal"], *who):
                return str(known)
            if principal:
                await database.rows(
                    SQL["add_person"], *who, principal, sha256(normalize_principal(principal).encode()).digest()
                )
        raise Refused(403, "name_taken", f"{name} is somebody else's name here. Have yours changed at the provider.")
