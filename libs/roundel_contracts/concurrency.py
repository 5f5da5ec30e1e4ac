"""A definition's limit on how many of its runs are under way at once."""

from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, StrictContract, one_line

MAX_LIMIT = 1000
MAX_KEY_CHARS = 500
KEY_ROOTS = ("input", "metadata")
"""What the references in a key may begin with."""


class ConcurrencyLimit(StrictContract):
    """A run holds its slot until it ends. Those beyond the limit are queued, and begin in the order of their coming."""

    key: Annotated[str, Field(pattern=one_line(MAX_KEY_CHARS))] | None = None
    """Such as `${input.customer}` or `${metadata.tenant}`: each value has slots of its own. Without it, all share."""
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT, strict=True)]


class RunQueue(Contract):
    """The queue that a run goes through. It is shared by its workspace's runs of this target and key."""

    target: str
    key: str | None = None
    """With its references filled in."""
    limit: int

    @property
    def rule(self) -> str:
        each = "" if self.key is None else f" for {self.key!r}"
        return f"The concurrency_limit of {self.target} is {self.limit}{each}."
