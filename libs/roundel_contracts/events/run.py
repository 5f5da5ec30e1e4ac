"""The events of a run's stream. The commonest events omit empty fields, to keep the log small."""

from typing import Literal, TypeAlias

from pydantic import Field

from roundel_contracts.activations import WorkflowFault
from roundel_contracts.base import Failure, Instant, Json, omit_empty
from roundel_contracts.breakpoints import Stops
from roundel_contracts.budgets import Budget, Reservation
from roundel_contracts.concurrency import RunQueue
from roundel_contracts.conversation import (
    AssistantMessage,
    SharedTurns,
    Spent,
    Stage,
    ToolSpec,
    TotalUsage,
    Turn,
    Usage,
)
from roundel_contracts.definitions import Definition, StepKind
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events.payload import Payload
from roundel_contracts.events.triggers import Cause
from roundel_contracts.handoffs import Packet, StepDirectives
from roundel_contracts.models import ModelSettings
from roundel_contracts.reviews import Approval, Review, Verdict


class RunStarted(Payload, type="run.started"):
    """A run was accepted. It keeps these definitions, strategies and tool schemas to its end."""

    target: str
    input: Json = None
    metadata: dict[str, Json] = Field(default_factory=dict)
    definitions: dict[str, Definition]
    versions: dict[str, int] = omit_empty({})
    """The version of each stored definition. An inline definition has none."""
    strategies: dict[str, int] = omit_empty({})
    tools: dict[str, ToolSpec] = Field(default_factory=dict)
    attaches: bool = omit_empty(False)
    """True if models get the files in values as attachments. In a run that began under 0.1 they get text."""
    budget: Budget | None = omit_empty(None)
    breakpoints: Stops | None = omit_empty(None)
    workspace: str = omit_empty("")
    """The run's workspace, recorded only if the run can have handoffs."""
    via: str | None = omit_empty(None)
    """The key's own principal, if the key acted on behalf of the actor."""
    thread: str | None = omit_empty(None)
    previous: str | None = omit_empty(None)
    """The previous run of the thread, whose conversation this run continues."""
    queue: RunQueue | None = omit_empty(None)
    """The run's queue, if its target has a `concurrency_limit`."""
    cause: Cause | None = omit_empty(None)
    """The chain of triggers that led to the run, if an event trigger started it."""
    forked_from: str | None = omit_empty(None)
    retry_of: str | None = omit_empty(None)
    """The failed or cancelled run that this one retries. A retry is a fork, so `forked_from` names it too."""
    retriers: tuple[str, ...] = omit_empty(())
    """Who asked for this retry, then any key that acted for them. The event's actor and `via` are the original's."""
    history: tuple[Turn, ...] | None = Field(default=None, exclude_if=lambda turns: turns is None)
    """The conversation so far, if the client keeps it. It replaces the thread's conversation."""
    shares: SharedTurns | None = omit_empty(None)
    """The turns that are left out of `history`, since an earlier run has them."""
    follows: tuple[str, ...] = omit_empty(())
    """Earlier runs of an identical request over a protocol without idempotency keys. They join the lineage."""


class RunQueued(RunQueue, Payload, type="run.queued"):
    """The run took its place in the queue of its `concurrency_limit`. It does nothing until it is admitted."""


class RunAdmitted(Payload, type="run.admitted"):
    """The run got a slot of its `concurrency_limit`, which it holds to its end."""


class RunPaused(Payload, type="run.paused"):
    """The run was paused. Open calls finish, and no new ones start."""

    mistake: WorkflowFault | None = omit_empty(None)
    """The fault, if a Python workflow's code cannot continue. The run resumes by itself when the code changes."""


class RunPinned(Payload, type="run.pinned"):
    """A Python workflow used these definitions and tools for the first time. The run keeps them to its end."""

    definitions: dict[str, Definition] = omit_empty({})
    versions: dict[str, int] = omit_empty({})
    strategies: dict[str, int] = omit_empty({})
    tools: dict[str, ToolSpec] = omit_empty({})


