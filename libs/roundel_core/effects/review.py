"""A review: a question that a run puts to people. It waits in their inbox until it is decided or withdrawn."""

from typing import Any

from roundel_contracts.access import RUNTIME, normalize_principal, person_key
from roundel_contracts.base import Failure, Instant, Json, later
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Review, Verdict
from roundel_core.kernel.run import CANCELLED, Next, OpenEffect, RunState, Step
from roundel_core.review_policies import subject_key
from roundel_values.json_values import digest

ANSWERS = Verdict
MAX_PENDING = 5
_SUPPLYING_KINDS = ("unknown_outcome", "on_failure")
"""The review kinds whose `modify` supplies a missing result, and so is not an edit."""


def ask(
    run: RunState, step: Step, now: Instant, policy: Policy, context: dict[str, Json], **fields: Any
) -> e.ReviewRequested:
    """Build a review request.

    Its context also gets the writes so far if `retry` is offered, and any earlier edit of the value. The review's
    digest covers neither.
    """
    writes = run.ledger.describe_writes(run.start.target) if "retry" in fields["options"] else ()
    background = {"writes": list(writes), "edit": _earlier_edit(run, context)}
    return e.ReviewRequested(
        id=derived_id("rev", run.id, step.path, step.reviews_asked + 1),
        run=run.id,
        step=step.path,
        context=context | {key: value for key, value in background.items() if value},
        policy=policy,
        requested_by=run.started_by,
        requested_via=run.start.via,
        barred=run.barred if policy.exclude_requester else (),
        digest=digest([fields["kind"], fields["message"], context]),
        created_at=now,
        expires_at=later(now, policy.timeout_seconds),
        **fields,
    )


def _earlier_edit(run: RunState, context: dict[str, Json]) -> dict[str, Json] | None:
    """The latest edit in the run that gave what a review shows, or a part of it."""
    if not (key := subject_key(context)):
        return None
    for id in reversed(run.reviews.edited):
        edited = run.reviews.data[id]
        if (
            (its_key := subject_key(edited.context))
            and edited.kind not in _SUPPLYING_KINDS
            and _holds(context[key], edited.value)
        ):
            by = next((vote.principal for vote in edited.votes if vote.decision == "modify"), None)
            before = run.reviews[id].context[its_key]
            return {"review": id, "step": edited.step, "by": by, "before": before, "after": edited.value}
    return None


def _holds(shown: Json, value: Json) -> bool:
    """Whether `shown` is the value, the value with defaults added, or has the value as one argument."""
    if shown == value or not isinstance(shown, dict):
        return bool(shown == value)
    if isinstance(value, dict) and value and value.items() <= shown.items():
        return True
    return not isinstance(value, bool) and value in shown.values()


def queue_if_full(run: RunState, asked: e.ReviewRequested) -> Payload:
    """Queue a review if the run already has its limit of pending ones, so that no run floods the inbox."""
    queues = asked.id not in run.queued_reviews and (_is_full(run) or run.queued_reviews)
    return e.ReviewQueued(**dict(asked)) if queues else asked


def next_queued(run: RunState, now: Instant) -> list[Event]:
    if not run.queued_reviews or _is_full(run):
        return []
    queued = next(iter(run.queued_reviews.values()))
    times = {"created_at": now, "expires_at": later(now, queued.policy.timeout_seconds)}
    barred = {"barred": run.barred} if queued.policy.exclude_requester else {}
    return [Event(e.ReviewRequested(**dict(queued) | times | barred), queued.step)]


def answered(run: RunState, id: str, effect: OpenEffect, verdict: Verdict, now: Instant) -> Next:
    if verdict.id != id or id in run.queued_reviews or not is_valid_verdict(run.reviews[id], verdict):
        return []
    by = verdict.votes[-1].principal if verdict.votes else RUNTIME
    events: Next = [Event(e.ReviewDecided(**dict(verdict)), effect.step.path, by)]
    if verdict.decision == "abort" and not run.halting:
        feedback = f": {verdict.feedback}" if verdict.feedback else "."
        cause = Failure(code=CANCELLED, message=f"{by} aborted the run{feedback}")
        events.append(Event(e.StepInterrupted(cause=cause), run.root.path, by))
    return events


def cancelled(id: str, effect: OpenEffect, cause: Failure) -> Payload:
    return e.ReviewWithdrawn(id=id, reason=cause.message)


def is_valid_verdict(review: Review, verdict: Verdict) -> bool:
    """Check a verdict against the policy again, after the review service, so that no stray message can approve."""
    if verdict.digest != review.digest or verdict.decision not in review.options:
        return False
    if verdict.decision in ("reject", "abort"):
        return True
    # Release 0.1 let one reviewer confirm an unknown outcome, and such a verdict may still be on its way.
    policy = Policy() if review.kind == "unknown_outcome" and verdict.decision != "retry" else review.policy
    if verdict.expired:
        return verdict.decision == policy.on_timeout
    barred = map(person_key, (review.requested_by, *review.barred) if policy.exclude_requester else ())
    voters = {normalize_principal(vote.principal) for vote in verdict.votes if set(vote.groups) >= set(policy.groups)}
    eligible = voters if policy.people is None else voters & policy.people
    return len(set(map(person_key, eligible)).difference(barred)) >= policy.quorum


def refusal(review: Review, what: str) -> Failure:
    """Convert a rejected or expired review into a failure."""
    if review.status == "expired":
        return Failure(code="review_expired", message=f"Nobody approved {what} in time.")
    feedback = f": {review.feedback}" if review.feedback else "."
    return Failure(code="rejected", message=f"A reviewer rejected {what}{feedback}")


def _is_full(run: RunState) -> bool:
    most = run.start.definitions[run.start.target].reviews_at_once or MAX_PENDING
    return len(run.progress.reviews) - len(run.queued_reviews) >= most
