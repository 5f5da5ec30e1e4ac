"""The review's decider: pure functions that apply a vote or an expiry to a review."""

from roundel_contracts.access import OIDC, RANK, Caller, normalize_principal, person_key
from roundel_contracts.base import Instant, Json, later
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import GrantCreated, InboxDecided, ReviewVoted
from roundel_contracts.ids import derived_id
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.reviews import Ballot, Review, Verdict, Vote
from roundel_core.error_messages import invalid
from roundel_core.expressions.schemas import schema_errors
from roundel_core.review_policies import subject_key
from roundel_values.json_values import digest

MAX_VOTES = 1000
"""The most votes in one review's stream, including edits."""


def vote(review: Review, ballot: Ballot, voter: Caller, now: Instant) -> list[Payload]:
    """Return the events for a vote, or the expiry if it is too late. Raises `Refused` if the vote cannot count."""
    if review.status != "pending":
        raise closed(review)
    if expiry := expire(review, now):
        return expiry
    policy = review.policy
    if reason := _why_not(review, policy, voter):
        raise Refused(403, "not_eligible", reason)
    if ballot.digest is not None and ballot.digest != review.digest:
        raise Refused(409, "stale_digest", "The review is not what you saw. Read it again, and decide again.")
    if ballot.digest is None and ballot.decision == "approve" and _may_have_missed_an_edit(review, voter):
        raise Refused(
            409, "stale_digest", "The review was edited. Read it again, and send its `digest` with your vote."
        )
    if ballot.decision not in review.options and "cannot_run" in review.context:
        raise Refused(409, "call_cannot_run", review.message)
    if flaws := _flaws(review, ballot):
        raise invalid("invalid_decision", flaws)
    who = {"principal": voter.principal, "via": voter.via, "issued_by": voter.issued_by}
    vouched = (dict(voter.identity) | {"groups": policy.groups}) if voter.identity else {}
    cast = Vote(**who, **vouched, decision=ballot.decision, at=now, feedback=ballot.feedback)
    edits = ballot.decision == "modify" and policy.quorum > 1
    about = digest([_asked(review), ballot.value]) if edits else review.digest
    if about == review.digest and any(_repeats(each, cast) for each in review.votes):
        raise Refused(409, "already_voted", f"{voter.principal} has voted already. This needs {policy.quorum} people.")
    shared = _shared_holder(review, voter) if about == review.digest else None
    if shared and ballot.decision not in ("reject", "abort"):
        detail = f"{shared} could have cast both this vote and an earlier one, since they made a voter's key."
        raise Refused(409, "already_voted", f"{detail} Use a key that an owner made, or sign in.")
    voted = ReviewVoted(**dict(cast), id=review.id, run=review.run, digest=about, value=ballot.value)
    after = with_vote(review, voted)
    alike = [each for each in after.votes if _side(each) == _side(cast)]
    if ballot.decision not in ("reject", "abort") and len(alike) < policy.quorum:
        return [voted]
    votes = after.votes if ballot.decision in ("reject", "abort") else tuple(alike)
    modified = _side(cast) == "approve" and (ballot.decision == "modify" or after.asked_digest is not None)
    grant = _grant(review, ballot, voter, now)
    decided = InboxDecided(
        id=review.id,
        run=review.run,
        digest=_asked(review),
        decision="modify" if modified else ballot.decision,
        value=(ballot.value if ballot.decision == "modify" else after.value) if modified else None,
        feedback=ballot.feedback or " ".join(each.feedback for each in alike if each.feedback) or None,
        votes=votes,
        grant=grant.id if grant else None,
    )
    return [voted, *([grant] if grant else []), decided]


def waits_for(review: Review, voter: Caller) -> bool:
    """Whether this person may decide the review, and has not voted on it as it stands."""
    votes = [each for each in review.votes if each.subject or not voter.identity]  # A key's is not a person's own.
    has_voted = any(person_key(each.principal) == person_key(voter.principal) for each in votes)
    has_voted |= bool(_shared_holder(review, voter))
    return review.status == "pending" and not (has_voted or _why_not(review, review.policy, voter))


def with_vote(review: Review, voted: ReviewVoted) -> Review:
    """Add a vote to a review. An edit changes what is asked, and so voids the earlier votes."""
    cast = Vote(**{name: getattr(voted, name) for name in Vote.model_fields})
    if voted.digest == review.digest:
        others = [each for each in review.votes if not _replaces(cast, each)]
        return review.model_copy(update={"votes": (*others, cast)})
    # For an unknown outcome the value is the call's result, and not new arguments.
    key = (review.kind != "unknown_outcome" and subject_key(review.context)) or "output"
    context: dict[str, Json] = {"original": review.context.get(key), **review.context, key: voted.value}
    if "preview" in context:
        context["preview"] = "No preview: the arguments have been edited."
    if key == "arguments" and isinstance(voted.value, dict):
        described = (review.value_schema or {}).get("properties", {})
        usual = {
            name: each["default"] for name, each in described.items() if isinstance(each, dict) and "default" in each
        }
        context["defaults"] = usual | context.get("defaults", {})
    edit = {"context": context, "value": voted.value, "digest": voted.digest, "asked_digest": _asked(review)}
    return review.model_copy(update={**edit, "votes": (cast,)})


