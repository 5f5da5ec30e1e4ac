"""What can be done with a run's log: fork or retry it, verify it, erase it, and add up what it cost."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.base import Contract, Instant, Json, Name, StrictContract, omit_empty
from roundel_contracts.checkpoints import Checkpoint
from roundel_contracts.conversation import TotalUsage
from roundel_contracts.events.erasures import Derived
from roundel_contracts.views import NewMessage

Grouping: TypeAlias = Literal["run", "target", "model", "day"]


class NewFork(StrictContract):
    at: Annotated[int, Field(ge=1, lt=2**31, strict=True)]
    """The `seq` to go on from."""
    input: Json = None
    """In the place of the run's. Only at a point where nothing has been answered yet."""
    message: Json = None
    """For the next agent that asks its model."""
    model: Name | None = None
    """For every agent."""
    definition: dict[str, Json] | None = None
    """In the place of the pinned one of its name; with no name, of the target's."""
    uses: Annotated[tuple[dict[str, Json], ...], Field(max_length=1000)] = ()
    """More of those."""
    latest: StrictBool = False
    """Take the workspace's definitions as they are today."""
    tool_result: Json = None
    """For the call whose request or outcome is the event `at`. The tool does not run."""
    repeat_writes: StrictBool = False
    """Make the writes again that the parent made after `at`, or that other forks have made."""
    metadata: dict[str, Json] | None = None
    """By default, the parent's."""

    @model_validator(mode="after")
    def _a_message_says_something(self) -> "NewFork":
        if self.message is not None and not (self.message.strip() if isinstance(self.message, str) else self.message):
            raise ValueError("Give the message's text.")
        return self

    @property
    def steering(self) -> NewMessage | None:
        return None if self.message is None else NewMessage(content=self.message)


class NewRetry(StrictContract):
    latest: StrictBool = False
    """Take the workspace's definitions as they are today."""
    model: Name | None = None
    """For every agent."""


class Verification(Contract):
    run: str
    valid: bool
    events: int
    """How many were found sound."""
    head: str
    """The hash of the last of those. Keep it elsewhere, and it vouches for all of them."""
    erased: bool = False
    first_bad: int | None = None
    """The `seq` of the first event that is changed or missing."""
    reason: str | None = None
    checkpoint: Checkpoint | None = omit_empty(None)
    """The checkpoint that has signed the `head`. It proves something only to whoever knows its public key."""


class Erasure(Contract):
    run: str
    status: Literal["pending", "done"]
    requested_by: str
    requested_at: Instant
    waiting_for: tuple[str, ...]
    """The services that have yet to acknowledge it. They do so when they are back."""
    derived: tuple[Derived, ...]


class UsageRow(TotalUsage):
    """The keys that it is not grouped by are null."""

    run: str | None = None
    target: str | None = None
    model: str | None = None
    day: str | None = None
    calls: int
    cached_tokens: int
    unpriced: int
    """The calls whose tokens had no price, and so are not in the cost."""


class Rebuilt(Contract):
    service: str
    name: str
    events: int
