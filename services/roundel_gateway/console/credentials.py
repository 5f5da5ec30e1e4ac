"""Console sessions and sign-in links. Each is a random secret that stands for an API key, and ends with that key."""

import hmac
from datetime import timedelta
from hashlib import sha256
from secrets import token_urlsafe
from typing import Literal, NamedTuple, TypeAlias

from roundel_contracts.access import Key, is_oidc_principal
from roundel_contracts.base import Instant
from roundel_contracts.problems import Refused
from roundel_gateway.access.store import is_active
from roundel_gateway.context import Gateway
from roundel_store.statements import statements

SQL = statements(__file__)

Kind: TypeAlias = Literal["session", "link"]

LIFETIMES: dict[Kind, timedelta] = {"session": timedelta(days=7), "link": timedelta(minutes=10)}
_MAX_PER_KEY = 100
_REFUSALS: dict[Kind, tuple[str, str]] = {
    "session": ("signed_out", "This session has ended. Sign in again."),
    "link": ("link_spent", "This link has been used, or has expired. `roundel console link` prints another."),
}


class KeyHolder(NamedTuple):
    workspace: str
    key: Key | None
    """The API key, or None for the admin key."""


def refusal(kind: Kind) -> Refused:
    return Refused(401, *_REFUSALS[kind])


class CredentialStore:
    def __init__(self, gateway: Gateway, kind: Kind) -> None:
        self._gateway = gateway
        self._database = gateway.runtime.database
        self._kind: Kind = kind

    async def issue(self, holder: KeyHolder) -> tuple[str, Instant]:
        """Create a session or link, and return its secret and expiry."""
        secret, key = token_urlsafe(32), holder.key.id if holder.key else ""
        row = _hash(secret), self._kind, holder.workspace, key, b"" if key else self._seal(secret)
        expires_at = await self._database.value(SQL["add_pass"], *row, LIFETIMES[self._kind])
        await self._database.rows(SQL["drop_old_passes"], key, self._kind, _MAX_PER_KEY)
        return secret, expires_at

    async def holder(self, secret: str) -> KeyHolder:
        return await self._holder("find_pass", secret)

    async def spend(self, secret: str) -> KeyHolder:
        """Redeem and delete a secret. Only one of several concurrent attempts succeeds."""
        return await self._holder("spend_pass", secret)

    async def _holder(self, statement: str, secret: str) -> KeyHolder:
        row = await self._database.row(SQL[statement], _hash(secret), self._kind)
        if row and row["key"]:
            key = await self._gateway.access.get(row["workspace"], row["key"])
            if is_active(key) and not is_oidc_principal(key.principal):
                return KeyHolder(row["workspace"], key)
        elif row and hmac.compare_digest(row["seal"], self._seal(secret)):
            return KeyHolder(row["workspace"], None)
        raise refusal(self._kind)

    def _seal(self, secret: str) -> bytes:
        admin_key = self._gateway.runtime.settings.admin_key
        assert admin_key
        return hmac.digest(secret.encode(), admin_key.get_secret_value().strip().encode(), "sha256")


def _hash(secret: str) -> bytes:
    return sha256(secret.encode()).digest()
