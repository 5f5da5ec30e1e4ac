"""A call that was made or rejected earlier, as the write gate records it."""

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
    """The arguments as first requested, and then as sent if a person changed them."""
    identities: tuple[str, ...] = omit_empty(())
    """The `call_identity` of each entry of `arguments`, before and after validation."""
    unvalidated: bool = omit_empty(False)
    """True if the call was rejected at a breakpoint, before a worker had validated its arguments."""
    time: Instant | None = omit_empty(None)
    sent: bool
    """True if the call was in progress at a fork's starting point. The fork then reuses its outcome without asking."""
    outcome: CallOutcome
    """The call's outcome. `given` is a result supplied to a fork instead of the real one. `edited` is a value that a
    person replaced in a Python workflow, for which `arguments` has the old and the new value.

    `edited` is a value that a person replaced in a Python workflow. `arguments` has it before and after.
    """
    result: Json = Field(default=None, exclude_if=lambda result: result is None)
    excerpt: str | None = omit_empty(None)
    error: Failure | None = omit_empty(None)
    erased: bool = omit_empty(False)
    """True if the call's run was erased. Its arguments, identities and result are then gone."""
