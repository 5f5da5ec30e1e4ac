"""Runs, steps and definitions, as the HTTP API takes and gives them."""

from typing import Annotated, Generic, Literal, TypeAlias, TypeVar

from pydantic import Field, field_validator, model_validator

from roundel_contracts.attachments import Attachment
from roundel_contracts.base import (
    PRINCIPAL_PATTERN,
    Contract,
    Failure,
    Instant,
    Json,
    Name,
    StrictContract,
    omit_empty,
    with_hint,
)
from roundel_contracts.breakpoints import Breakpoints
from roundel_contracts.budgets import Budget
from roundel_contracts.conversation import MessageSource, ToolCall, TotalUsage, Usage
from roundel_contracts.definitions import Definition, DefinitionKind, StepKind
from roundel_contracts.handoffs import Packet
from roundel_contracts.origins import Origin, ProjectFiles
from roundel_contracts.problems import Flaw
from roundel_contracts.reviews import Decision, Review

T = TypeVar("T")

RunStatus: TypeAlias = Literal["queued", "running", "waiting", "sleeping", "paused", "succeeded", "failed", "cancelled"]
StepStatus: TypeAlias = Literal["running", "waiting", "retrying", "succeeded", "failed", "skipped", "cancelled"]
HandoffStatus: TypeAlias = Literal[
    "created", "accepted", "running", "blocked", "completed", "rejected", "retry_requested", "cancelled"
]
MessageStatus: TypeAlias = Literal["pending", "delivered", "refused", "withdrawn"]
SubagentStatus: TypeAlias = Literal["pending", "running", "completed", "failed", "timeout", "cancelled"]

THREAD_PATTERN = PRINCIPAL_PATTERN
STEP_PATTERN = with_hint(r"^[A-Za-z0-9_/-]{1,2000}$", "Give a step's path, such as audit/scan.")

WHAT_A_DEFINITION_HOLDS = "Give an agent's `prompt` and `tools`, or a team's `strategy` and `members`."

ENDED = frozenset({"succeeded", "failed", "cancelled"})
RETRYABLE = ENDED - {"succeeded"}
AT_REST = ENDED | {"waiting", "paused"}
"""The statuses in which a run does nothing more until a person acts."""


class Page(Contract, Generic[T]):
    items: tuple[T, ...]
    next: str | None = Field(default=None, description="Pass it as `after` for the next page.")


def _is_blank(content: Json) -> bool:
    return content is None or content == [] or (isinstance(content, str) and not content.strip())


class NewRun(StrictContract):
    target: Name | None = None
    """The name of a stored definition."""
    version: Annotated[int, Field(ge=1, lt=2**31, strict=True)] | None = omit_empty(None)
    """The target's version. By default, the latest. Definitions that it uses are always the latest."""
    definition: dict[str, Json] | None = None
    """An inline agent or team for this run alone, instead of `target`."""
    uses: Annotated[tuple[dict[str, Json], ...], Field(max_length=1000)] = ()
    """More definitions for this run alone, which `definition` may name."""
    input: Json = None
    metadata: dict[str, Json] = Field(default_factory=dict)
    budget: Budget | None = None
    breakpoints: Breakpoints | None = None
    thread: Annotated[str, Field(pattern=THREAD_PATTERN)] | None = None
    """The run's thread. Runs of one thread continue one conversation, one at a time."""
    on_busy: Literal["queue", "reject", "steer"] = "queue"
    """What to do if the thread has an open run: wait behind it, be refused, or send it `input` as a message."""

    @model_validator(mode="after")
    def _one_thing_to_run(self) -> "NewRun":
        if (self.target is None) == (self.definition is None):
            raise ValueError("Give either `target` or `definition`.")
        if self.definition == {}:
            raise ValueError(f"`definition` is empty. {WHAT_A_DEFINITION_HOLDS}")
        if self.version and self.target is None:
            raise ValueError("`version` goes with `target`.")
        if self.uses and self.definition is None:
            raise ValueError("`uses` goes with `definition`.")
        if self.on_busy == "steer" and _is_blank(self.input):
            raise ValueError("To steer, give the message as `input`.")
        return self


class NewMessage(StrictContract):
    content: Json
    """The message: text, or any JSON value, with attachments at any depth."""
    priority: Annotated[int, Field(ge=0, le=10, strict=True)] = 5
    """Messages with a higher priority are delivered first."""
    step: Annotated[str, Field(pattern=STEP_PATTERN)] | None = None
    """The step to deliver to. By default, the next agent that calls its model, not counting sub-agents."""
    cancellable: bool = True
    """Whether the message can be withdrawn until it is delivered."""

    @field_validator("content")
    @classmethod
    def _not_blank(cls, content: Json) -> Json:
        if _is_blank(content):
            raise ValueError("Give the message's text.")
        return content


class MessageView(Contract):
    id: str
    content: Json
    priority: int
    cancellable: bool
    step: str | None
    """The step that the message is for, or after delivery the step that received it."""
    status: MessageStatus = "pending"
    reason: str | None = None
    """The reason why the message was refused."""
    sent_by: str
    at: Instant


