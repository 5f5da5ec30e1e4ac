"""Sign-in with an OpenID Connect provider: `auth` in `roundel.yaml`, and what the gateway tells `roundel login`."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from roundel_contracts.access import DEFAULT_WORKSPACE, RANK, Role
from roundel_contracts.base import Contract, Instant, Name, StrictContract, VariableName, one_line, with_hint
from roundel_contracts.policies import GroupName

DEVICE_PATH = "/console/oidc/device"

_SECURE = with_hint(
    r"^(https://[^\s/]\S*|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/\S*)?)$",
    "Give a URL that begins with https://. Only a provider on loopback may use http://.",
)
SecureUrl = Annotated[str, Field(pattern=_SECURE)]
_Text = Annotated[str, Field(pattern=one_line(500))]


class GroupRole(StrictContract):
    """The role that the members of one of the provider's groups have in one workspace."""

    group: GroupName
    workspace: Name = DEFAULT_WORKSPACE
    role: Role


class OidcConfig(StrictContract):
    """The identity provider with which people sign in."""

    issuer: SecureUrl
    """The issuer's URL, exactly as it appears in the `iss` claim."""
    client_id: _Text
    client_secret_env: VariableName | None = None
    """The variable that holds the client's secret. Leave it out for a public client."""
    groups_claim: _Text = "groups"
    """The claim that lists a person's groups, or a path to it with dots between."""
    name_claim: _Text | None = None
    """The claim that names a person, which users must not be able to edit. By default `email`, if verified."""
    audience: _Text | None = None
    """What a bearer token's `aud` must hold. By default, `client_id`."""
    scopes: tuple[_Text, ...] | None = None
    """The scopes to request besides `openid`. By default, the usual ones that the provider supports."""
    roles: Annotated[tuple[GroupRole, ...], Field(min_length=1, max_length=10_000)]
    recheck_seconds: Annotated[float, Field(ge=1, le=3600, strict=True)] = 60
    """How long a session's groups, and the provider's signing keys, are cached."""
    max_token_age_seconds: Annotated[float, Field(ge=1, le=86400, strict=True)] = 300
    """The greatest age of an accepted bearer token, whose groups cannot be checked again."""

    def roles_of(self, groups: Collection[str]) -> dict[str, Role]:
        """The highest role that these groups give in each workspace, in the order of `roles`."""
        found: dict[str, Role] = {}
        for each in self.roles:
            if each.group in groups:
                found[each.workspace] = max(each.role, found.get(each.workspace, "viewer"), key=RANK.__getitem__)
        return found


class AuthConfig(StrictContract):
    oidc: OidcConfig | None = None
    """The identity provider. Without one, only API keys are accepted."""


class DeviceCode(Contract):
    """The start of a sign-in from a terminal, as RFC 8628 has it."""

    device_code: Annotated[str, Field(pattern=with_hint(r"^[!-~]+$", "Use visible ASCII."))]
    user_code: str
    verification_uri: SecureUrl
    verification_uri_complete: SecureUrl | None = None
    expires_in: float
    interval: float = 5
    """The seconds to wait between asking whether the person has signed in."""


class Login(Contract):
    """The end of a sign-in from a terminal."""

    key: str
    """The session's secret, which is sent as a key is."""
    principal: str
    roles: dict[str, Role]
    """The person's role in each workspace."""
    expires_at: Instant
