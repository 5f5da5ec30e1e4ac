"""Idempotency for requests that create something: retries with one Idempotency-Key get the same id and secret."""

import hmac
from base64 import urlsafe_b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from secrets import token_bytes

from roundel_contracts.base import Contract
from roundel_contracts.problems import Refused
from roundel_gateway.context import RequestContext
from roundel_store.statements import statements
from roundel_values.json_values import digest

SQL = statements(__file__)


@dataclass(frozen=True)
class Seed:
    """Random bytes that are the same for each retry of one request."""

    _random: bytes = field(repr=False)
    is_repeat: bool = False

    def id(self, prefix: str) -> str:
        return f"{prefix}_{sha256(self._random).hexdigest()[:16]}"

    def secret(self, ctx: RequestContext) -> str:
        """Derive a secret. The admin key is mixed in, so a copy of the database does not reveal it."""
        admin_key = ctx.runtime.settings.admin_key
        assert admin_key
        secret = hmac.digest(self._random, admin_key.get_secret_value().strip().encode(), "sha256")
        return urlsafe_b64encode(secret).decode().rstrip("=")


async def seed_for(ctx: RequestContext, new: Contract, idempotency_key: str | None) -> Seed:
    """The seed for a request. An Idempotency-Key is scoped to its caller, and is remembered for a day."""
    fresh = token_bytes(32)
    if idempotency_key is None:
        return Seed(fresh)
    caller = [ctx.workspace, ctx.key and ctx.key.id, ctx.caller.actor]
    key, body = bytes.fromhex(digest([*caller, type(new).__name__, idempotency_key])), digest(new.to_value())
    await ctx.runtime.database.rows(SQL["drop_old_seeds"])
    (first,) = await ctx.runtime.database.rows(SQL["take_seed"], key, body, fresh)
    if first["digest"] != body:
        raise Refused(409, "idempotency_key_reused", "This Idempotency-Key came with another body. Use a new key.")
    return Seed(first["seed"], is_repeat=first["seed"] != fresh)
