"""The provider's tokens, and the identity and name in their claims."""

from typing import TypeAlias

from roundel_contracts.access import Identity
from roundel_contracts.base import Contract, Json
from roundel_contracts.problems import Refused
from roundel_contracts.sign_in import OidcConfig

Claims: TypeAlias = dict[str, Json]

ANSWER_SECONDS = 5
"""The timeout for one exchange with the provider."""


class Tokens(Contract):
    access_token: str
    refresh_token: str | None = None
    id_token: str | None = None


def token_refused(detail: str) -> Refused:
    return Refused(401, "invalid_token", detail)


def identity_in(claims: Claims, config: OidcConfig) -> Identity:
    """Read the subject and groups. `groups_claim` is a claim's name, which may hold dots, or else a dotted path."""
    found: Json = claims
    for key in [config.groups_claim] if config.groups_claim in claims else config.groups_claim.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    groups = {each for each in (found if isinstance(found, list) else [found]) if _is_text(each)}
    if not _is_text(claims["sub"]) or len(claims["sub"]) > 255:
        raise token_refused("This token's `sub` is not 1 to 255 printable characters.")
    return Identity(issuer=config.issuer, subject=claims["sub"], groups=tuple(sorted(groups)))


def name_in(claims: Claims, config: OidcConfig) -> str:
    """A person's name. An unverified e-mail address could be anybody's, so the subject is used instead."""
    verified = claims.get("email") if claims.get("email_verified") in (True, "true") else None
    name = claims.get(config.name_claim) if config.name_claim else verified
    return str(name if _is_text(name) else claims["sub"])


def _is_text(value: Json) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(value.strip())
