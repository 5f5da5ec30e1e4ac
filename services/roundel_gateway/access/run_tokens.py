"""Short-lived tokens that can read one run, for a browser's `EventSource`, which cannot send headers."""

import hmac
import re
from datetime import timedelta
from secrets import token_urlsafe

from roundel_contracts.access import Caller, Key, RunToken
from roundel_contracts.ids import SHORT_RUN_ID
from roundel_contracts.problems import Refused
from roundel_gateway.access.store import SQL, is_active, seconds_left
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime

MAX_TOKENS = 10_000
"""The most unexpired tokens that one key may have."""

# Listed, so that a new route is closed to tokens. A prompt is not here, as it holds the earlier runs of its thread.
_READABLE = re.compile(r"/v1/runs/([^/]+)(?:/events|/timeline)?")


def run_read_by(method: str, path: str) -> str | None:
    """The run that a request reads, or None if no run token may make that request."""
    found = _READABLE.fullmatch(path)
    return found[1] if found and method == "GET" else None


async def issue(runtime: Runtime, caller: Caller, key: Key | None, run: str, seconds: float) -> RunToken:
    token, made_at = f"rt_{token_urlsafe(32)}", wall_time()
    expires_at = made_at + timedelta(seconds=min(seconds, (key and seconds_left(key)) or seconds))
    about = (caller.workspace, key.id if key else "", run, caller.principal, made_at, expires_at)
    if not await runtime.database.value(SQL["add_token"], _digest(runtime, token), *about, MAX_TOKENS):
        raise Refused(429, "too_many_tokens", f"A key may have {MAX_TOKENS} tokens at once. Ask for shorter ones.")
    return RunToken(token=token, run=run, expires_at=expires_at)


async def redeem(runtime: Runtime, token: str, method: str, path: str) -> Key:
    """Exchange a token for a viewer key, valid for this request only, with the id of the key that made the token."""
    row = await runtime.database.row(SQL["token_by_digest"], _digest(runtime, token))
    if row is None or not is_active(key := Key(**row, role="viewer")):
        raise Refused(401, "invalid_token", "This token is unknown or expired, or its key is revoked. Get another.")
    run = run_read_by(method, path) or ""
    if run != row["run"] and not (SHORT_RUN_ID.fullmatch(run) and row["run"].endswith(run)):
        raise Refused(403, "forbidden", "A token reads only its own run, and that run's events and timeline.")
    return key


async def delete_expired(runtime: Runtime) -> None:
    await runtime.database.rows(SQL["drop_old_tokens"])


def _digest(runtime: Runtime, token: str) -> bytes:
    """A token's HMAC under the admin key. That key is replaced and never revoked, and its tokens must end with it."""
    assert runtime.settings.admin_key
    return hmac.digest(runtime.settings.admin_key.get_secret_value().strip().encode(), token.encode(), "sha256")