class RunResumed(Payload, type="run.resumed"):
    """The run goes on after a pause."""


class RunRestored(Payload, type="run.restored"):
    """The run was open when Postgres was restored. Its writes may have happened already, so each asks."""


class RunEnded(Payload):
    usage: TotalUsage
    spent: tuple[Spent, ...] = omit_empty(())
    writes: tuple[str, ...] = omit_empty(())
    """A summary of the writes of a thread's run that gave no answer, for the thread's next run."""
    compensated: tuple[str, ...] = omit_empty(())
    """The steps whose writes were undone, in that order."""
    adopted: str | None = omit_empty(None)
    """Another fork of the same original with the same ending, if this run wrote nothing. No trigger then fires."""


class RunSucceeded(RunEnded, type="run.succeeded"):
    """The run succeeded."""

    output: Json = None


class RunFailed(RunEnded, type="run.failed"):
    """The run failed."""

    error: Failure
    output: Json = Field(default=None, exclude_if=lambda output: output is None)
    """The target's partial output."""


class RunCancelled(RunEnded, type="run.cancelled"):
    """The run was stopped, and each of its open writes is revoked, settled or recorded as unknown."""

    reason: str


class StepStarted(Payload, type="step.started"):
    """An attempt at a step began."""

    kind: StepKind
    name: str
    member: int | None = Field(default=None, exclude_if=lambda index: index is None)
    """The step's index among its team's members. The root step has none."""
    input: Json = None
    """The step's input with references resolved: for a tool its arguments, and for a review its message."""
    given: tuple[str, ...] = omit_empty(())
    """The steps whose outputs this step receives."""
    attempt: int = 1
    deadline: Instant | None = omit_empty(None)
    effect: str | None = omit_empty(None)
    """The `task` call that started the step, if it is a sub-agent."""
    brief: StepDirectives | None = omit_empty(None)


class StepInterrupted(Payload, type="step.interrupted"):
    """The step and its inner steps were told to stop. They end once their open writes are accounted for."""

    cause: Failure


class StepSucceeded(Payload, type="step.succeeded"):
    """The step gave its output."""

    output: Json = None
    adopted: str | None = omit_empty(None)
    """The `effect` of the earlier call whose result was reused, if this `tool:` member's call did not run."""
    replaces: tuple[str, ...] = omit_empty(())
    """The earlier steps that held the value which a person edited, and which now pass on this output instead."""


class StepFailed(Payload, type="step.failed"):
    """The step failed, and has no attempts left."""

    error: Failure
    output: Json = Field(default=None, exclude_if=lambda output: output is None)
    """The step's partial output, such as an answer that failed a gate."""
    adopted: str | None = omit_empty(None)
    """The `effect` of the earlier call whose failure was reused, if this `tool:` member's call did not run."""


class StepSkipped(Payload, type="step.skipped"):
    """A person skipped the step, or discarded its result."""

    reason: str


class StepCancelled(Payload, type="step.cancelled"):
    """The step stopped because it was told to."""


class RetryScheduled(Payload, type="retry.scheduled"):
    """An attempt failed, and the next begins at `due`."""

    attempt: int
    due: Instant
    error: Failure
    model: str | None = omit_empty(None)
    """The model, if only its call is retried and not the whole step."""
    review: str | None = omit_empty(None)
    """The review in which a person sent the step back, if one did."""
    members: tuple[str, ...] = omit_empty(())
    """The members whose work is redone as new steps, if the team itself continues."""


class GateEvaluated(Payload, type="gate.evaluated"):
    """The step's output was checked against a quality gate."""

    name: str
    metric: str
    value: float | None
    """The measured value. Null if the output has no such number, which fails the gate."""
    min: float | None
    max: float | None
    required: bool
    passed: bool


class PlanCreated(Payload, type="plan.created"):
    """A pipeline has a plan, which its reviewer will now judge."""

    id: str
    version: int
    steps: tuple[dict[str, Json], ...]


