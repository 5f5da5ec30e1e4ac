"""What a run, or one of its steps, may spend."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Field, model_validator

from roundel_contracts.base import Contract, Seconds, StrictContract, omit_empty

Measure: TypeAlias = Literal["usd", "tokens", "steps", "seconds"]

_Many = Annotated[int, Field(gt=0, le=10**15, strict=True)]


class BudgetAmounts(StrictContract):
    usd: Annotated[float, Field(gt=0, le=1e12, strict=True)] | None = omit_empty(None)
    tokens: _Many | None = omit_empty(None)
    """Read and written."""
    steps: _Many | None = omit_empty(None)
    """Model calls and tool calls."""
    seconds: Seconds | None = omit_empty(None)
    """Of work. Time that is spent paused, queued, sleeping or waiting for a person does not count."""

    def by_measure(self) -> dict[Measure, float]:
        return {measure: amount for measure in get_args(Measure) if (amount := getattr(self, measure))}

    @model_validator(mode="after")
    def _not_empty(self) -> "BudgetAmounts":
        if not self.by_measure():
            raise ValueError("Give at least one of usd, tokens, steps and seconds.")
        return self


class Budget(BudgetAmounts):
    on_limit: Literal["fail", "ask"] = "fail"
    """With `ask`, a person may top it up."""


class Reservation(Contract):
    """The most that a model call can cost. It is set aside until the call ends."""

    tokens: int
    usd: float
