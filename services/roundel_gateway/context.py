"""The request context, and the authentication that builds it: who is calling, in which workspace, with what role."""

import hmac
import re
from dataclasses import dataclass
from typing import cast
from urllib.parse import parse_qsl, unquote_to_bytes, urlencode

from starlette.datastructures import Headers
from starlette.types import Scope

from roundel_contracts.access import (
    ADMIN,
    DEFAULT_WORKSPACE,
    RANK,
    Caller,
    Key,
    Role,
    is_oidc_principal,
    is_system_principal,
    normalize_principal,
)
from roundel_contracts.base import NAME_PATTERN, PRINCIPAL_PATTERN
from roundel_contracts.problems import Refused
from roundel_core.error_messages import not_found
from roundel_gateway.access import run_tokens
from roundel_gateway.access.key_revocation import RevocationWatcher
from roundel_gateway.access.quotas import Quotas
from roundel_gateway.access.store import AccessStore, invalid_key, is_active
from roundel_gateway.oidc.people import Person, PersonDirectory
from roundel_gateway.oidc.sessions import TERMINAL_PREFIX, PersonSessions
from roundel_gateway.signed_log.checkpoints import CheckpointSigner
from roundel_gateway.streams.event_hub import EventHub
from roundel_gateway.streams.shared_reads import SharedReads
from roundel_service import tracing
from roundel_service.runtime import Runtime
from roundel_service.thread_histories import ThreadHistories


@dataclass(frozen=True)
class Gateway:
    """The long-lived objects that all requests share."""

    runtime: Runtime
    access: AccessStore
    hub: EventHub
    histories: ThreadHistories
    quotas: Quotas
    revocations: RevocationWatcher
    reads: SharedReads
    checkpoints: CheckpointSigner
    people: PersonDirectory
    sessions: PersonSessions


@dataclass(frozen=True)
class RequestContext:
    """An authenticated request. Routes get it through the dependencies `Viewer`, `Member` and so on."""

    gateway: Gateway
    caller: Caller
    key: Key | None
    """The caller's API key, or None for the admin key. A run token or a signed-in person is represented as a key."""
    person: Person | None = None
    """The signed-in person, if the identity provider authenticated the caller."""

    @property
    def runtime(self) -> Runtime:
        return self.gateway.runtime

    @property
    def workspace(self) -> str:
        return self.caller.workspace

    def require(self, role: Role) -> None:
        if self.key and RANK[self.key.role] < RANK[role]:
            who = self.key.principal if self.person else "the key"
            raise Refused(403, "forbidden", f"This needs the role {role} or above, and {who} has {self.key.role}.")

    def require_admin_key(self) -> None:
        if self.key:
            raise Refused(403, "forbidden", "This needs the admin key (ROUNDEL_ADMIN_KEY).")


async def authenticate(gateway: Gateway, scope: Scope) -> RequestContext:
    """Identify the caller by API key, session, JWT or run token. Raises `Refused`."""
    headers = Headers(scope=scope)
    holder = await _holder(gateway, scope, headers)
    workspace = headers.get("x-workspace-id") or (holder.workspace if holder else DEFAULT_WORKSPACE)
    signed_in, key = (holder, holder.key_in(workspace)) if isinstance(holder, Person) else (None, holder)
    if not re.fullmatch(NAME_PATTERN, workspace) or (key and key.workspace != workspace):
        raise not_found("workspace", workspace)
    if key is None and scope["path"] != "/v1/workspaces":  # A client may be set to the one that it is about to make.
        await gateway.access.require_workspace(workspace)
    if signed_in and (await gateway.access.workspace(workspace)).kind == "personal":
        raise Refused(403, "personal_workspace", "No group gives a role in a personal workspace. Use its owner's key.")
    traceparent = tracing.new_traceparent(headers.get("traceparent"))
    tracing.set_context(traceparent)
    own, person = key.principal if key else ADMIN, _on_behalf_of(headers, key)
    caller = Caller(
        workspace=workspace,
        principal=person or own,
        via=own if person else None,
        role=key.role if key else "owner",
        issued_by=key.issued_by if key else (),
        traceparent=traceparent,
        identity=signed_in.identity if signed_in else None,
    )
    return RequestContext(gateway, caller, key, signed_in)


async def _holder(gateway: Gateway, scope: Scope, headers: Headers) -> Key | Person | None:
    if "session" in scope:  # ConsoleMiddleware sets this.
        return cast(Key | Person | None, await scope["session"]())
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        if token := _take_token(scope):
            return await run_tokens.redeem(gateway.runtime, token, scope["method"], scope["path"])
        is_hook = scope["method"] == "POST" and scope["path"].startswith("/v1/hooks/")
        cause = "roundel.yaml has no signed hook of this name, and a webhook trigger needs a key. " if is_hook else ""
        raise Refused(401, "missing_key", f"{cause}Send a key, as `Authorization: Bearer KEY`.")
    admin_key = gateway.runtime.settings.admin_key
    if admin_key and hmac.compare_digest(secret.encode(), admin_key.get_secret_value().strip().encode()):
        return None
    if secret.startswith(TERMINAL_PREFIX):
        return await gateway.sessions.person(secret)
    if gateway.people.issuer and secret.count(".") == 2:
        return await gateway.people.from_token(secret)
    key = await gateway.access.find(secret)
    if key is None or not is_active(key):
        raise invalid_key()
    return key


def _take_token(scope: Scope) -> str | None:
    """Remove a run token from the query string and return it, so that inner layers cannot log it."""
    query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    scope["query_string"] = urlencode([pair for pair in query if pair[0] != "token"]).encode()
    return dict(query).get("token")


def _on_behalf_of(headers: Headers, key: Key | None) -> str | None:
    if not (given := headers.getlist("roundel-on-behalf-of")):
        return None
    if key and not key.can_delegate:
        raise Refused(403, "forbidden", "Roundel-On-Behalf-Of needs a key that was made with can_delegate.")
    name = unquote_to_bytes(given[0].encode("latin-1")).decode(errors="replace").strip()
    if (
        len(given) > 1
        or "\ufffd" in name
        or not normalize_principal(name)
        or is_system_principal(name)
        or is_oidc_principal(name)
        or not re.fullmatch(PRINCIPAL_PATTERN, name)
    ):
        raise Refused(422, "invalid_request", "Roundel-On-Behalf-Of must name one person, in percent-encoded UTF-8.")
    return name