class StrategyRequested(Payload, type="strategy.requested"):
    """A custom strategy, or a Python workflow's code, was asked for its next decision."""

    strategy: str


class StrategyAnswered(Payload, type="strategy.answered"):
    """The strategy or workflow answered. The following events carry out its decision."""

    request_seq: int
    heeded: bool = omit_empty(False)
    """True if a Python workflow's answer was applied. An answer during a pause is requested again."""
    patches: tuple[str, ...] = omit_empty(())
    """The `ctx.patched` ids that are true from now on."""
    waived: tuple[int, ...] = omit_empty(())
    """The numbers of the steps whose rejections the code caught by name, once the workflow has succeeded."""
    sagas: tuple[int, ...] = omit_empty(())
    """The workflow's open `ctx.saga()` blocks."""


class BudgetHeld(Payload, type="budget.held"):
    """The step's next call waits for a top-up, or for other calls to release their reservations."""

    budget: str
    """The path of the step that has the budget, or empty for the run's budget."""
    reason: str


class ModelRequested(Payload, type="model.requested"):
    """A model is asked to continue the step's conversation."""

    model: str
    messages: int = omit_empty(0)
    """How many leading messages to summarise. Any other request sends the whole conversation."""
    tokens: int
    """The prompt's estimated size."""
    settings: ModelSettings | None = omit_empty(None)
    """The model's settings, omitted if they equal those of the step's last request."""
    summary_bytes: int | None = omit_empty(None)
    """The most bytes in which the messages are shown, if the request is for a summary."""
    rewrites: int = omit_empty(0)
    """How many other wordings of a memory query are requested, if that is the request's purpose."""
    reserved: Reservation | None = omit_empty(None)
    instead_of: str | None = omit_empty(None)
    """The unavailable model that this one replaces, if it is a fallback."""


class ModelOutcome(Payload):
    request_seq: int
    model: str
    provider: str | None = None
    usage: Usage = Field(default_factory=Usage)


class ModelCompleted(ModelOutcome, type="model.completed"):
    """The model answered."""

    message: AssistantMessage


class ModelFailed(ModelOutcome, type="model.failed"):
    """The model gave no usable answer."""

    error: Failure
    partial: str | None = omit_empty(None)
    """The text received before the stream broke or was stopped."""
    retry_after: float | None = omit_empty(None)
    """The seconds that the provider asked to wait before a retry."""


class ContextCompressed(Payload, type="context.compressed"):
    """The conversation is now a summary, and its last `kept` messages."""

    method: str
    """`model`, `extractive` or an installed compressor; or `clipping`, where there was nothing to summarise."""
    summary: str
    topics: tuple[str, ...] = ()
    kept: int
    inherited: int = omit_empty(0)
    """How many leading messages belong to the thread's earlier runs, or precede those that do."""
    clip_bytes: int | None = omit_empty(None)
    """The size to which the kept results and arguments are truncated."""
    task: bool = omit_empty(False)
    """True if the agent's task precedes the summary verbatim."""
    replies: int
    """How many of the model's replies the summary stands for."""
    messages_before: int
    messages_after: int
    tokens_before: int
    tokens_after: int
    ratio: float
    """The share of the tokens that was removed."""


Severity: TypeAlias = Literal["critical", "warning", "info"]


class ReminderIssued(Payload, type="reminder.issued"):
    """A note was added to the conversation."""

    rule: str
    severity: Severity
    text: str
    key: str
    """The reminder's subject. The rule stays silent until this key changes."""


class MessageEvent(Payload):
    id: str


class MessageReceived(MessageEvent, type="message.received"):
    """Someone steers the run. If the event has a step, the message is for that step or an agent inside it."""

    content: Json
    priority: int
    cancellable: bool


class MessageDelivered(MessageEvent, type="message.delivered"):
    """The message was added to this step's conversation."""


class MessageRefused(MessageEvent, type="message.refused"):
    """No agent is left to read the message."""

    reason: str


class MessageWithdrawn(MessageEvent, type="message.withdrawn"):
    """The message was taken back before any agent read it."""


