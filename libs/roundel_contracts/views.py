"""What the HTTP API takes and gives."""

from typing import Generic, Literal, TypeAlias, TypeVar

from pydantic import Field, model_validator

from roundel_contracts.base import Authored, Contract, Failure, Instant, Json, Name
from roundel_contracts.conversation import TotalUsage
from roundel_contracts.definitions import Definition, StepKind
from roundel_contracts.events.run import Packet
from roundel_contracts.problems import Flaw
from roundel_contracts.reviews import Decision, Review

T = TypeVar("T")

RunStatus: TypeAlias = Literal["queued", "running", "waiting", "paused", "succeeded", "failed", "cancelled"]
StepStatus: TypeAlias = Literal["running", "waiting", "retrying", "succeeded", "failed", "cancelled"]
HandoffStatus: TypeAlias = Literal[
    "created", "accepted", "running", "blocked", "completed", "rejected", "retry_requested", "cancelled"
]

ENDED = frozenset({"succeeded", "failed", "cancelled"})


class Page(Contract, Generic[T]):
    items: tuple[T, ...]
    next: str | None = None
    """Pass it as `after` for the next page."""


class NewRun(Authored):
    target: Name | None = None
    """The name of a stored definition."""
    definition: dict[str, Json] | None = None
    """In place of `target`: an agent or a team, for this run alone."""
    input: Json = None
    metadata: dict[str, Json] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_thing_to_run(self) -> "NewRun":
        if (self.target is None) == (self.definition is None):
            raise ValueError("Give either `target` or `definition`.")
        return self


class StepView(Contract):
    path: str
    id: str
    kind: StepKind
    name: str
    status: StepStatus
    attempt: int
    input: Json
    output: Json
    error: Failure | None
    started_at: Instant
    ended_at: Instant | None


class Transition(Contract):
    status: HandoffStatus
    at: Instant


class HandoffView(Contract):
    id: str
    source: str
    target: str
    reason: str
    summary: str
    packet: Packet
    status: HandoffStatus
    history: tuple[Transition, ...]


class RetryView(Contract):
    step: str
    attempt: int
    error: Failure
    at: Instant
    due: Instant


class AwaitedPool(Contract):
    """A call that cannot begin until its pool has a worker."""

    pool: str
    step: str
    tool: str


class RunSummary(Contract):
    id: str
    target: str
    thread: str | None = None
    metadata: dict[str, Json]
    started_by: str
    status: RunStatus
    """`waiting` means that nothing can move until a person acts."""
    input: Json
    output: Json
    error: Failure | None
    seq: int
    usage: TotalUsage
    created_at: Instant
    ended_at: Instant | None


class RunView(RunSummary):
    steps: tuple[StepView, ...]
    handoffs: tuple[HandoffView, ...]
    reviews: tuple[Review, ...]
    retries: tuple[RetryView, ...]
    waiting_for: tuple[AwaitedPool, ...] = ()
    """As things stand now, so only in the answer to a `GET` without `at`."""


class Frame(Contract):
    """One event, told for a reader. Fields that are named like secrets are masked."""

    seq: int
    at: Instant
    type: str
    step: str | None
    actor: str
    summary: str
    why: str | None = None
    input: Json = None
    output: Json = None
    decision: Decision | None = None


class StoredDefinition(Contract):
    name: str
    kind: Literal["agent", "team"]
    version: int
    definition: Definition
    stored_at: Instant
    stored_by: str


class DefinitionSet(Authored):
    """Definitions that may refer to each other. All are stored, or none."""

    definitions: tuple[dict[str, Json], ...] = Field(max_length=1000)


class Applied(Contract):
    name: str
    version: int
    changed: bool


class Validation(Contract):
    valid: bool
    errors: tuple[Flaw, ...]
