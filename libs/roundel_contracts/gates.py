"""Bounds that an output must keep."""

from typing import Annotated

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.base import Name, StrictContract, omit_empty

_Bound = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class Gate(StrictContract):
    name: str = omit_empty("")
    """By default, its metric."""
    metric: Annotated[str, Field(min_length=1)]
    """A dotted path into the output, or into its `metrics`; `confidence`; or `input.` and a path into that."""
    min: _Bound | None = None
    max: _Bound | None = None
    member: Name | None = omit_empty(None)
    """On a team: whose output. By default, each member's."""
    required: StrictBool = True
    """Otherwise it is only recorded."""

    @model_validator(mode="after")
    def _bounds_something(self) -> "Gate":
        if self.min is None and self.max is None:
            raise ValueError("Give `min`, `max` or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("Nothing can pass this, since `min` is above `max`.")
        return self