class ToolEvent(Payload):
    effect: str
    """The call's id and idempotency key. Later attempts of a `tool:` member keep the key of the first."""
    tool: str


class ToolRequested(ToolEvent, type="tool.requested"):
    """A call is sent to the tool pipeline. One that had to wait is requested again, as the same `effect`."""

    arguments: Json
    approval: Approval | None = omit_empty(None)
    check_only: bool = omit_empty(False)
    """If true, the call stops after the authorize stage, to wait for earlier calls or for a person."""
    earlier: EarlierCall | None = omit_empty(None)
    """The earlier call because of which the write gate asks a person."""
    rejected: dict[str, Json] = omit_empty({})
    """This tool's arguments that were rejected at a breakpoint, by identity. The worker only validates them."""


class ToolHeld(ToolEvent, type="tool.held"):
    """The call has not run: it waits for the calls before it, or goes back to the write gate."""

    request_seq: int
    identity: str | None = omit_empty(None)
    """The new `call_identity` for the write gate to judge, if validation changed the arguments."""
    spellings: dict[str, str] = omit_empty({})
    """Maps the identity of each of the request's `rejected` arguments to its identity after validation."""


class ToolAdmitted(ToolEvent, type="tool.admitted"):
    """The call is allowed, and the run itself carries it out."""

    request_seq: int
    stages: tuple[Stage, ...] = ()


class ToolOutcome(ToolEvent):
    request_seq: int | None = None
    """The `seq` of the request. Null if the call was cancelled first, or the agent has no such tool."""
    stages: tuple[Stage, ...] = ()
    note: str | None = omit_empty(None)
    """An extra note for the agent, such as that a person changed the arguments."""
    adopted: str | None = omit_empty(None)
    """The `effect` of the call whose outcome was reused, if nothing ran, as in a fork or after a rejected repeat."""


class ToolCompleted(ToolOutcome, type="tool.completed"):
    """The call gave its result."""

    result: Json = None
    excerpt: str | None = omit_empty(None)
    """The shortened result that the model sees, if it does not see all of it."""


class ToolFailed(ToolOutcome, type="tool.failed"):
    """The call ended without a result."""

    error: Failure


class ReviewOpened(Payload, Review):
    effect: str | None = None
    """The tool call that waits for the answer."""
    request_seq: int | None = None
    stages: tuple[Stage, ...] = ()

    def review(self) -> Review:
        return Review(**{name: getattr(self, name) for name in Review.model_fields})


class ReviewRequested(ReviewOpened, type="review.requested"):
    """A review was opened for a person."""


class ReviewQueued(ReviewOpened, type="review.queued"):
    """A person will be asked, once the run has fewer reviews pending."""


class ReviewDecided(Payload, Verdict, type="review.decided"):
    """The run applied a review's decision."""


class ReviewWithdrawn(Payload, type="review.withdrawn"):
    """The question no longer needs an answer."""

    id: str
    reason: str


class HandoffEvent(Payload):
    id: str


class HandoffCreated(HandoffEvent, type="handoff.created"):
    """Work passes from `source` to `target`, both step paths."""

    source: str
    target: str
    reason: str
    summary: str
    packet: Packet


class HandoffAccepted(HandoffEvent, type="handoff.accepted"):
    """The target's input could be put together."""


class HandoffRejected(HandoffEvent, type="handoff.rejected"):
    """The target's input could not be put together."""

    reason: str


class HandoffStarted(HandoffEvent, type="handoff.started"):
    """The target is at work, for the first time or again."""


class HandoffBlocked(HandoffEvent, type="handoff.blocked"):
    """The target waits for a person."""


class HandoffRetryRequested(HandoffEvent, type="handoff.retry_requested"):
    """The target failed, and will try again."""


class HandoffCompleted(HandoffEvent, type="handoff.completed"):
    """The target ended its work."""

    success: bool


class HandoffCancelled(HandoffEvent, type="handoff.cancelled"):
    """The target was stopped."""
