"""Standing approvals."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Contract, Instant, StrictContract

Scope: TypeAlias = Literal["run", "workspace"]


class Remember(StrictContract):
    scope: Scope = "run"
    seconds: Annotated[float, Field(gt=0, le=366 * 86400, strict=True)] = 86400


class Grant(Contract):
    """Lets calls of a tool go ahead that would have asked for the same reasons."""

    id: str
    tool: str
    scope: Scope
    run: str
    """The run in which it was given."""
    review: str
    rules: tuple[str, ...]
    """The digests of the permission rules that had asked."""
    granted_by: str
    created_at: Instant
    expires_at: Instant
    revoked_at: Instant | None = None
