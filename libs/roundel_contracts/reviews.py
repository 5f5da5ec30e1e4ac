"""Questions for people, and their answers."""

from typing import Literal, TypeAlias

from roundel_contracts.base import Authored, Contract, Instant, Json, Seconds

Decision: TypeAlias = Literal["approve", "reject", "retry", "modify", "abort"]
ReviewKind: TypeAlias = Literal["tool_approval", "unknown_outcome", "budget", "question", "manual"]
ReviewStatus: TypeAlias = Literal["pending", "decided", "expired", "withdrawn"]


class Policy(Authored):
    """How a review is decided."""

    timeout_seconds: Seconds | None = None
    """Without it, the review waits for ever."""
    on_timeout: Literal["reject", "approve", "abort"] = "reject"


class Vote(Contract):
    principal: str
    decision: Decision
    at: Instant
    feedback: str | None = None


class Review(Contract):
    id: str
    run: str
    step: str
    kind: ReviewKind
    message: str
    context: dict[str, Json]
    """For a tool call, `tool`, `arguments` and any `defaults` of other parameters. For a `review:` member, `output`."""
    options: tuple[Decision, ...]
    policy: Policy
    digest: str
    """Of what is being asked. A decision that names another digest is refused."""
    value_schema: dict[str, Json] | None = None
    """What the `value` of a `modify` must fit."""
    status: ReviewStatus = "pending"
    decision: Decision | None = None
    value: Json = None
    feedback: str | None = None
    votes: tuple[Vote, ...] = ()
    created_at: Instant
    expires_at: Instant | None = None


class Ballot(Authored):
    """A person's answer to a review. Who they are comes from their key."""

    decision: Decision
    feedback: str | None = None
    value: Json = None
    """For `modify`: all the changed arguments, or the changed result."""
    digest: str | None = None
    """The review's digest as the person saw it."""


class Verdict(Contract):
    """How a review ended."""

    id: str
    """The review's."""
    digest: str
    decision: Decision
    value: Json = None
    feedback: str | None = None
    votes: tuple[Vote, ...] = ()
    expired: bool = False
    """Time ran out, and `decision` is the policy's `on_timeout`."""


class Approval(Contract):
    """Lets one call run with exactly the arguments that a review settled on."""

    review: str
    digest: str


def with_verdict(review: Review, verdict: Verdict) -> Review:
    settled = {name: getattr(verdict, name) for name in ("decision", "value", "feedback", "votes")}
    return review.model_copy(update={**settled, "status": "expired" if verdict.expired else "decided"})
