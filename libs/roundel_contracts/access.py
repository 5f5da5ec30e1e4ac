"""Workspaces, keys and roles."""

from typing import Literal, TypeAlias

from pydantic import AwareDatetime

from roundel_contracts.base import Authored, Contract, Instant, Name, Principal

Role: TypeAlias = Literal["viewer", "reviewer", "member", "admin", "owner"]
"""Each role may do all that those before it may."""

DEFAULT_WORKSPACE = "default"


class Caller(Contract):
    """Who is behind a request, as the gateway found from their key."""

    workspace: str
    principal: str
    traceparent: str = ""


class Workspace(Authored):
    id: Name


class NewKey(Authored):
    principal: Principal
    """Who the key stands for. It is the `actor` of what they do."""
    workspace: Name | None = None
    """By default, the request's."""
    role: Role = "member"
    expires_at: AwareDatetime | None = None


class Key(Contract):
    id: str
    principal: str
    workspace: str
    role: Role
    created_at: Instant
    expires_at: Instant | None = None
    revoked_at: Instant | None = None


class IssuedKey(Key):
    key: str
    """Shown this once."""
