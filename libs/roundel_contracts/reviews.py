"""Questions for people, and their answers."""

from typing import Literal, TypeAlias

from pydantic import field_validator

from roundel_contracts.base import Contract, Instant, Json, StrictContract, omit_empty
from roundel_contracts.grants import Remember, Scope
from roundel_contracts.policies import Policy

Decision: TypeAlias = Literal["approve", "reject", "retry", "modify", "abort"]
ReviewKind: TypeAlias = Literal[
    "tool_approval",
    "repeat",
    "unknown_outcome",
    "budget",
    "question",
    "before_task",
    "after_result",
    "on_failure",
    "on_low_confidence",
    "manual",
]
CALL_APPROVALS = ("tool_approval", "repeat")
"""The kinds of review that ask whether a tool call may run."""
ReviewStatus: TypeAlias = Literal["pending", "decided", "expired", "withdrawn"]


class Vote(Contract):
    principal: str
    decision: Decision
    at: Instant
    feedback: str | None = None
    via: str | None = None
    """The key's own principal, if the key voted on behalf of `principal`."""
    issued_by: tuple[str, ...] = omit_empty(())
    """The admins who may hold the voter's key. The vote counts as theirs too."""
    issuer: str | None = omit_empty(None)
    """The identity provider that authenticated the voter. A key's vote has none."""
    subject: str | None = omit_empty(None)
    """The voter's id at that provider."""
    groups: tuple[str, ...] = omit_empty(())
    """The policy's groups that the provider reported the voter to be in."""


class Review(Contract):
    id: str
    run: str
    step: str
    kind: ReviewKind
    message: str
    context: dict[str, Json]
    """The data under review.

    A tool call has `tool`, `arguments`, `defaults`, `preview`, and any `earlier` call that it may repeat. A step has
    `input`, `output` or `error`, and the `writes` so far if it can be retried. Either has `edit` if a reviewer changed
    this value earlier in the run.

    For a step: `input`, `output` or `error`, and the `writes` so far if it can be retried.
    For both: the `edit`, if a reviewer has changed this value earlier in the run.
    """
    options: tuple[Decision, ...]
    policy: Policy
    digest: str
    """The hash of the content under review. A decision that names another digest is refused."""
    asked_digest: str | None = omit_empty(None)
    """The original `digest`, if an edit has changed it."""
    requested_by: str
    """Who started the run."""
    requested_via: str | None = omit_empty(None)
    """The principal of the key that started the run on behalf of `requested_by`."""
    barred: tuple[str, ...] = omit_empty(())
    """The people who started the other runs of the lineage. `exclude_requester` bars them too."""
    rules: tuple[str, ...] = omit_empty(())
    """The hashes of the permission rules that require the review."""
    grant: str | None = None
    """The id of the grant that the approval created."""
    value_schema: dict[str, Json] | None = None
    """The JSON Schema that the `value` of a `modify` must match."""
    status: ReviewStatus = "pending"
    decision: Decision | None = None
    value: Json = None
    feedback: str | None = None
    votes: tuple[Vote, ...] = ()
    created_at: Instant
    expires_at: Instant | None = None


class Ballot(StrictContract):
    """A person's answer to a review. Their key identifies them."""

    decision: Decision
    feedback: str | None = None
    value: Json = None
    """The complete edited arguments or result, for `modify`."""
    digest: str | None = None
    """The review's digest as the person saw it."""
    remember: Remember | None = None
    """Turns the approval of a tool call into a grant: `run`, `workspace`, or an object with `scope` and `seconds`."""

    @field_validator("remember", mode="before", json_schema_input_type=bool | Scope | Remember | None)
    @classmethod
    def _expand_shorthand(cls, remember: Json) -> Json:
        if isinstance(remember, bool):
            return {} if remember else None
        return {"scope": remember} if isinstance(remember, str) else remember


class Verdict(Contract):
    """How a review ended."""

    id: str
    """The review's id."""
    digest: str
    """The review's original digest, before any edit."""
    decision: Decision
    value: Json = None
    feedback: str | None = None
    votes: tuple[Vote, ...] = ()
    expired: bool = False
    """True if the review timed out, so that `decision` is the policy's `on_timeout`."""
    grant: str | None = omit_empty(None)


class Approval(Contract):
    """Permission for one call to run with exactly the arguments that a review approved."""

    review: str
    digest: str
    policy: Policy
    """The policy that it was approved under. It is void if the rules demand more for these arguments."""