def expire(review: Review, now: Instant) -> list[Payload]:
    """Return a review's expiry, if it is due. Expiry approves only if nobody has objected or edited."""
    if review.status != "pending" or review.expires_at is None or now < review.expires_at:
        return []
    objected = review.asked_digest or any(each.decision != "approve" for each in review.votes)
    decision = "reject" if objected and review.policy.on_timeout == "approve" else review.policy.on_timeout
    about = {"id": review.id, "run": review.run, "digest": _asked(review), "votes": review.votes}
    return [InboxDecided(**about, decision=decision, expired=True)]


def verdict_of(review: Review) -> Verdict:
    assert review.decision
    settled = {name: getattr(review, name) for name in ("id", "decision", "value", "feedback", "votes", "grant")}
    return Verdict(**settled, digest=_asked(review), expired=review.status == "expired")


def closed(review: Review) -> Refused:
    by = f": {review.decision}, by {review.votes[-1].principal}" if review.status == "decided" else ""
    return Refused(409, f"review_{review.status}", f"This review is already {review.status}{by}.")


def _asked(review: Review) -> str:
    return review.asked_digest or review.digest


def _may_have_missed_an_edit(review: Review, voter: Caller) -> bool:
    return bool(review.asked_digest) and all(
        normalize_principal(each.principal) != normalize_principal(voter.principal) for each in review.votes
    )


def _side(vote: Vote) -> str:
    return "approve" if vote.decision == "modify" else vote.decision


def _replaces(vote: Vote, earlier: Vote) -> bool:
    """Whether a vote replaces an earlier one: the same voter's, or a key's in the name of a signed-in voter."""
    same = normalize_principal if earlier.subject else person_key
    return same(earlier.principal) == same(vote.principal)


def _repeats(earlier: Vote, vote: Vote) -> bool:
    if normalize_principal(earlier.principal) == normalize_principal(vote.principal):
        return _side(earlier) == _side(vote)
    counts_twice = person_key(earlier.principal) == person_key(vote.principal) and not _replaces(vote, earlier)
    return counts_twice and vote.decision not in ("reject", "abort")


def _shared_holder(review: Review, voter: Caller) -> str | None:
    """An admin who could have cast both this voter's vote and another principal's, and so must not count twice."""
    holders = set(map(person_key, (voter.principal, *voter.issued_by)))
    others = (each for each in review.votes if person_key(each.principal) != person_key(voter.principal))
    return next((it for each in others for it in (each.principal, *each.issued_by) if person_key(it) in holders), None)


def _why_not(review: Review, policy: Policy, voter: Caller) -> str | None:
    for admin in voter.issued_by:
        if reason := _why_not(review, policy, voter.model_copy(update={"principal": admin, "issued_by": ()})):
            return f"{reason} This key counts as {admin}'s too, who made it. Use one that an owner made, or sign in."
    if RANK[voter.role] < RANK[policy.role]:
        return f"This review needs the role {policy.role} or above, and the key has {voter.role}."
    if policy.groups and not voter.identity:
        return f"Only people in {' and '.join(policy.groups)} may decide this review, and no key. Sign in as one."
    if voter.identity and (lacking := [each for each in policy.groups if each not in voter.identity.groups]):
        return f"Only people in {' and '.join(lacking)} may decide this review, and {voter.principal} is not."
    if policy.people is not None and normalize_principal(voter.principal) not in policy.people:
        hint = f" A name without {OIDC} is a key's." if voter.identity else ""
        return f"Only these may decide this review: {', '.join(policy.approvers or ())}.{hint}"
    own, names = person_key(voter.principal), {person_key(voter.principal), person_key(voter.via or "")}
    if policy.exclude_requester and person_key(review.requested_by) in names:
        return f"{review.requested_by} started the run, so someone else must decide."
    if policy.exclude_requester and review.requested_via and person_key(review.requested_via) == own:
        return f"{review.requested_via} started the run for {review.requested_by}, so someone else must decide."
    if policy.exclude_requester and names & set(map(person_key, review.barred)):
        return "You started or retried a run of this one's lineage, so someone else must decide."
    return None


def _flaws(review: Review, ballot: Ballot) -> list[Flaw]:
    if ballot.decision not in review.options:
        return [Flaw.at(("decision",), f"This review does not offer that. Choose from: {', '.join(review.options)}.")]
    if ballot.remember and (review.kind, ballot.decision) != ("tool_approval", "approve"):
        return [Flaw.at(("remember",), "Only the approval of a tool call can be remembered. Leave it out.")]
    if ballot.decision != "modify":
        # Approving the original while sending a changed value is surely not what was meant.
        return [] if ballot.value is None else [Flaw.at(("value",), "Only `modify` takes a value. Use that.")]
    if ballot.value is None:
        return [Flaw.at(("value",), "`modify` needs the changed arguments or result. Add them.")]
    formats = "arguments" not in review.context  # A tool's own validation decides what its times may look like.
    return [flaw.under("value") for flaw in schema_errors(ballot.value, review.value_schema or {}, formats=formats)]


def _grant(review: Review, ballot: Ballot, voter: Caller, now: Instant) -> GrantCreated | None:
    if ballot.remember is None or review.policy.quorum > 1 or (voter.issued_by and review.policy.exclude_requester):
        return None
    return GrantCreated(
        id=derived_id("grt", review.run, review.id, 1),
        tool=review.context["tool"],
        scope=ballot.remember.scope,
        run=review.run,
        review=review.id,
        rules=review.rules,
        granted_by=voter.principal,
        created_at=now,
        expires_at=later(now, ballot.remember.seconds) or now,
    )
