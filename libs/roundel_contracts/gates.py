"""Quality gates: bounds on a number in a step's output."""

from typing import Annotated

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.base import Name, StrictContract, omit_empty

_Bound = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class Gate(StrictContract):
    name: str = omit_empty("")
    """The gate's name. By default, its metric."""
    metric: Annotated[str, Field(min_length=1)]
    """A dotted path into the output, or into its `metrics`; `confidence`; or `input.` and a path into that."""
    min: _Bound | None = None
    max: _Bound | None = None
    member: Name | None = omit_empty(None)
    """The member whose output a team's gate checks. By default, every member."""
    required: StrictBool = True
    """If false, a failed gate is recorded and the step goes on."""

    @model_validator(mode="after")
    def _bounds_something(self) -> "Gate":
        if self.min is None and self.max is None:
            raise ValueError("Give `min`, `max` or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("Nothing can pass this, since `min` is above `max`.")
        return self
