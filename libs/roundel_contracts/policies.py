"""Review policies: who must decide a review, and by when."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.access import OIDC, RANK, is_oidc_principal, normalize_principal, person_key
from roundel_contracts.base import Name, Principal, Seconds, StrictContract, omit_empty

GroupName = Principal
"""A group as the identity provider spells it. Letter case matters."""


class Policy(StrictContract):
    quorum: Annotated[int, Field(ge=1, le=100, strict=True)] = 1
    """How many different people must approve. One rejection decides the review."""
    role: Literal["reviewer", "member", "admin", "owner"] = "reviewer"
    """The lowest role that may vote."""
    approvers: Annotated[tuple[Principal, ...], Field(max_length=1000)] | None = None
    """The only principals who may vote. `oidc:NAME` is a person who signed in, and any other name is a key's."""
    group: GroupName | Annotated[tuple[GroupName, ...], Field(min_length=1, max_length=100)] | None = omit_empty(None)
    """The identity provider's group that voters must be in, which excludes keys. With a list, they must be in all."""
    exclude_requester: StrictBool = False
    """If true, whoever started the run may not vote."""
    timeout_seconds: Seconds | None = None
    """The review's timeout. By default, it waits indefinitely."""
    on_timeout: Literal["reject", "approve", "abort"] = "reject"
    notify: Annotated[tuple[Name, ...], Field(max_length=100)] = omit_empty(())
    """The channels of `roundel.yaml` that are told of the review."""
    remind_after_seconds: Seconds | None = omit_empty(None)
    """The interval at which the channels are reminded while the review is pending."""

    @model_validator(mode="after")
    def _can_be_met(self) -> "Policy":
        if self.group and not all(map(is_oidc_principal, self.approvers or ())):
            raise ValueError(f"No key can meet a `group`. Write each of the `approvers` as {OIDC}NAME.")
        if self.people is not None and len(set(map(person_key, self.people))) < self.quorum:
            raise ValueError(f"A quorum of {self.quorum} needs as many different `approvers`. Name more.")
        return self

    @property
    def people(self) -> set[str] | None:
        return None if self.approvers is None else set(map(normalize_principal, self.approvers))

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.group,) if isinstance(self.group, str) else self.group or ()

    def covers(self, other: "Policy") -> bool:
        """Whether an approval under this policy also satisfies `other`."""
        mine, theirs = self.people, other.people
        return (
            self.quorum >= other.quorum
            and RANK[self.role] >= RANK[other.role]
            and self.exclude_requester >= other.exclude_requester
            and set(self.groups) >= set(other.groups)
            and (theirs is None or (mine is not None and mine <= theirs))
            and (self.on_timeout != "approve" or other.on_timeout == "approve")
        )
