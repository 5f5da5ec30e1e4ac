"""The events of a run's stream. In the commonest, fields that are seldom set are left out until they are."""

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
    """Of the stored definitions. One that was given inline has none."""
    strategies: dict[str, int] = omit_empty({})
    tools: dict[str, ToolSpec] = Field(default_factory=dict)
    attaches: bool = omit_empty(False)
    """Its models get the files in values as attachments. In a run that began under 0.1 they get them as text."""
    budget: Budget | None = omit_empty(None)
    breakpoints: Stops | None = omit_empty(None)
    workspace: str = omit_empty("")
    """For its handoffs, if it can have any."""
    via: str | None = omit_empty(None)
    """The key's own principal, if it acted for the actor."""
    thread: str | None = omit_empty(None)
    previous: str | None = omit_empty(None)
    """The run before it in its thread, whose conversation it continues."""
    queue: RunQueue | None = omit_empty(None)
    """If its target has a `concurrency_limit`."""
    cause: Cause | None = omit_empty(None)
    """If an event trigger started it."""
    forked_from: str | None = omit_empty(None)
    retry_of: str | None = omit_empty(None)
    """The failed or cancelled run that it goes on from. A retry is a fork, so `forked_from` names that run too."""
    history: tuple[Turn, ...] | None = Field(default=None, exclude_if=lambda turns: turns is None)
    """The conversation so far, if its client keeps that. It takes the place of its thread's."""
    shares: SharedTurns | None = omit_empty(None)
    """The turns that are left out of `history`, since an earlier run has them."""
    follows: tuple[str, ...] = omit_empty(())
    """Earlier runs of the very same request, over a protocol that has no idempotency key. They are in its lineage."""


class RunQueued(RunQueue, Payload, type="run.queued"):
    """The run took its place in the queue of its `concurrency_limit`. It does nothing until it is admitted."""


class RunAdmitted(Payload, type="run.admitted"):
    """The run got a slot of its `concurrency_limit`, which it holds to its end."""


class RunPaused(Payload, type="run.paused"):
    """Calls that are open will end, and no more begin."""

    mistake: WorkflowFault | None = omit_empty(None)
    """Set if a Python workflow's code cannot go on. The run resumes by itself when that code changes."""


class RunPinned(Payload, type="run.pinned"):
    """A Python workflow has named these for the first time. The run keeps them to its end, as those of its start."""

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
    """Of a thread's run that gave no answer: its writes, in short, of which the next run is told."""
    compensated: tuple[str, ...] = omit_empty(())
    """The steps whose writes were undone, in that order."""
    adopted: str | None = omit_empty(None)
    """Another run of the same original that had ended just so, if this one wrote nothing. It sets off no trigger."""


class RunSucceeded(RunEnded, type="run.succeeded"):
    """The run ended well."""

    output: Json = None


class RunFailed(RunEnded, type="run.failed"):
    """The run ended in a failure."""

    error: Failure
    output: Json = Field(default=None, exclude_if=lambda output: output is None)
    """What its target had to show for it."""


class RunCancelled(RunEnded, type="run.cancelled"):
    """The run was stopped, and each of its open writes is revoked, settled or recorded as unknown."""

    reason: str


class StepStarted(Payload, type="step.started"):
    """An attempt at a step began."""

    kind: StepKind
    name: str
    member: int | None = Field(default=None, exclude_if=lambda index: index is None)
    """Its index among its team's members. The root step has none."""
    input: Json = None
    """With references filled in. A tool's arguments; a review's message."""
    given: tuple[str, ...] = omit_empty(())
    """The steps whose outputs it sees."""
    attempt: int = 1
    deadline: Instant | None = omit_empty(None)
    effect: str | None = omit_empty(None)
    """For a sub-agent, the call of `task` that it answers."""
    brief: StepDirectives | None = omit_empty(None)


class StepInterrupted(Payload, type="step.interrupted"):
    """The step and all inside it were told to stop. They end once their open writes are accounted for."""

    cause: Failure


class StepSucceeded(Payload, type="step.succeeded"):
    """The step gave its output."""

    output: Json = None
    adopted: str | None = omit_empty(None)
    """Of a `tool:` member whose call did not run: the `effect` of the earlier call whose result this is."""
    replaces: tuple[str, ...] = omit_empty(())
    """After a person's edit: the earlier steps that held the original, and now pass on this output instead."""


class StepFailed(Payload, type="step.failed"):
    """The step failed, and has no attempts left."""

    error: Failure
    output: Json = Field(default=None, exclude_if=lambda output: output is None)
    """What it had to show, such as an answer that missed a gate."""
    adopted: str | None = omit_empty(None)
    """Of a `tool:` member whose call did not run: the `effect` of the earlier call whose failure this is."""


class StepSkipped(Payload, type="step.skipped"):
    """A person had the run go on without this step, or its result."""

    reason: str


class StepCancelled(Payload, type="step.cancelled"):
    """The step stopped because it was told to."""


