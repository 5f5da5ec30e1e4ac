"""Verifies a delivery's signature over its raw body, in each provider's scheme."""

import binascii
import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping

from roundel_contracts.base import Instant
from roundel_contracts.hooks import Hook
from roundel_contracts.problems import Refused

TOLERANCE_SECONDS = 300


def verify(hook: Hook, secret: str, headers: Mapping[str, str], body: bytes, now: Instant) -> None:
    """Raise `Refused` unless the signature is valid and recent. The names in `headers` must be lowercase."""

    def header(*names: str) -> str:
        if found := next(filter(None, map(headers.get, names)), None):
            return found.strip()
        raise _refused(f"It has no {names[0]} header")

    def mac(before: str = "", key: bytes = secret.encode()) -> bytes:
        return hmac.digest(key, before.encode("latin-1") + body, "sha256")

    time = None
    match hook.verify:
        case "stripe":
            pairs = [each.strip().partition("=")[::2] for each in header("stripe-signature").split(",")]
            time = dict(pairs).get("t", "")
            _require_one_of([mac(f"{time}.").hex()], (value for key, value in pairs if key == "v1"))
        case "slack":
            time = header("x-slack-request-timestamp")
            _require_one_of([f"v0={mac(f'v0:{time}:').hex()}"], [header("x-slack-signature")])
        case "github":
            _require_one_of([f"sha256={mac().hex()}"], [header("x-hub-signature-256")])
        case "standard-webhooks":
            id, time = header("webhook-id", "svix-id"), header("webhook-timestamp", "svix-timestamp")
            right = b64encode(mac(f"{id}.{time}.", _decoded(hook, secret))).decode()
            _require_one_of([f"v1,{right}"], header("webhook-signature", "svix-signature").split())
        case "hmac-sha256":
            digest, given = mac(), header((hook.header or "x-signature").lower()).removeprefix("sha256=")
            _require_one_of([digest.hex(), digest.hex().upper(), b64encode(digest).decode()], [given])
    if time is not None and not (
        re.fullmatch("[0-9]{1,12}", time) and abs(now.timestamp() - int(time)) <= TOLERANCE_SECONDS
    ):
        raise _refused(f"Its time is not within {TOLERANCE_SECONDS} s of this server's")


def _require_one_of(right: list[str], given: Iterable[str]) -> None:
    """Require one matching signature. A provider sends several while its secret is being rotated."""
    if not any(hmac.compare_digest(one.encode(), other.encode()) for other in given for one in right):
        raise _refused("Its signature does not fit its body and the hook's secret")


def _decoded(hook: Hook, secret: str) -> bytes:
    try:
        encoded = secret.removeprefix("whsec_").rstrip("=")
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not key:
        raise Refused(503, "hook_not_ready", f"{hook.secret} must hold `whsec_` and a key in base64.")
    return key


def _refused(why: str) -> Refused:
    return Refused(401, "bad_signature", f"The delivery is refused. {why}.")
