"""Forks, retries, verification, erasure and usage, as the HTTP API takes and gives them."""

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
    """The `seq` of the event to fork from."""
    input: Json = None
    """An input that replaces the run's. It is accepted only before the first answer."""
    message: Json = None
    """A message for the next agent that calls its model."""
    model: Name | None = None
    """A model that replaces that of every agent."""
    definition: dict[str, Json] | None = None
    """A definition that replaces the pinned one of the same name, or the target if it has no name."""
    uses: Annotated[tuple[dict[str, Json], ...], Field(max_length=1000)] = ()
    """Further definitions that replace pinned ones."""
    latest: StrictBool = False
    """If true, the fork uses the workspace's current definitions."""
    tool_result: Json = None
    """The result for the call whose request or outcome is the event `at`. The tool does not run."""
    repeat_writes: StrictBool = False
    """If true, the fork repeats the writes that the parent made after `at`, or that other forks made."""
    metadata: dict[str, Json] | None = None
    """The fork's metadata. By default, the parent's."""

    @model_validator(mode="after")
    def _message_is_not_blank(self) -> "NewFork":
        if self.message is not None and not (self.message.strip() if isinstance(self.message, str) else self.message):
            raise ValueError("Give the message's text.")
        return self

    @property
    def steering(self) -> NewMessage | None:
        return None if self.message is None else NewMessage(content=self.message)


class NewRetry(StrictContract):
    latest: StrictBool = False
    """If true, the retry uses the workspace's current definitions."""
    model: Name | None = None
    """A model that replaces that of every agent."""


class Verification(Contract):
    run: str
    valid: bool
    events: int
    """How many events passed the check."""
    head: str
    """The hash of the last valid event. A copy kept elsewhere proves that none of the events has changed."""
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
    """The services that have not acknowledged the erasure yet. A stopped one does so when it returns."""
    derived: tuple[Derived, ...]


class UsageRow(TotalUsage):
    """The usage of one group of calls. Keys that the report is not grouped by are null."""

    run: str | None = None
    target: str | None = None
    model: str | None = None
    day: str | None = None
    calls: int
    cached_tokens: int
    unpriced: int
    """How many calls had no price, and so are missing from the cost."""


class Rebuilt(Contract):
    service: str
    name: str
    events: int
