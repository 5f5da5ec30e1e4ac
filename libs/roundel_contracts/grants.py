"""Grants: approvals that are remembered for later calls."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Contract, Instant, StrictContract

Scope: TypeAlias = Literal["run", "workspace"]


class Remember(StrictContract):
    scope: Scope = "run"
    seconds: Annotated[float, Field(gt=0, le=366 * 86400, strict=True)] = 86400


class Grant(Contract):
    """A remembered approval, which allows later calls of a tool that would ask under the same rules."""

    id: str
    tool: str
    scope: Scope
    run: str
    """The run in which the approval was given."""
    review: str
    rules: tuple[str, ...]
    """The hashes of the permission rules that asked for the approval."""
    granted_by: str
    created_at: Instant
    expires_at: Instant
    revoked_at: Instant | None = None
