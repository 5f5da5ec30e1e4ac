"""A tool call as it goes to a worker, and what the worker can answer."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.activations import Continuation, WorkflowStepRef
from roundel_contracts.base import Contract, Failure, Json, omit_empty
from roundel_contracts.conversation import Effect, Stage
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Approval

QUEUE = "tools"
"""The work queue on which calls wait for a worker."""


APPROVAL_REQUIRED = "approval_required"
"""The code with which a `durable` agent's tool declines to act until a person has approved its call."""


class CallTool(Contract):
    """One `tool.requested`, with all that a worker needs. It may arrive more than once."""

    run: str
    request_seq: int
    effect: str
    key: str
    """The idempotency key."""
    step: str
    tool: str
    plugin: str | None = omit_empty(None)
    """The plugin that provides the tool."""
    in_code: WorkflowStepRef | None = omit_empty(None)
    """The tool's location, if it belongs to a `durable` agent."""
    arguments: Json
    pinned_effect: Effect
    """The tool's effect when the run started."""
    approval: Approval | None = None
    check_only: bool = False
    must_ask: bool = omit_empty(False)
    """True if the write gate requires a person. The worker answers `NeedsApproval` unless it refuses the call."""
    identity: str | None = omit_empty(None)
    """The `call_identity` that the write gate judged. If validation gives another, answer with that and do not run."""
    rejected: dict[str, Json] = omit_empty({})
    """This tool's rejected arguments, by identity. If any, the worker returns their `spellings` and does not run."""
    doubtful: bool = False
    """True if Postgres was restored while the run was open, so that this write may have happened already."""
    started_by: str
    started_via: str | None = None
    barred: tuple[str, ...] = omit_empty(())
    """The starters of the lineage's other runs. Under `exclude_requester`, their grants do not cover the call."""
    metadata: dict[str, Json]
    workspace: str
    traceparent: str
    epoch: int
    answer_to: str | None = omit_empty(None)
    """The address of the orchestrator that sent the call, for a quick answer to go to in a `ToolAnswers`."""
    continuation: Continuation | None = omit_empty(None)


class Returned(Contract):
    answer: Literal["returned"] = "returned"
    result: Json
    excerpt: str | None = None
    stages: tuple[Stage, ...] = ()


class Errored(Contract):
    answer: Literal["errored"] = "errored"
    error: Failure
    stages: tuple[Stage, ...] = ()


class NeedsApproval(Contract):
    answer: Literal["ask"] = "ask"
    arguments: dict[str, Json]
    """The validated arguments, as the tool would receive them."""
    defaults: dict[str, Json] = Field(default_factory=dict)
    """The defaults of the parameters that the call omitted."""
    policy: Policy
    rules: tuple[str, ...] = ()
    """The hashes of the permission rules that require approval."""
    preview: str | None = None
    identity: str | None = omit_empty(None)
    """The `call_identity` of a write's validated arguments."""
    stages: tuple[Stage, ...] = ()


class Allowed(Contract):
    """The call has not run: it was `check_only`, or validation has given the write gate something more to judge."""

    answer: Literal["allowed"] = "allowed"
    identity: str | None = omit_empty(None)
    """The `call_identity` of a write's validated arguments."""
    spellings: dict[str, str] = omit_empty({})
    """Maps the identity of each call in `rejected` to its identity after validation."""
    stages: tuple[Stage, ...] = ()


class OutcomeUnknown(Contract):
    answer: Literal["unknown"] = "unknown"
    reason: str
    policy: Policy | None = None
    """The policy that the current rules set for this call, if they ask. No grant covers running it again."""
    stages: tuple[Stage, ...] = ()


Answer: TypeAlias = Annotated[
    Returned | Errored | NeedsApproval | Allowed | OutcomeUnknown, Field(discriminator="answer")
]
