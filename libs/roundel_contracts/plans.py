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
"""The confidence below which only a person starts a plan, by default."""
COMPOSING_SECONDS = 60
"""The model's timeout for composing a plan, after which the rules compose it."""


class NewPlan(StrictContract):
    task: Annotated[str, Field(max_length=20_000)]
    path: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """The folder that the task is about. By default one that the task names, or else the file tools' root."""
    priority: Priority = "normal"
    budget: Budget | None = None
    """The budget of the plan's run."""
    start: StrictBool = False
    """If true, the plan runs immediately unless it needs a person."""
    review: StrictBool = False
    """If true, the plan needs a person whatever its confidence."""
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] = DEFAULT_MIN_CONFIDENCE
    """The confidence below which the plan needs a person."""
    rules: StrictBool = False
    """If true, rules compose the plan and no model is called."""

    @field_validator("task")
    @classmethod
    def _not_blank(cls, task: str) -> str:
        if not any(map(str.isalnum, task)):
            raise ValueError("Say what you want done.")
        return task.strip()


class PlanEdit(StrictContract):
    definition: dict[str, Json]
    """The team to run in place of the plan's."""
    digest: str | None = None
    """The plan's `digest` as you saw it. If the plan has changed since, the request gets 409."""


class Acceptance(StrictContract):
    digest: str | None = None
    """The plan's `digest` as you saw it. If the plan has changed since, the request gets 409."""


class Estimate(Contract):
    seconds: float
    cost_usd: float | None
    """The estimated cost, or null if a model has no price."""
    basis: Literal["history", "guess"]
    """`history` for figures from similar runs, or `guess` for a rough figure for each member."""


class Proposal(Contract):
    complexity: Complexity
    domain: Domain
    capabilities: tuple[str, ...]
    templates: tuple[str, ...]
    strategy: str
    gates: tuple[Gate, ...]
    """The gates of the team's members, each with its `member`."""
    estimate: Estimate
    confidence: float
    reasons: tuple[str, ...]
    recommendations: tuple[Recommendation, ...]
    definition: dict[str, Json]
    input: dict[str, Json]
    """The team's input: `task` and `path`."""
    composed_by: Literal["model", "rules"]
    composer_run: str | None
    """The run in which a model was asked for a plan, even if its plan was not used."""


class Plan(Proposal):
    id: str
    task: str
    priority: Priority
    budget: Budget | None
    status: PlanStatus
    needs_person: bool
    """True if `start` does not start the plan, due to low confidence, a requested review or an edit."""
    digest: str
    created_by: str
    created_at: Instant
    edited_by: str | None = None
    decided_by: str | None = None
    """Who accepted or rejected the plan. `roundel` if it started automatically."""
    run: str | None = None
    """The plan's run. If it is null for an accepted plan, the start failed: accept the plan again."""
