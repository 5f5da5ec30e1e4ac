"""Workspaces, their members and roles, keys and run tokens."""

import re
from datetime import UTC
from typing import Annotated, Literal, Self, TypeAlias, get_args
from unicodedata import category, normalize

from pydantic import AfterValidator, AwareDatetime, Field, StrictBool, field_validator, model_validator

from roundel_contracts.base import Contract, Instant, Name, Principal, StrictContract, omit_empty

Role: TypeAlias = Literal["viewer", "reviewer", "member", "admin", "owner"]
"""Each role may do all that those before it may."""

RANK = {role: rank for rank, role in enumerate(get_args(Role))}

WorkspaceKind: TypeAlias = Literal["personal", "organization"]
"""The kind of a workspace. A personal one has a single member, its owner."""

DEFAULT_WORKSPACE = "default"

RUNTIME = "roundel"
"""The actor of events that Roundel itself caused."""
ADMIN = "admin"
"""The actor of requests made with the admin key."""
AGENT = "agent:"
"""The prefix of an agent's name as an actor."""
OIDC = "oidc:"
"""The prefix of the principal of a person who signed in with the identity provider. No key can have it."""


class Identity(Contract):
    """A person as the identity provider has authenticated them."""

    issuer: str
    subject: str
    groups: tuple[str, ...] = ()


class Caller(Contract):
    """The authenticated sender of a request."""

    workspace: str
    principal: str
    traceparent: str = ""
    role: Role = "viewer"
    via: str | None = None
    """The key's own principal, if the key acts on behalf of `principal`."""
    issued_by: tuple[str, ...] = omit_empty(())
    """The `issued_by` of the request's key."""
    identity: Identity | None = omit_empty(None)
    """The person's identity, if the identity provider authenticated this very request."""

    @property
    def actor(self) -> str:
        return f"{self.principal} via {self.via}" if self.via else self.principal


def is_system_principal(principal: str) -> bool:
    return principal == RUNTIME or principal.startswith(AGENT)


def normalize_principal(principal: str) -> str:
    """One form for all spellings of a name: without case, invisible characters or extra spaces."""
    visible = "".join(each for each in normalize("NFKC", principal) if category(each) != "Cf")
    return " ".join(visible.casefold().split())


def is_oidc_principal(principal: str) -> bool:
    return normalize_principal(principal).startswith(OIDC)


def person_key(principal: str) -> str:
    """A key that is equal for an OIDC user and an API key in their name. Use it to bar or count, never to admit."""
    found = re.fullmatch(rf"{OIDC}(.*?)(#[0-9a-f]{{12}})?", name := normalize_principal(principal))
    return found[1] if found else name


def stream_of(workspace: str) -> str:
    """The name of the stream of a workspace's members, keys, limits and webhooks."""
    return f"workspace_{workspace}"


def _check_new_principal(principal: str) -> str:
    if not normalize_principal(principal):
        raise ValueError("This name is blank. Give a person's or a program's, such as ana@example.com.")
    if is_system_principal(principal):
        raise ValueError("In the log, this is Roundel itself or an agent. Choose another name.")
    if is_oidc_principal(principal):
        raise ValueError(f"Names that begin with {OIDC} are the identity provider's people. Choose another name.")
    if normalize_principal(principal) == ADMIN:
        raise ValueError("In the log, this is whoever has the admin key. Choose another name.")
    return principal


NewPrincipal = Annotated[Principal, AfterValidator(_check_new_principal)]
_Limit = Annotated[int, Field(gt=0, le=1_000_000, strict=True)]


class Limits(StrictContract):
    """A workspace's limits. An omitted limit takes the operator's default, `ROUNDEL_WORKSPACE_` plus its name."""

    active_runs: _Limit | None = None
    """The most runs in the whole deployment that are not queued, paused, sleeping or waiting for a person."""
    open_requests: _Limit | None = None
    """The most requests and event streams that may be open on one gateway."""
    requests_per_second: _Limit | None = None
    """The rate limit on one gateway, and also the size of a burst."""


class NewWorkspace(StrictContract):
    id: Name
    kind: WorkspaceKind = "organization"
    owner: NewPrincipal | None = None
    """The workspace's first member."""
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _personal_has_an_owner(self) -> Self:
        if self.kind == "personal" and self.owner is None:
            raise ValueError("A personal workspace belongs to somebody. Name its `owner`.")
        return self


class Workspace(Contract):
    id: str
    kind: WorkspaceKind = "organization"
    limits: Limits = Limits()


class NewRole(StrictContract):
    role: Role


class NewMember(StrictContract):
    principal: NewPrincipal
    role: Role


class Membership(Contract):
    principal: str
    role: Role
    joined_at: Instant


class NewKey(StrictContract):
    principal: NewPrincipal
    """The person or program that the key belongs to, recorded as the `actor` of its requests."""
    workspace: Name | None = None
    """The key's workspace. By default, that of the request."""
    role: Role | None = None
    """The key's role. By default the member's own, or `member` for a new member."""
    expires_at: AwareDatetime | None = None
    can_delegate: StrictBool = False
    """Whether the key may act for any person, with the header `Roundel-On-Behalf-Of`."""
    promote: StrictBool = True
    """Whether a `role` above the member's own raises the member to it. If false, such a key is refused."""

    @field_validator("expires_at")
    @classmethod
    def _in_utc(cls, instant: Instant | None) -> Instant | None:
        try:
            return instant and instant.astimezone(UTC)
        except OverflowError:
            raise ValueError("This is past the calendar's end. Leave it out for a key that never expires.") from None


class Key(Contract):
    id: str
    principal: str
    workspace: str
    role: Role
    """The key's current role, which follows changes to its member's role."""
    can_delegate: bool = False
    issued_by: tuple[str, ...] = omit_empty(())
    """The admins who made this key, or a key that it came from, and so may hold it. Owners are trusted and omitted."""
    created_at: Instant
    expires_at: Instant | None = None
    revoked_at: Instant | None = None


class IssuedKey(Key):
    key: str
    """The secret key, which is shown only once."""
    promoted_from: Role | None = omit_empty(None)
    """The member's previous role, if this request raised it."""


class NewToken(StrictContract):
    seconds: Annotated[float, Field(ge=1, le=3600, strict=True)] = 900
    """The token's lifetime. It also ends when its key does."""


class RunToken(Contract):
    token: str
    """The secret token, which is shown only once. Pass it as `?token=`."""
    run: str
    expires_at: Instant
