"""The review's decider: what a vote, or the passing of time, makes of a review. Pure."""

from roundel_contracts.base import Instant
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import InboxDecided, ReviewVoted
from roundel_contracts.problems import Flaw, Refused, invalid
from roundel_contracts.reviews import Ballot, Review, Verdict, Vote


def vote(review: Review, ballot: Ballot, principal: str, now: Instant) -> list[Payload]:
    """Raises `Refused` if the vote cannot count. One that comes too late gives the expiry instead."""
    if review.status != "pending":
        raise closed(review)
    if expiry := expire(review, now):
        return expiry
    if ballot.digest is not None and ballot.digest != review.digest:
        raise Refused(409, "stale_digest", "The review is not what you saw. Read it again, and decide again.")
    if flaws := _flaws(review, ballot):
        raise invalid("invalid_decision", flaws)
    cast = Vote(principal=principal, decision=ballot.decision, at=now, feedback=ballot.feedback)
    about = {"id": review.id, "run": review.run, "digest": review.digest, "value": ballot.value}
    return [
        ReviewVoted(**about, **dict(cast)),
        InboxDecided(**about, decision=ballot.decision, feedback=ballot.feedback, votes=(cast,)),
    ]


def expire(review: Review, now: Instant) -> list[Payload]:
    if review.status != "pending" or review.expires_at is None or now < review.expires_at:
        return []
    decision = review.policy.on_timeout
    return [InboxDecided(id=review.id, run=review.run, digest=review.digest, decision=decision, expired=True)]


def verdict_of(review: Review) -> Verdict:
    assert review.decision
    settled = {name: getattr(review, name) for name in ("id", "digest", "decision", "value", "feedback", "votes")}
    return Verdict(**settled, expired=review.status == "expired")


def closed(review: Review) -> Refused:
    by = f": {review.decision}, by {review.votes[-1].principal}" if review.status == "decided" else ""
    return Refused(409, f"review_{review.status}", f"This review is already {review.status}{by}.")


def _flaws(review: Review, ballot: Ballot) -> list[Flaw]:
    if ballot.decision not in review.options:
        return [Flaw.at(("decision",), f"This review does not offer that. Choose from: {', '.join(review.options)}.")]
    if ballot.decision != "modify":
        # Approving the original while sending a changed value is surely not what was meant.
        return [] if ballot.value is None else [Flaw.at(("value",), "Only `modify` takes a value. Use that.")]
    if ballot.value is None:
        return [Flaw.at(("value",), "`modify` needs the changed arguments or result. Add them.")]
    if review.value_schema is None:
        return []
    from jsonschema import Draft202012Validator  # Slow to import, and seldom needed.

    errors = Draft202012Validator(review.value_schema).iter_errors(ballot.value)
    return [Flaw.at(("value", *error.absolute_path), f"{error.message[:300]}.") for error in errors]
