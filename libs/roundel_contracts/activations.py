"""Activations of a Python workflow: its code is told how its steps have ended, and says what it asks for next.

Steps are numbered from 0, in the order in which the code asked for them.
"""

from hashlib import sha256
from typing import Literal, TypeAlias

from roundel_contracts.base import Contract, Failure, Instant, Json, omit_empty
from roundel_contracts.conversation import AssistantMessage, Message, ToolSpec, Usage
from roundel_contracts.models import ModelCard
from roundel_contracts.policies import Policy

CommandKind: TypeAlias = Literal["call", "run", "review", "sleep", "wait", "step", "model", "undo"]


class RequestedStep(Contract):
    """A step that a workflow's code has asked for. The code must ask for the same whenever it is run again."""

    what: str
    """Such as `call refund`."""
    digest: str
    """Of all that it was given."""
    where: str
    """The file and the line."""
    sagas: tuple[int, ...] = omit_empty(())
    """The `ctx.saga()` blocks around it."""
    keeps_original: bool = omit_empty(False)
    """Of a review: True if the code may go on to use the value that it shows, besides the one that it is given."""


class FrameworkModel(Contract):
    """The model object of a `durable` agent. The workflow's worker makes its requests."""

    name: str
    """The provider's name for it."""
    provider: str
    base_url: str | None = omit_empty(None)
    max_output_tokens: int | None = omit_empty(None)
    card: ModelCard | None = omit_empty(None)
    """What Roundel knows of it, such as its price."""


class PromptChange(Contract):
    """The input of a `durable` agent's model request: how it differs from the one before, so no message is repeated."""

    after: int | None = None
    """The number of that earlier step."""
    kept: int = 0
    """How many it keeps of that step's messages, with its answer as the last."""
    messages: tuple[Message, ...] = ()
    system: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    """This and `system` are None if they are as before."""


class FrameworkAnswer(Contract):
    """What the model of a `durable` agent said. The framework's own form of it is the message's `opaque`."""

    message: AssistantMessage
    usage: Usage


class Command(Contract):
    """A step that is to begin."""

    kind: CommandKind
    name: str
    asked: RequestedStep
    input: Json = None
    value: Json = None
    """What a review shows."""
    policy: Policy | None = None
    timeout_seconds: float | None = None
    output_schema: dict[str, Json] | None = None
    """What an agent must answer with, or a reviewer's edit must fit. A review with none cannot be edited."""
    documents: tuple[dict[str, Json], ...] = ()
    """The definitions of a target that was built in Python."""
    guarded_by: tuple[int, ...] = ()
    """The steps before it that were not approved, or were cancelled, and that the code has not named."""
    after_giving_up: bool = False
    """True if the code has cancelled the same step before, which may have written all the same."""
    own_tool: ToolSpec | None = omit_empty(None)
    """Set if a `durable` agent's model chose the call, and the tool is that agent's."""
    own_model: FrameworkModel | None = omit_empty(None)

    @property
    def needs_a_pin(self) -> bool:
        return self.kind in ("call", "run") and self.own_tool is None


class StepEnding(Contract):
    """How a step ended."""

    number: int
    at: Instant
    output: Json = None
    error: Failure | None = omit_empty(None)
    rejected: bool = omit_empty(False)
    """True if that is because a person did not approve something."""
    guards: bool = omit_empty(False)
    """True if it is, or holds, a review that was not approved."""
    note: str | None = omit_empty(None)
    """What a `durable` agent's model is told besides, such as that a person changed the arguments."""

    @property
    def digest(self) -> str:
        return sha256(self.to_bytes()).hexdigest()[:32]


class WorkflowStart(Contract):
    """All that a workflow's code sees before its first step. It stays the same in a fork."""

    workflow: str
    input: Json
    at: Instant
    run: str
    step: str
    workspace: str
    started_by: str
    metadata: dict[str, Json]


class WorkflowHistory(Contract):
    """What a workflow has asked for and been answered, from wherever its worker is thought to have come."""

    start: WorkflowStart | None = None
    """None if the history is not whole."""
    asked_from: int = 0
    asked: tuple[RequestedStep, ...] = ()
    ended_from: int = 0
    ended: tuple[StepEnding, ...] = ()
    last_at: Instant | None = None
    """The time of the ending before `ended_from`."""
    seen: int = -1
    """How many endings the code had been given when it last answered."""
    patches: tuple[str, ...] = ()


class WorkflowStepRef(Contract):
    """Where a worker finds the tool or the model that a `durable` agent has asked for: in its workflow's coroutine."""

    key: str
    """Names the coroutine."""
    number: int
    asked: RequestedStep
    history: WorkflowHistory | None = None
    """The whole of it, unless the worker is thought to have the coroutine."""


class WorkflowFault(Contract):
    """Why a workflow's code cannot go on. Its run pauses until the code changes."""

    cause: Failure
    code: str = ""
    """The pool, and the version of the code that its worker had."""


class WorkflowDecision(Contract):
    """What a workflow's code does next."""

    first: int = 0
    """The number of the first of `commands`."""
    commands: tuple[Command, ...] = ()
    cancels: tuple[int, ...] = ()
    patches: tuple[str, ...] = ()
    sagas: tuple[int, ...] = ()
    """The blocks that are open."""
    unread: tuple[int, ...] = omit_empty(())
    """The waits that took a signal after the code had given up on them."""
    waived: tuple[int, ...] = omit_empty(())
    """If it has succeeded: the steps whose rejections the code has named."""
    done: bool = False
    output: Json = None
    error: Failure | None = None
    mistake: WorkflowFault | None = None


class Continuation(Contract):
    """Goes with a run's only open request, if that is a step of a workflow whose coroutine the same worker has.

    The worker gives the code the step's output at once, and so has the answer to the next activation before that is
    requested. The code has no effects, so nothing comes of this unless the log then records that very ending.
    """

    key: str
    pool: str
    number: int
    """Of the step."""
    history: WorkflowHistory
    """What the coroutine lacks, besides that step's ending."""
    sent_at: Instant
    """The worker adds the time that it takes, so that its own clock plays no part."""


class ContinuationResult(Contract):
    """What came of a `Continuation`."""

    key: str
    ended_at: Instant
    ending: str
    """The `digest` of the ending that the code was given."""
    endings: int
    """How many it has been given with that one."""
    decision: WorkflowDecision | None = None
    """None if the code was slow, or is no longer there."""
