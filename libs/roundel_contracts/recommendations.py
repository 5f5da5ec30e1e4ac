"""What the composer learns from finished runs: scores of strategies, and teams that worked."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Contract, Instant, Json, Name, StrictContract
from roundel_contracts.budgets import Budget

Domain: TypeAlias = Literal[
    "testing", "security", "code_quality", "documentation", "performance", "architecture", "refactoring", "general"
]
Priority: TypeAlias = Literal["low", "normal", "high"]

LARGEST_TEAM = 20
"""The team size that all larger teams are counted as."""


class Signature(Contract):
    """The features of a task and its team, by which strategies are recommended."""

    task_type: Domain = "general"
    team_size: Annotated[int, Field(ge=1, le=LARGEST_TEAM)] = 2
    conditions: bool = False
    nesting: bool = False
    priority: Priority = "normal"
    agents: bool = True
    """False for a team of tools alone, whose time and cost say nothing of one with models."""


class Recommendation(Contract):
    strategy: str
    score: float
    """A lower bound on the strategy's success rate. Few or dissimilar runs give a low score."""
    runs: int
    successes: int
    """How many of the strategy's `runs` succeeded. Both count only this task type."""
    evidence: float
    """The number of those runs, each weighted by its similarity to this task."""
    seconds: float | None
    cost_usd: float | None
    """The expected cost of one run. Like `seconds`, null if no run is comparable."""
    reason: str


class SavedTeam(Contract):
    id: str
    """An id that is derived from the team's definitions."""
    name: str
    description: str
    strategy: str
    members: tuple[str, ...]
    task_type: Domain
    """The task type of the run that the team was saved from."""
    uses: int
    success_rate: float
    quality: float | None
    """A score from 0 to 1, from the gates passed and the stated confidence of successful runs. Null without either."""
    last_used_at: Instant
    run: str
    """The run that the team was saved from."""
    definitions: tuple[dict[str, Json], ...] = ()
    """The team and all definitions that it uses, as they were saved. Lists omit them."""

    def to_run(self, metadata: dict[str, Json]) -> dict[str, Json]:
        """The fields of a new run that executes the team as it was saved."""
        team, *uses = self.definitions
        metadata = {"saved_team": self.id, "task_type": self.task_type, **metadata}
        return {"target": None, "definition": team, "uses": tuple(uses), "metadata": metadata}


class Naming(StrictContract):
    name: Name | None = None
    """The name to store the team under. By default, its original name."""


class Rerun(StrictContract):
    input: Json = None
    metadata: dict[str, Json] = Field(default_factory=dict)
    budget: Budget | None = None
