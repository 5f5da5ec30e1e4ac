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
"""A personal workspace has one member, its owner."""

DEFAULT_WORKSPACE = "default"

RUNTIME = "roundel"
"""The actor of what no person or agent did."""
ADMIN = "admin"
"""The actor of what was done with the admin key."""
AGENT = "agent:"
"""With its name, the actor of what an agent did."""
OIDC = "oidc:"
"""With their name, the principal of a person who signed in with the identity provider. No key can have one."""


class Identity(Contract):
    """A person, as the identity provider vouches for them."""

    issuer: str
    subject: str
    groups: tuple[str, ...] = ()


class Caller(Contract):
    """Who is behind a request, as the gateway found from their key."""

    workspace: str
    principal: str
    traceparent: str = ""
    role: Role = "viewer"
    via: str | None = None
    """The principal of the key, if that acts for `principal`."""
    identity: Identity | None = omit_empty(None)
    """Set only if the identity provider vouches for this very request."""

    @property
    def actor(self) -> str:
        return f"{self.principal} via {self.via}" if self.via else self.principal


def is_system_principal(principal: str) -> bool:
    return principal == RUNTIME or principal.startswith(AGENT)


def normalize_principal(principal: str) -> str:
    """The same for every spelling of one name."""
    visible = "".join(each for each in normalize("NFKC", principal) if category(each) != "Cf")
    return " ".join(visible.casefold().split())


def is_oidc_principal(principal: str) -> bool:
    return normalize_principal(principal).startswith(OIDC)


def person_key(principal: str) -> str:
    """The same for a person of the provider and a key in their name. Use it to bar or to count, never to admit."""
    found = re.fullmatch(rf"{OIDC}(.*?)(#[0-9a-f]{{12}})?", name := normalize_principal(principal))
    return found[1] if found else name


def stream_of(workspace: str) -> str:
    """Of its members, keys, limits and webhooks."""
    return f"workspace_{workspace}"


def _somebody(principal: str) -> str:
    if not normalize_principal(principal):
        raise ValueError("This name is blank. Give a person's or a program's, such as ana@example.com.")
    if is_system_principal(principal):
        raise ValueError("In the log, this is Roundel itself or an agent. Choose another name.")
    if is_oidc_principal(principal):
        raise ValueError(f"Names that begin with {OIDC} are the identity provider's people. Choose another name.")
    if normalize_principal(principal) == ADMIN:
        raise ValueError("In the log, this is whoever has the admin key. Choose another name.")
    return principal


NewPrincipal = Annotated[Principal, AfterValidator(_somebody)]
_Most = Annotated[int, Field(gt=0, le=1_000_000, strict=True)]


class Limits(StrictContract):
    """One that is left out is the operator's default, `ROUNDEL_WORKSPACE_` and its name."""

    active_runs: _Most | None = None
    """In the whole deployment, not counting those that are queued, paused, sleeping or waiting for a person."""
    open_requests: _Most | None = None
    """Requests and event streams that are open on one gateway."""
    requests_per_second: _Most | None = None
    """On one gateway. As many may come at once."""


class NewWorkspace(StrictContract):
    id: Name
    kind: WorkspaceKind = "organization"
    owner: NewPrincipal | None = None
    """Its first member."""
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _personal_is_somebodys(self) -> Self:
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
    """Who the key stands for. It is the `actor` of what they do."""
    workspace: Name | None = None
    """By default, the request's."""
    role: Role | None = None
    """By default the principal's own, or `member` for one who is new to the workspace."""
    expires_at: AwareDatetime | None = None
    can_delegate: StrictBool = False
    """It may act for any person, with `Roundel-On-Behalf-Of`."""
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
    """As it is now. It changes with its member's."""
    can_delegate: bool = False
    created_at: Instant
    expires_at: Instant | None = None
    revoked_at: Instant | None = None


class IssuedKey(Key):
    key: str
    """Shown this once."""
    promoted_from: Role | None = omit_empty(None)
    """The role that its member had, if this request raised it."""


class NewToken(StrictContract):
    seconds: Annotated[float, Field(ge=1, le=3600, strict=True)] = 900
    """How long it lasts, if its key lasts as long."""


class RunToken(Contract):
    token: str
    """Shown this once. Pass it as `?token=`."""
    run: str
    expires_at: Instant