class SubagentView(Contract):
    agent: str
    parent: str
    step: str | None
    """The sub-agent's step, or null while it is pending."""
    status: SubagentStatus


class ThreadMessage(Contract):
    """A message of a thread as it was first said, whatever was summarised since."""

    run: str
    role: Literal["user", "assistant", "tool"]
    text: str
    images: tuple[str, ...] = ()
    """The URL of each image."""
    attachments: tuple[Attachment, ...] = omit_empty(())
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    source: MessageSource | None = omit_empty(None)
    """The message's origin, if it has the role `user` and is not what the run's starter wrote."""
    sent_by: str | None = omit_empty(None)
    """Who sent a `steering` message."""


class StepView(Contract):
    path: str
    id: str
    kind: StepKind
    name: str
    status: StepStatus
    attempt: int
    input: Json
    output: Json
    success: bool | None
    """Whether the step succeeded, or null until it has ended."""
    confidence: float | None
    """The confidence that the step's output states, if any."""
    duration: float | None
    """The step's duration in seconds. A fork or a retry does not count the time between it and its parent."""
    error: Failure | None
    members: tuple[str, ...]
    """The paths of the step's inner steps."""
    started_at: Instant
    ended_at: Instant | None
    source: str | None = None
    """The place in a Python workflow that requested the step, such as `workflows/dispute.py:14`."""


class Transition(Contract):
    status: HandoffStatus
    at: Instant


class HandoffView(Contract):
    id: str
    run: str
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
    model: str | None = None
    """The model, if only its call was retried and not the whole step."""


class AwaitedPool(Contract):
    """A call that cannot begin until its pool has a worker."""

    pool: str
    step: str
    tool: str


class Wait(Contract):
    """What a step of a sleeping run waits for: a timer that is `due`, or a `signal`."""

    step: str
    due: Instant | None = omit_empty(None)
    signal: str | None = omit_empty(None)
    key: str | None = omit_empty(None)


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
    forked_from: str | None = None
    retry_of: str | None = None
    retried_by: str | None = None
    """The run that retried this one. A `GET` with `at` omits it, since it is not part of the run's log."""
    erased: bool = False
    """True if the run is erased, so that only its target, status, usage and times remain."""
    sleeping_for: tuple[Wait, ...] = omit_empty(())
    """A sleeping run's five oldest waits for signals, and its next five timers."""


class RunView(RunSummary):
    steps: tuple[StepView, ...]
    handoffs: tuple[HandoffView, ...]
    reviews: tuple[Review, ...]
    retries: tuple[RetryView, ...]
    messages: tuple[MessageView, ...]
    subagents: tuple[SubagentView, ...]
    queued_for: Failure | None = None
    """Why the run is queued: `concurrency_limit`, or `thread_busy` behind an earlier run of its thread."""
    paused_for: Failure | None = None
    """The fault in a Python workflow's code that paused the run: `workflow_changed` or `workflow_bug`."""
    compensated: tuple[str, ...] = ()
    """The steps whose writes have been undone, in that order."""
    waiting_for: tuple[AwaitedPool, ...] = ()
    """The calls whose pools have no worker now. A `GET` with `at` omits them."""


class Frame(Contract):
    """One event, summarised for a timeline. Fields that are named like secrets are masked."""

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
    usage: Usage | None = None
    """The tokens and cost, if the event is a model call."""


class StoredDefinition(Contract):
    name: str
    kind: DefinitionKind
    version: int
    definition: Definition
    stored_at: Instant
    stored_by: str
    origin: Origin | None = omit_empty(None)
    """The project file that this version was stored from."""
    retired: bool = omit_empty(False)
    """True if that file has gone, so that its trigger starts no runs."""
    edited_from: Origin | None = omit_empty(None)
    """The `origin` of the last earlier version that has one, if this version has none."""
    plugin: str | None = omit_empty(None)
    """The plugin that provides the definition, which can then be neither changed nor deleted."""


class DefinitionSet(StrictContract):
    """Definitions that may refer to each other. All are stored, or none."""

    definitions: tuple[dict[str, Json], ...] = Field(max_length=1000)
    project: ProjectFiles | None = None
    """The definitions' project. If given, its triggers that have lost their files are retired."""


class StrategyView(Contract):
    name: str
    description: str
    version: int
    built_in: bool = True
    least: int = 0
    most: int | None = None
    """The most `members` that the strategy accepts, as `least` is the fewest."""
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    """The optional keys that the strategy accepts, as `needs` lists the required ones."""


class Applied(Contract):
    name: str
    version: int
    changed: bool
    retired: bool = omit_empty(False)
    """True for a workflow that was not sent, and whose trigger was retired because the project has no file for it."""
    replaced_edit: bool = omit_empty(False)
    """True if a project's file took the place of an edit, which is now the version before this one."""
    kept: Literal["edit", "deletion"] | None = omit_empty(None)
    """The edit or deletion that `roundel dev` kept in force, because it is newer than the file."""


class Validation(Contract):
    valid: bool
    errors: tuple[Flaw, ...]
