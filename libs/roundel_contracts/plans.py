"""The composer's plans: a team for a task that was given in words."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool, field_validator

from roundel_contracts.base import Contract, Instant, Json, StrictContract
from roundel_contracts.budgets import Budget
from roundel_contracts.gates import Gate
from roundel_contracts.recommendations import Domain, Priority, Recommendation

Complexity: TypeAlias = Literal["simple", "moderate", "complex"]
PlanStatus: TypeAlias = Literal["proposed", "accepted", "rejected"]

DEFAULT_MIN_CONFIDENCE = 0.8
"""By default, below this confidence only a person starts a plan."""
COMPOSING_SECONDS = 60
"""How long the model has for a plan, after which the rules make it."""


class NewPlan(StrictContract):
    task: Annotated[str, Field(max_length=20_000)]
    path: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """The folder that it is about. By default one that the task names, or else the root of the file tools."""
    priority: Priority = "normal"
    budget: Budget | None = None
    """For the plan's run."""
    start: StrictBool = False
    """Run it at once, unless it needs a person."""
    review: StrictBool = False
    """It needs a person, however sure the composer is."""
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] = DEFAULT_MIN_CONFIDENCE
    """Below this, it needs a person."""
    rules: StrictBool = False
    """Plan by rules, and ask no model."""

    @field_validator("task")
    @classmethod
    def _says_something(cls, task: str) -> str:
        if not any(map(str.isalnum, task)):
            raise ValueError("Say what you want done.")
        return task.strip()


class PlanEdit(StrictContract):
    definition: dict[str, Json]
    """The team to run in place of the plan's."""
    digest: str | None = None
    """Of the plan as you saw it. If it has changed since, 409."""


class Acceptance(StrictContract):
    digest: str | None = None
    """Of the plan as you saw it. If it has changed since, 409."""


class Estimate(Contract):
    seconds: float
    cost_usd: float | None
    """Null if a model has no price."""
    basis: Literal["history", "guess"]
    """The learner's figures for like runs; or a rough figure for each member."""


class Proposal(Contract):
    complexity: Complexity
    domain: Domain
    capabilities: tuple[str, ...]
    templates: tuple[str, ...]
    strategy: str
    gates: tuple[Gate, ...]
    """Those of the team's members, each with its `member`."""
    estimate: Estimate
    confidence: float
    reasons: tuple[str, ...]
    recommendations: tuple[Recommendation, ...]
    definition: dict[str, Json]
    input: dict[str, Json]
    """What the team is given: `task` and `path`."""
    composed_by: Literal["model", "rules"]
    composer_run: str | None
    """The run in which a model was asked, whether or not its plan was of use."""


class Plan(Proposal):
    id: str
    task: str
    priority: Priority
    budget: Budget | None
    status: PlanStatus
    needs_person: bool
    """It is unsure, a review was asked for, or it was edited: `start` does not start it."""
    digest: str
    created_by: str
    created_at: Instant
    edited_by: str | None = None
    decided_by: str | None = None
    """`roundel`, if it was sure enough to start by itself."""
    run: str | None = None
    """Null for an accepted plan only if its start failed. Accept it again to start it."""
