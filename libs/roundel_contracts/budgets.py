"""Budgets: limits on what a run or a step may spend."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Field, model_validator

from roundel_contracts.base import Contract, Seconds, StrictContract, omit_empty

Measure: TypeAlias = Literal["usd", "tokens", "steps", "seconds"]

_Amount = Annotated[int, Field(gt=0, le=10**15, strict=True)]


class BudgetAmounts(StrictContract):
    usd: Annotated[float, Field(gt=0, le=1e12, strict=True)] | None = omit_empty(None)
    tokens: _Amount | None = omit_empty(None)
    """The most input and output tokens together."""
    steps: _Amount | None = omit_empty(None)
    """The most model calls and tool calls together."""
    seconds: Seconds | None = omit_empty(None)
    """The most working time. Time spent paused, queued, sleeping or waiting for a person does not count."""

    def by_measure(self) -> dict[Measure, float]:
        return {measure: amount for measure in get_args(Measure) if (amount := getattr(self, measure))}

    @model_validator(mode="after")
    def _not_empty(self) -> "BudgetAmounts":
        if not self.by_measure():
            raise ValueError("Give at least one of usd, tokens, steps and seconds.")
        return self


class Budget(BudgetAmounts):
    on_limit: Literal["fail", "ask"] = "fail"
    """What happens at the limit. With `ask`, a person may top the budget up."""


class Reservation(Contract):
    """The most that a model call can cost, which is reserved until the call ends."""

    tokens: int
    usd: float
