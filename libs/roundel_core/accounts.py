"""The account of one budget: its limits, what is spent and what is reserved."""

from collections import defaultdict
from dataclasses import dataclass, field

from roundel_contracts.base import Instant, later
from roundel_contracts.budgets import Budget, Measure, Reservation


@dataclass(slots=True)
class BudgetAccount:
    name: str
    """The path of the step whose budget it is; empty for the run's."""
    step: str
    """The path of the step that is stopped when the budget runs out."""
    budget: Budget
    is_timeout: bool = False
    """True if the account only enforces the timeout of one attempt of a sub-agent."""
    limits: dict[Measure, float] = field(init=False)
    """The limit for each measure, including top-ups."""
    spent: defaultdict[Measure, float] = field(default_factory=lambda: defaultdict(float))
    reservations: dict[int, Reservation] = field(default_factory=dict)
    held: dict[str, None] = field(default_factory=dict)
    """The paths of the steps that wait for this budget, in order of arrival."""
    review: str | None = None
    """The id of the pending top-up review."""
    refused: bool = False
    busy: set[str] = field(default_factory=set)
    """The paths of the steps that are working under this budget. Its clock runs while there are any."""
    since: Instant | None = None

    def __post_init__(self) -> None:
        self.limits = self.budget.by_measure()

    def used(self, measure: Measure, now: Instant) -> float:
        running = (now - self.since).total_seconds() if measure == "seconds" and self.since else 0
        return self.spent[measure] + running

    def reserved(self, measure: Measure) -> float:
        return sum(getattr(each, measure, 0) for each in self.reservations.values())

    def clock(self, step: str, busy: bool, now: Instant) -> None:
        (self.busy.add if busy else self.busy.discard)(step)
        self.spent["seconds"], self.since = self.used("seconds", now), now if self.busy else None

    @property
    def due(self) -> Instant | None:
        """When the budget's seconds run out. None with `on_limit: ask`, which lets open calls finish."""
        if self.since is None or "seconds" not in self.limits or self.budget.on_limit == "ask":
            return None
        return later(self.since, self.limits["seconds"] - self.spent["seconds"])
