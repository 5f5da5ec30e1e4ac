"""Who must decide a review, and by when."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.access import OIDC, RANK, is_of_provider, namesake, person
from roundel_contracts.base import Authored, Name, Principal, Seconds, seldom

_BY_CAUTION = ("abort", "reject", "approve")

GroupName = Principal
"""A group as the identity provider spells it. Letter case matters."""


class Policy(Authored):
    quorum: Annotated[int, Field(ge=1, le=100, strict=True)] = 1
    """So many different people must approve. One rejection decides."""
    role: Literal["reviewer", "member", "admin", "owner"] = "reviewer"
    """The least that a voter's key must have."""
    approvers: Annotated[tuple[Principal, ...], Field(max_length=1000)] | None = None
    """Only these may vote. `oidc:NAME` is a person of the identity provider, and any other name is a key's."""
    group: GroupName | Annotated[tuple[GroupName, ...], Field(min_length=1, max_length=100)] | None = seldom(None)
    """Only people whom the identity provider places in this group may vote, and no key. Of a list, in every one."""
    exclude_requester: StrictBool = False
    """Whoever started the run may not vote."""
    timeout_seconds: Seconds | None = None
    """Without it, the review waits for ever."""
    on_timeout: Literal["reject", "approve", "abort"] = "reject"
    notify: Annotated[tuple[Name, ...], Field(max_length=100)] = seldom(())
    """The channels of `roundel.yaml` that are told of the review."""
    remind_after_seconds: Seconds | None = seldom(None)
    """The channels are told again after so long, for as long as the review is pending."""

    @model_validator(mode="after")
    def _can_be_met(self) -> "Policy":
        if self.group and not all(map(is_of_provider, self.approvers or ())):
            raise ValueError(f"No key can meet a `group`. Write each of the `approvers` as {OIDC}NAME.")
        if self.people is not None and len(set(map(namesake, self.people))) < self.quorum:
            raise ValueError(f"A quorum of {self.quorum} needs as many different `approvers`. Name more.")
        return self

    @property
    def people(self) -> set[str] | None:
        return None if self.approvers is None else set(map(person, self.approvers))

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.group,) if isinstance(self.group, str) else self.group or ()

    def covers(self, other: "Policy") -> bool:
        """Whether what is approved under this has had all that the other asks for."""
        mine, theirs = self.people, other.people
        return (
            self.quorum >= other.quorum
            and RANK[self.role] >= RANK[other.role]
            and self.exclude_requester >= other.exclude_requester
            and set(self.groups) >= set(other.groups)
            and (theirs is None or (mine is not None and mine <= theirs))
            and (self.on_timeout != "approve" or other.on_timeout == "approve")
        )


def strictest(policies: Sequence[Policy]) -> Policy | None:
    """All that any of them demands. None if nobody could give that."""
    if len(policies) <= 1:
        return policies[0] if policies else Policy()
    lists = [each.people for each in policies if each.people is not None]
    approvers, quorum = set.intersection(*lists) if lists else None, max(each.quorum for each in policies)
    groups = tuple(sorted({group for each in policies for group in each.groups}))
    if approvers and groups:
        approvers = set(filter(is_of_provider, approvers))
    if approvers is not None and len(set(map(namesake, approvers))) < quorum:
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
