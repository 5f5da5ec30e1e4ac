"""Activations of a Python workflow: the code gets the results of its steps, and answers with its next commands.

Steps are numbered from 0, in the order in which the code asked for them.
"""

from hashlib import sha256
from typing import Literal, TypeAlias

from roundel_contracts.base import Contract, Failure, Instant, Json, omit_empty
from roundel_contracts.conversation import AssistantMessage, Message, ToolSpec, Usage
from roundel_contracts.models import ModelCard
from roundel_contracts.policies import Policy

CommandKind: TypeAlias = Literal["call", "run", "review", "sleep", "wait", "step", "model", "undo"]
ValuePath: TypeAlias = tuple[int | str, ...]
"""A place in a decision: a command's index, one of its fields, and the keys and indexes inside that."""


class RequestedStep(Contract):
    """A step that a workflow's code requested. Each replay of the code must request the same step."""

    what: str
    """The step's kind and name, such as `call refund`."""
    digest: str
    """A hash of the step's arguments."""
    where: str
    """The source file and line of the request."""
    sagas: tuple[int, ...] = omit_empty(())
    """The `ctx.saga()` blocks that enclose the step."""
    keeps_original: bool = omit_empty(False)
    """True for a review if the code may still use the value that it showed, besides the one that comes back."""


class FrameworkModel(Contract):
    """The model object of a `durable` agent. The workflow's worker makes its requests."""

    name: str
    """The provider's name for the model."""
    provider: str
    base_url: str | None = omit_empty(None)
    max_output_tokens: int | None = omit_empty(None)
    unlimited: bool = omit_empty(False)
    """True if the model has no output limit of its own, and Roundel cannot add one to its requests."""
    card: ModelCard | None = omit_empty(None)
    """What Roundel knows of the model, such as its price."""


class PromptChange(Contract):
    """A `durable` agent's model request, as its difference from an earlier one, so no message is stored twice."""

    after: int | None = None
    """The number of the step that made the earlier request."""
    kept: int = 0
    """How many of that step's messages are kept, counting its answer as the last."""
    messages: tuple[Message, ...] = ()
    system: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    """The tools offered to the model. Like `system`, None if unchanged."""


class FrameworkAnswer(Contract):
    """The reply of a `durable` agent's model. The message's `opaque` holds the framework's own form of it."""

    message: AssistantMessage
    usage: Usage


class Command(Contract):
    """A workflow's command to start a step."""

    kind: CommandKind
    name: str
    asked: RequestedStep
    input: Json = None
    value: Json = None
    """The value that a review shows."""
    policy: Policy | None = None
    timeout_seconds: float | None = None
    output_schema: dict[str, Json] | None = None
    """The JSON Schema of an agent's answer or a reviewer's edit. A review without one cannot be edited."""
    documents: tuple[dict[str, Json], ...] = ()
    """The definitions of a target that was built in Python."""
    guarded_by: tuple[int, ...] = ()
    """Earlier steps that were rejected or cancelled, and whose error the code has not caught by name."""
    after_giving_up: bool = False
    """True if the code cancelled the same step earlier. That step may still have written."""
    own_tool: ToolSpec | None = omit_empty(None)
    """The tool, if it belongs to a `durable` agent whose model chose the call."""
    own_model: FrameworkModel | None = omit_empty(None)

    @property
    def needs_a_pin(self) -> bool:
        return self.kind in ("call", "run") and self.own_tool is None


class StepEnding(Contract):
    """The result of a workflow's step."""

    number: int
    at: Instant
    output: Json = None
    error: Failure | None = omit_empty(None)
    rejected: bool = omit_empty(False)
    """True if the step failed because a person did not approve something."""
    guards: bool = omit_empty(False)
    """True if the step is or contains a review that was not approved."""
    note: str | None = omit_empty(None)
    """An extra note for a `durable` agent's model, such as that a person changed the arguments."""

    @property
    def digest(self) -> str:
        return sha256(self.to_bytes()).hexdigest()[:32]


class WorkflowStart(Contract):
    """All that a workflow's code can see before its first step. A fork keeps it unchanged."""

    workflow: str
    input: Json
    at: Instant
    run: str
    step: str
    workspace: str
    started_by: str
    metadata: dict[str, Json]


class WorkflowHistory(Contract):
    """A workflow's requested steps and their results, from the point that its worker is believed to have reached."""

    LONG_FIELDS = ("asked", "ended")

    start: WorkflowStart | None = None
    """The workflow's start, or None if this is only the later part of the history."""
    asked_from: int = 0
    asked: tuple[RequestedStep, ...] = ()
    ended_from: int = 0
    ended: tuple[StepEnding, ...] = ()
    last_at: Instant | None = None
    """The time of the last ending before `ended_from`."""
    seen: int = -1
    """How many endings the code had received when it last answered."""
    patches: tuple[str, ...] = ()


class WorkflowStepRef(Contract):
    """Locates a `durable` agent's tool or model, which lives in the coroutine of its workflow."""

    key: str
    """The key of the coroutine."""
    number: int
    asked: RequestedStep
    history: WorkflowHistory | None = None
    """The workflow's whole history, unless the worker is believed to have the coroutine."""


class WorkflowFault(Contract):
    """The reason why a workflow's code cannot continue. The run pauses until the code changes."""

    cause: Failure
    code: str = ""
    """The pool, and the version of the code that its worker had loaded."""


class WorkflowDecision(Contract):
    """The answer of a workflow's code to an activation."""

    first: int = 0
    """The step number of the first of `commands`."""
    commands: tuple[Command, ...] = ()
    repeats: tuple[tuple[ValuePath, ValuePath], ...] = omit_empty(())
    """Each place in `commands` that holds null for a large value, with the earlier place that holds the value."""
    cancels: tuple[int, ...] = ()
    patches: tuple[str, ...] = ()
    sagas: tuple[int, ...] = ()
    """The `ctx.saga()` blocks that are open."""
    unread: tuple[int, ...] = omit_empty(())
    """The waits that received a signal after the code had abandoned them."""
    waived: tuple[int, ...] = omit_empty(())
    """The steps whose rejections the code caught by name, once the workflow has succeeded."""
    done: bool = False
    output: Json = None
    error: Failure | None = None
    mistake: WorkflowFault | None = None


class Continuation(Contract):
    """Lets a worker resume a workflow's coroutine as soon as it has executed the run's only open step.

    The worker gives the code the step's output at once, and so has the answer to the next activation before that is
    requested. The code has no effects, so nothing comes of this unless the log then records that very ending.
    """

    key: str
    pool: str
    number: int
    """The number of the step."""
    history: WorkflowHistory
    """The history that the coroutine lacks, apart from this step's ending."""
    sent_at: Instant
    """The orchestrator's time. The worker adds only elapsed time to it, so clock skew does not matter."""


class ContinuationResult(Contract):
    """The outcome of a `Continuation`."""

    key: str
    ended_at: Instant
    ending: str
    """The `digest` of the ending that the code was given."""
    endings: int
    """How many endings the code has received, including that one."""
    decision: WorkflowDecision | None = None
    """The code's next decision, or None if it was too slow or its coroutine is gone."""
