"""Workspaces, keys and roles."""

from datetime import UTC
from typing import Literal, TypeAlias, get_args
from unicodedata import category, normalize

from pydantic import AwareDatetime, StrictBool, field_validator

from roundel_contracts.base import Authored, Contract, Instant, Name, Principal

Role: TypeAlias = Literal["viewer", "reviewer", "member", "admin", "owner"]
"""Each role may do all that those before it may."""

RANK = {role: rank for rank, role in enumerate(get_args(Role))}

DEFAULT_WORKSPACE = "default"

RUNTIME = "roundel"
"""The actor of what no person or agent did."""
AGENT = "agent:"
"""With its name, the actor of what an agent did."""


class Caller(Contract):
    """Who is behind a request, as the gateway found from their key."""

    workspace: str
    principal: str
    traceparent: str = ""
    role: Role = "viewer"
    via: str | None = None
    """The principal of the key, if that acts for `principal`."""

    @property
    def actor(self) -> str:
        return f"{self.principal} via {self.via}" if self.via else self.principal


def is_ours(principal: str) -> bool:
    return principal == RUNTIME or principal.startswith(AGENT)


def person(principal: str) -> str:
    """The same for every spelling of one name."""
    visible = "".join(each for each in normalize("NFKC", principal) if category(each) != "Cf")
    return " ".join(visible.casefold().split())


class Workspace(Authored):
    id: Name


class NewKey(Authored):
    principal: Principal
    """Who the key stands for. It is the `actor` of what they do."""
    workspace: Name | None = None
    """By default, the request's."""
    role: Role = "member"
    expires_at: AwareDatetime | None = None
    can_delegate: StrictBool = False
    """It may act for any person, with `Roundel-On-Behalf-Of`."""

    @field_validator("principal")
    @classmethod
    def _not_ours(cls, principal: str) -> str:
        if is_ours(principal):
            raise ValueError("In the log, this is Roundel itself or an agent. Choose another name.")
        return principal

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
    can_delegate: bool = False
    created_at: Instant
    expires_at: Instant | None = None
    revoked_at: Instant | None = None


class IssuedKey(Key):
    key: str
    """Shown this once."""
