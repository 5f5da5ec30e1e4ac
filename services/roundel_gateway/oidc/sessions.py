"""Browser and terminal sessions of signed-in people. Each is rechecked with the provider periodically."""

import asyncio
import hmac
from datetime import timedelta
from hashlib import sha256
from secrets import token_bytes, token_urlsafe
from typing import TYPE_CHECKING

import structlog

from roundel_contracts.access import Identity
from roundel_contracts.base import Instant
from roundel_contracts.problems import Refused
from roundel_gateway.oidc.people import SQL, Person, PersonDirectory
from roundel_gateway.oidc.tokens import ANSWER_SECONDS, Tokens, identity_in
from roundel_service.clock import wall_time
from roundel_service.tasks import log_failure
from roundel_store.database import Database, Row

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

BROWSER_PREFIX = "oidc."
TERMINAL_PREFIX = "rs_"
"""The prefixes of session secrets. Only a browser's is accepted as a cookie, and only a terminal's as a key."""
LIFETIME = timedelta(days=7)

_MAX_PER_PERSON = 100
_RECHECK_LOCK = timedelta(seconds=6 * ANSWER_SECONDS)
"""How long one gateway may take to recheck a session before another may take over."""
_POLL_SECONDS = 0.05
_NONCE_BYTES = 12

logger = structlog.get_logger()


class PersonSessions:
    def __init__(self, database: Database, people: PersonDirectory) -> None:
        self._database = database
        self._people = people
        self._checks: dict[str, asyncio.Task[Row]] = {}

    async def begin(self, prefix: str, tokens: Tokens, nonce: str | None = None) -> tuple[str, Person]:
        """Start a session from a completed sign-in's tokens, and return its secret and person."""
        checked_at, claims = wall_time(), await (await self._people.provider()).claims(tokens, nonce=nonce)
        identity = identity_in(claims, self._people.config)
        self._people.roles_of(identity, 403)
        secret, principal = prefix + token_urlsafe(32), await self._people.principal_of(claims)
        about = (principal, identity.to_bytes(), _encrypt(secret, tokens), checked_at, checked_at + LIFETIME)
        await self._database.rows(SQL["add_session"], _hash(secret), *about)
        await self._database.rows(SQL["keep_newest_sessions"], principal, _MAX_PER_PERSON)
        return secret, await self.person(secret)

    async def person(self, secret: str) -> Person:
        row = await self._row(secret)
        if wall_time() - row["checked_at"] >= timedelta(seconds=self._people.config.recheck_seconds):
            if secret not in self._checks:
                self._checks[secret] = asyncio.create_task(self._checked(secret, row["checked_at"]))
                self._checks[secret].add_done_callback(lambda _: log_failure(self._checks.pop(secret)))
            row = await asyncio.shield(self._checks[secret])  # A request that ends must not lose a new refresh token.
        identity = Identity.from_bytes(row["identity"])
        roles, until = self._people.roles_of(identity, 401), self._people.until(row["checked_at"])
        return Person(row["principal"], row["sha256"], identity, roles, until, lambda: self.person(secret))

    async def end(self, secret: str) -> None:
        await self._database.rows(SQL["drop_session"], _hash(secret))

    async def delete_expired(self) -> None:
        await self._database.rows(SQL["drop_expired"], LIFETIME)

    async def _row(self, secret: str) -> Row:
        row = await self._database.row(SQL["session"], _hash(secret))
        if row and Identity.from_bytes(row["identity"]).issuer == self._people.issuer:
            return row
        raise Refused(401, "signed_out", "This session has ended. Sign in again: on a terminal, with `roundel login`.")

    async def _checked(self, secret: str, last: Instant) -> Row:
        """Recheck a session on one gateway while others wait: a provider may revoke a refresh token used twice."""
        while (row := await self._row(secret))["checked_at"] == last:
            if turn := await self._database.row(SQL["take_lease"], _hash(secret), last, _RECHECK_LOCK):
                await self._ask(secret, turn)
            else:
                await asyncio.sleep(_POLL_SECONDS)
        return row

    async def _ask(self, secret: str, row: Row) -> None:
        tokens, identity = _decrypt(secret, row["tokens"]), Identity.from_bytes(row["identity"])
        checked_at, began = row["checked_at"], wall_time()
        try:
            provider = await self._people.provider()
            if kept := tokens.refresh_token:
                tokens = await provider.grant("refresh_token", refresh_token=kept)
                tokens = tokens.model_copy(update={"refresh_token": tokens.refresh_token or kept})
            identity, checked_at = identity_in(await provider.claims(tokens, identity.subject), provider.config), began
        except Refused as refused:
            if refused.status == 401:
                logger.info("session_ended", principal=row["principal"], reason=str(refused))
                await self.end(secret)
            raise
        finally:
            about = (identity.to_bytes(), _encrypt(secret, tokens), checked_at)
            await self._database.rows(SQL["end_lease"], _hash(secret), *about)


def _encrypt(secret: str, tokens: Tokens) -> bytes:
    """Encrypt the tokens, omitting the ID token, whose claims go stale and must not be read again."""
    nonce = token_bytes(_NONCE_BYTES)
    return nonce + _cipher(secret).encrypt(nonce, tokens.model_copy(update={"id_token": None}).to_bytes(), None)


def _decrypt(secret: str, sealed: bytes) -> Tokens:
    return Tokens.from_bytes(_cipher(secret).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))


def _cipher(secret: str) -> "AESGCM":
    """A cipher keyed by the session's secret, which only its holder has. The database alone reveals no token."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(secret.encode(), b"tokens", "sha256"))


def _hash(secret: str) -> bytes:
    return sha256(secret.encode()).digest()
