"""What a run, or one of its steps, may spend."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Field, model_validator

from roundel_contracts.base import Authored, Contract, Seconds, seldom

Measure: TypeAlias = Literal["usd", "tokens", "steps", "seconds"]

_Many = Annotated[int, Field(gt=0, le=10**15, strict=True)]


class Amounts(Authored):
    usd: Annotated[float, Field(gt=0, le=1e12, strict=True)] | None = seldom(None)
    tokens: _Many | None = seldom(None)
    """Read and written."""
    steps: _Many | None = seldom(None)
    """Model calls and tool calls."""
    seconds: Seconds | None = seldom(None)
    """Of work. Time that is spent paused, queued, sleeping or waiting for a person does not count."""

    def by_measure(self) -> dict[Measure, float]:
        return {measure: amount for measure in get_args(Measure) if (amount := getattr(self, measure))}

    @model_validator(mode="after")
    def _not_empty(self) -> "Amounts":
        if not self.by_measure():
            raise ValueError("Give at least one of usd, tokens, steps and seconds.")
        return self


class Budget(Amounts):
    on_limit: Literal["fail", "ask"] = "fail"
    """With `ask`, a person may top it up."""


class Reservation(Contract):
    """The most that a model call can cost. It is set aside until the call ends."""

    tokens: int
    usd: float
