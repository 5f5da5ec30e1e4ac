"""What is learnt from finished runs: how strategies fare, and which teams worked."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Contract, Instant, Json, Name, StrictContract
from roundel_contracts.budgets import Budget

Domain: TypeAlias = Literal[
    "testing", "security", "code_quality", "documentation", "performance", "architecture", "refactoring", "general"
]
Priority: TypeAlias = Literal["low", "normal", "high"]

LARGEST_TEAM = 20
"""Larger teams count as this large."""


class Signature(Contract):
    """The context in which a strategy was used, or is to be."""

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
    """The success rate that it very likely reaches: few runs, or unlike ones, give a low score."""
    runs: int
    successes: int
    """Both of this task type."""
    evidence: float
    """Those runs, each weighed by how like this context its own was."""
    seconds: float | None
    cost_usd: float | None
    """Both for one run. Null where no run is comparable."""
    reason: str


class SavedTeam(Contract):
    id: str
    """The same for the same definitions."""
    name: str
    description: str
    strategy: str
    members: tuple[str, ...]
    task_type: Domain
    """Of the run that it was saved from."""
    uses: int
    success_rate: float
    quality: float | None
    """From 0 to 1, over its runs that succeeded: the share of gates passed, and the confidence that the output states.
    Null if they had neither."""
    last_used_at: Instant
    run: str
    """That it was saved from."""
    definitions: tuple[dict[str, Json], ...] = ()
    """The team, and then all that it names, as they were. Left out of lists."""

    def to_run(self, metadata: dict[str, Json]) -> dict[str, Json]:
        """The keys of a new run that is to run it as it was saved."""
        team, *uses = self.definitions
        metadata = {"saved_team": self.id, "task_type": self.task_type, **metadata}
        return {"target": None, "definition": team, "uses": tuple(uses), "metadata": metadata}


class Naming(StrictContract):
    name: Name | None = None
    """By default, the one that the team had."""


class Rerun(StrictContract):
    input: Json = None
    metadata: dict[str, Json] = Field(default_factory=dict)
    budget: Budget | None = None
