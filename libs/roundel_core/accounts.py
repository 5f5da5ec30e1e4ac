"""The books of one budget: what it allows, what is spent and what is set aside."""

from collections import defaultdict
from dataclasses import dataclass, field

from roundel_contracts.base import Instant, later
from roundel_contracts.budgets import Budget, Measure, Reservation


@dataclass(slots=True)
class BudgetAccount:
    name: str
    """The path of the step whose budget it is; empty for the run's."""
    step: str
    """The step that stops if it runs out."""
    budget: Budget
    is_timeout: bool = False
    """It is only the time that one attempt of a sub-agent has."""
    limits: dict[Measure, float] = field(init=False)
    """With top-ups."""
    spent: defaultdict[Measure, float] = field(default_factory=lambda: defaultdict(float))
    reservations: dict[int, Reservation] = field(default_factory=dict)
    held: dict[str, None] = field(default_factory=dict)
    """The steps that wait for it, in the order in which they came."""
    review: str | None = None
    """The top-up that it waits for."""
    refused: bool = False
    busy: set[str] = field(default_factory=set)
    """The steps inside it that are at work. Its clock runs while there are any."""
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
        """When its time runs out, if that stops calls that are open. One that asks for more lets them end."""
        if self.since is None or "seconds" not in self.limits or self.budget.on_limit == "ask":
            return None
        return later(self.since, self.limits["seconds"] - self.spent["seconds"])
