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
    """That provides the tool."""
    in_code: WorkflowStepRef | None = omit_empty(None)
    """Set if the tool is a `durable` agent's."""
    arguments: Json
    pinned_effect: Effect
    """What kind of tool it was when the run started."""
    approval: Approval | None = None
    check_only: bool = False
    must_ask: bool = omit_empty(False)
    """The write gate wants a person. Unless the call is refused, answer `NeedsApproval`, whatever allows it."""
    identity: str | None = omit_empty(None)
    """The `call_identity` that the write gate judged. If validation gives another, answer with that and do not run."""
    rejected: dict[str, Json] = omit_empty({})
    """By identity: arguments of this tool that were rejected. If any, answer with their `spellings` and do not run."""
    doubtful: bool = False
    """Postgres was restored under the run, so this write may have happened already."""
    started_by: str
    started_via: str | None = None
    barred: tuple[str, ...] = omit_empty(())
    """Who started the other runs of its lineage. Under `exclude_requester`, their grants do not cover it."""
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
    """As validated: what the tool would be given."""
    defaults: dict[str, Json] = Field(default_factory=dict)
    """Of the parameters that the call left out."""
    policy: Policy
    rules: tuple[str, ...] = ()
    """The digests of those that ask."""
    preview: str | None = None
    identity: str | None = omit_empty(None)
    """Of a write: the `call_identity` of its validated arguments."""
    stages: tuple[Stage, ...] = ()


class Allowed(Contract):
    """The call has not run: it was `check_only`, or validation has given the write gate something more to judge."""

    answer: Literal["allowed"] = "allowed"
    identity: str | None = omit_empty(None)
    """Of a write: the `call_identity` of its validated arguments."""
    spellings: dict[str, str] = omit_empty({})
    """For the identity of each call in `rejected`, its identity once validated."""
    stages: tuple[Stage, ...] = ()


class OutcomeUnknown(Contract):
    answer: Literal["unknown"] = "unknown"
    reason: str
    policy: Policy | None = None
    """What today's rules ask of this call, if they ask. A grant does not cover running it again."""
    stages: tuple[Stage, ...] = ()


Answer: TypeAlias = Annotated[
    Returned | Errored | NeedsApproval | Allowed | OutcomeUnknown, Field(discriminator="answer")
]
