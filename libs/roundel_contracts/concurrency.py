"""A definition's limit on concurrent runs."""

from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, StrictContract, one_line

MAX_LIMIT = 1000
MAX_KEY_CHARS = 500
KEY_ROOTS = ("input", "metadata")
"""The names that references in a concurrency key may begin with."""


class ConcurrencyLimit(StrictContract):
    """A limit on concurrent runs. A run holds its slot until it ends, and further runs queue in order."""

    key: Annotated[str, Field(pattern=one_line(MAX_KEY_CHARS))] | None = None
    """A template, such as `${input.customer}`, each of whose values has its own slots. By default, all runs share them.
    """
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT, strict=True)]


class RunQueue(Contract):
    """The queue that a run goes through. It is shared by its workspace's runs of this target and key."""

    target: str
    key: str | None = None
    """The concurrency key, with its references resolved."""
    limit: int

    @property
    def rule(self) -> str:
        each = "" if self.key is None else f" for {self.key!r}"
        return f"The concurrency_limit of {self.target} is {self.limit}{each}."