class RetryScheduled(Payload, type="retry.scheduled"):
    """An attempt failed, and the next begins at `due`."""

    attempt: int
    due: Instant
    error: Failure
    model: str | None = omit_empty(None)
    """Set if only a call of this model is tried again, and not the whole step."""
    review: str | None = omit_empty(None)
    """Set if a person sent the step back."""
    members: tuple[str, ...] = omit_empty(())
    """Set if the team itself goes on, and has this work done again as new steps."""


class GateEvaluated(Payload, type="gate.evaluated"):
    """The step's output was held against a gate."""

    name: str
    metric: str
    value: float | None
    """Null if the output has no such number, which fails."""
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
    """A strategy of the operator's is asked what its team does next; or a Python workflow's code is run on."""

    strategy: str


class StrategyAnswered(Payload, type="strategy.answered"):
    """It has answered. The events that follow are what it said."""

    request_seq: int
    heeded: bool = omit_empty(False)
    """True if a Python workflow's answer is acted on. One that comes while the run is paused is asked for again."""
    patches: tuple[str, ...] = omit_empty(())
    """The `ctx.patched` ids that are true from now on."""
    waived: tuple[int, ...] = omit_empty(())
    """If the workflow has succeeded: the numbers of the steps whose rejections its code caught by name."""
    sagas: tuple[int, ...] = omit_empty(())
    """Its `ctx.saga()` blocks that are open."""


class BudgetHeld(Payload, type="budget.held"):
    """The step's next call waits: for other calls to give back what they reserved, or for a top-up."""

    budget: str
    """The step whose budget it is; empty for the run's."""
    reason: str


class ModelRequested(Payload, type="model.requested"):
    """A model is asked to continue the step's conversation."""

    model: str
    messages: int = omit_empty(0)
    """For a summary, how many of the first messages it is of. Any other prompt holds the whole conversation."""
    tokens: int
    """The prompt's estimated size."""
    settings: ModelSettings | None = omit_empty(None)
    """Left out while they are those of the step's last request."""
    summary_bytes: int | None = omit_empty(None)
    """Set if it asks for a summary of those messages, which it shows in at most so many bytes."""
    rewrites: int = omit_empty(0)
    """Set if it asks for so many other wordings of what is about to be looked up in memory."""
    reserved: Reservation | None = omit_empty(None)
    instead_of: str | None = omit_empty(None)
    """For a fallback, the model that would have been asked if it could answer."""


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
    """The text that had come when the stream broke, or was stopped."""
    retry_after: float | None = omit_empty(None)
    """The seconds that the provider asked to be left alone for."""


class ContextCompressed(Payload, type="context.compressed"):
    """The conversation is now a summary, and its last `kept` messages."""

    method: str
    """`model`, `extractive` or an installed compressor; or `clipping`, where there was nothing to summarise."""
    summary: str
    topics: tuple[str, ...] = ()
    kept: int
    inherited: int = omit_empty(0)
    """How many of its first messages are, or come before, those of the thread's earlier runs."""
    clip_bytes: int | None = omit_empty(None)
    """Results and arguments that it kept are cut to this."""
    task: bool = omit_empty(False)
    """The agent's task goes before the summary, word for word."""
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
    """What it is about. The rule says no more until that changes."""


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
    """Stop after the authorize stage: earlier calls of the turn must finish first, or a person must be asked."""
    earlier: EarlierCall | None = omit_empty(None)
    """Set if the write gate has a person asked, because of this call."""
    rejected: dict[str, Json] = omit_empty({})
    """By identity: arguments of this tool that were rejected at a breakpoint. The worker only validates them."""


class ToolHeld(ToolEvent, type="tool.held"):
    """The call has not run: it waits for the calls before it, or goes back to the write gate."""

    request_seq: int
    identity: str | None = omit_empty(None)
    """Set if validation changed the arguments: the `call_identity` by which the write gate judges the call again."""
    spellings: dict[str, str] = omit_empty({})
    """For the identity of each of the request's `rejected` arguments, their identity once validated."""


class ToolAdmitted(ToolEvent, type="tool.admitted"):
    """The call is allowed, and the run itself carries it out."""

    request_seq: int
    stages: tuple[Stage, ...] = ()


class ToolOutcome(ToolEvent):
    request_seq: int | None = None
    """Null if the call never went to a worker: it was cancelled first, or the agent has no such tool."""
    stages: tuple[Stage, ...] = ()
    note: str | None = omit_empty(None)
    """What the agent is told besides, such as that a person changed the arguments."""
    adopted: str | None = omit_empty(None)
    """Set if nothing ran, as in a fork or after a rejected repeat: the `effect` of the call whose outcome this is."""


class ToolCompleted(ToolOutcome, type="tool.completed"):
    """The call gave its result."""

    result: Json = None
    excerpt: str | None = omit_empty(None)
    """What the model sees of a result that is too long for it."""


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
    """A person is asked."""


class ReviewQueued(ReviewOpened, type="review.queued"):
    """A person will be asked, once the run has fewer reviews pending."""


class ReviewDecided(Payload, Verdict, type="review.decided"):
    """The run took a review's decision."""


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
