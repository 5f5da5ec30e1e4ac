"""Which policy governs a review, and what a verdict does to it."""

from collections.abc import Sequence

from roundel_contracts.access import RANK, is_oidc_principal, person_key
from roundel_contracts.base import Json
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Review, Verdict

_BY_CAUTION = ("abort", "reject", "approve")


def strictest(policies: Sequence[Policy]) -> Policy | None:
    """The policy that demands all that any of these does, or None if no set of voters could satisfy it."""
    if len(policies) <= 1:
        return policies[0] if policies else Policy()
    lists = [each.people for each in policies if each.people is not None]
    approvers, quorum = set.intersection(*lists) if lists else None, max(each.quorum for each in policies)
    groups = tuple(sorted({group for each in policies for group in each.groups}))
    if approvers and groups:
        approvers = set(filter(is_oidc_principal, approvers))
    if approvers is not None and len(set(map(person_key, approvers))) < quorum:
        return None
    on_timeout = min((each.on_timeout for each in policies), key=_BY_CAUTION.index)
    times = [each.timeout_seconds for each in policies if each.on_timeout == on_timeout]
    known = [seconds for seconds in times if seconds]
    return Policy(
        quorum=quorum,
        role=max((each.role for each in policies), key=RANK.__getitem__),
        approvers=None if approvers is None else tuple(sorted(approvers)),
        group=groups[0] if len(groups) == 1 else groups or None,
        exclude_requester=any(each.exclude_requester for each in policies),
        timeout_seconds=(max(known) if known == times else None)
        if on_timeout == "approve"
        else min(known, default=None),
        on_timeout=on_timeout,
        notify=tuple(dict.fromkeys(name for each in policies for name in each.notify)),
        remind_after_seconds=min(filter(None, (each.remind_after_seconds for each in policies)), default=None),
    )


def subject_key(context: dict[str, Json]) -> str | None:
    """The key of a review's context that an edit replaces."""
    return next((key for key in ("arguments", "input", "output") if key in context), None)


def with_verdict(review: Review, verdict: Verdict) -> Review:
    settled = {name: getattr(verdict, name) for name in ("decision", "value", "feedback", "votes", "grant")}
    return review.model_copy(update={**settled, "status": "expired" if verdict.expired else "decided"})
