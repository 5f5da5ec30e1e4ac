"""Who may vote under a `group`, and who counts as whom: the review's decider, and the run's second count."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from roundel_contracts.access import Caller, Identity, NewKey
from roundel_contracts.configuration import Rule
from roundel_contracts.events.workspace import InboxDecided
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Refused
from roundel_contracts.reviews import Ballot, Review, Verdict, Vote
from roundel_core.effects.review import is_valid_verdict
from roundel_core.review_policies import strictest
from roundel_review import votes

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def key(name, via=None):
    return Caller(workspace="default", principal=name, role="owner", via=via)


def signed_in(name, *groups):
    identity = Identity(issuer="https://id.example", subject=f"id-{name}", groups=groups)
    return Caller(workspace="default", principal=f"oidc:{name}", role="reviewer", identity=identity)


def asked(requested_by="someone", barred=(), **policy):
    about = {"id": "rev", "run": "run", "step": "step", "kind": "manual", "message": "Well?", "context": {}}
    more = {"options": ("approve", "reject"), "digest": "digest", "created_at": NOW, "barred": barred}
    return Review(**about, **more, policy=Policy(**policy), requested_by=requested_by)


def after(review, *voters, decision="approve"):
    """The verdict, or the review if it is still pending."""
    for voter in voters:
        events = votes.vote(review, Ballot(decision=decision), voter, NOW)
        if isinstance(events[-1], InboxDecided):
            assert is_valid_verdict(review, events[-1])
            return events[-1]
        review = votes.with_vote(review, events[0])
    return review


def refusal(review, *voters, **options):
    with pytest.raises(Refused) as raised:
        after(review, *voters, **options)
    return raised.value.code


def is_enough(review, *principals):
    votes = tuple(Vote(principal=each, decision="approve", at=NOW) for each in principals)
    return is_valid_verdict(review, Verdict(id=review.id, digest=review.digest, decision="approve", votes=votes))


def test_a_vote_records_the_issuer_the_subject_and_only_the_groups_that_were_asked_for():
    (vote,) = after(asked(group="finance"), signed_in("ada", "choir", "finance")).votes
    assert (vote.issuer, vote.subject, vote.groups) == ("https://id.example", "id-ada", ("finance",))


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize(
    "voter", [key("finance"), key("ada"), key("oidc:ada"), key("ada", "bot"), signed_in("ada", "Finance", "legal")]
)
def test_nobody_else_meets_a_group(voter, decision):
    assert refusal(asked(group="finance"), voter, decision=decision) == "not_eligible"


def test_the_run_counts_no_vote_that_lacks_the_group():
    assert is_enough(asked(), "oidc:ada") and not is_enough(asked(group="finance"), "oidc:ada")


@pytest.mark.parametrize("name", ["oidc:ada", "OIDC:ada", " oidc:ada", "o\u200bidc:ada", "\uff4fidc\uff1aada"])
def test_no_key_is_made_in_the_name_of_a_person_of_the_provider(name):
    with pytest.raises(ValidationError, match="identity provider's people"):
        NewKey(principal=name)


def test_approvers_name_either_a_person_or_a_key():
    assert after(asked(approvers=["oidc:Ada"]), signed_in("ada")).decision == "approve"
    assert refusal(asked(approvers=["oidc:ada"]), key("ada")) == "not_eligible"
    assert refusal(asked(approvers=["ada"]), signed_in("ada")) == "not_eligible"


@pytest.mark.parametrize("voter", [signed_in("ada"), key("ada"), key("grace", via="ada")])
@pytest.mark.parametrize("requester", ["oidc:ada", "Ada", "oidc:ada#0123456789ab"])
def test_a_requester_is_barred_under_each_of_their_names(requester, voter):
    assert refusal(asked(requester, exclude_requester=True), voter) == "not_eligible"
    assert refusal(asked(barred=[requester], exclude_requester=True), voter) == "not_eligible"
    assert not is_enough(asked(requester, exclude_requester=True), "oidc:ada")


def test_a_person_and_a_key_in_their_name_are_one_vote_and_it_is_the_persons():
    review = asked(quorum=2)
    assert refusal(review, signed_in("ada"), key("ada")) == "already_voted"
    assert refusal(review, signed_in("ada"), signed_in("ada#0123456789ab")) == "already_voted"
    assert [vote.principal for vote in after(review, key("ada"), signed_in("ada")).votes] == ["oidc:ada"]
    assert after(review, key("ada"), signed_in("ada"), signed_in("grace")).decision == "approve"
    assert not is_enough(review, "ada", "oidc:ada")


def test_a_review_waits_for_those_whose_approval_it_would_take():
    voters = [signed_in("ada", "finance"), signed_in("lin", "legal"), key("ada")]
    for review, expected in [
        (asked(group="finance"), [True, False, False]),
        (after(asked(quorum=2), signed_in("ada")), [False, True, False]),
        (after(asked(quorum=2), key("ada")), [True, True, False]),
    ]:
        assert [votes.waits_for(review, voter) for voter in voters] == expected


def test_combined_policies_keep_every_group():
    both = strictest([Policy(group="legal"), Policy(quorum=1), Policy(group=["finance", "legal"])])
    assert both.group == ("finance", "legal")
    assert strictest([Policy(group="legal"), Policy(quorum=2)]).group == "legal"
    assert both.covers(Policy(group="legal")) and not Policy(group="legal").covers(both)
    assert not Policy(quorum=5, role="owner").covers(Policy(group="legal"))
    assert refusal(asked(group=both.group), signed_in("ada", "legal")) == "not_eligible"
    assert after(asked(group=both.group), signed_in("ada", "legal", "finance")).decision == "approve"


def test_a_policy_that_nobody_could_meet_is_refused():
    assert strictest([Policy(group="legal"), Policy(approvers=["ada"])]) is None
    assert strictest([Policy(group="legal"), Policy(approvers=["ada", "oidc:lin"])]).approvers == ("oidc:lin",)
    for policy in ({"group": "a", "approvers": ["ada"]}, {"quorum": 2, "approvers": ["ada", "oidc:ada"]}):
        with pytest.raises(ValidationError):
            Policy(**policy)


@pytest.mark.parametrize("group", ["", [], [""], 7, False])
def test_an_empty_group_is_not_taken_for_none(group):
    with pytest.raises(ValidationError):
        Policy(group=group)


def test_what_has_no_group_is_stored_and_hashed_without_the_key():
    assert b"group" not in Rule(tool="refund", action="ask", review=Policy(quorum=2)).to_bytes()
    assert set(after(asked(), key("ada")).votes[0].to_value()) == {"principal", "decision", "at", "feedback", "via"}


def test_an_unknown_outcome_is_confirmed_only_by_the_quorum_who_see_the_result_that_one_of_them_gave():
    doubt = {"kind": "unknown_outcome", "context": {"arguments": {"cents": 5}}, "options": ("approve", "modify")}
    review = asked("ada", quorum=2, exclude_requester=True).model_copy(update=doubt)
    assert (refusal(review, key("ada")), after(review, key("lin")).status) == ("not_eligible", "pending")
    (voted,) = votes.vote(review, Ballot(decision="modify", value={"receipt": 7}), key("lin"), NOW)
    review = votes.with_vote(review, voted)
    assert (review.context["arguments"], review.context["output"]) == ({"cents": 5}, {"receipt": 7})
    verdict = votes.vote(review, Ballot(decision="approve", digest=review.digest), key("grace"), NOW)[-1]
    assert (verdict.decision, verdict.value) == ("modify", {"receipt": 7})
