"""A call that was made or refused before, as the write gate knows it."""

from typing import Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Contract, Failure, Instant, Json, omit_empty

CallOutcome: TypeAlias = Literal["completed", "failed", "unknown", "pending", "rejected", "given", "edited"]


class EarlierCall(Contract):
    """A write that was sent in a run's lineage, a call that a person rejected there, or a value that one edited."""

    run: str
    effect: str
    key: str
    """The idempotency key."""
    step: str
    tool: str
    arguments: tuple[Json, ...]
    """As they were first asked for, and as they were sent if a person changed them."""
    identities: tuple[str, ...] = omit_empty(())
    """The `call_identity` of each of those, before and after validation."""
    unvalidated: bool = omit_empty(False)
    """True if it was rejected at a breakpoint, before a worker had validated its arguments."""
    time: Instant | None = omit_empty(None)
    sent: bool
    """True if it was under way at the point of a fork, which then takes its outcome unasked."""
    outcome: CallOutcome
    """`given` is a result that a fork was given in the place of the real one, for any call.

    `edited` is a value that a person replaced in a Python workflow. `arguments` has it before and after.
    """
    result: Json = Field(default=None, exclude_if=lambda result: result is None)
    excerpt: str | None = omit_empty(None)
    error: Failure | None = omit_empty(None)
